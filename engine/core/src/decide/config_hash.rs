//! The hash that names a config, which must not change when Assize learns a new key.
//!
//! It is taken of the config as JSON. The keys of release 0.1 are always there, in the order in
//! which it wrote them, so its hashes hold. A later key is there only if it is not at its default.

use std::collections::BTreeMap;

use assize_projections::config::Config;
use assize_projections::ids::ConfigHash;
use serde_json::{Map, Value};

/// The objects whose keys are names that the user chose.
const NAMED_BY_USERS: [&str; 3] = ["/targets", "/flows", "/projects"];

/// The keys that release 0.1 wrote, for each object by its path. `*` stands for a place in a list,
/// or a user's name. This is frozen.
const RELEASED_KEYS: [(&str, &str); 24] = [
    (
        "",
        "sloop_compatible target_branch worktree_dir worktree_retention_ms output_retention_ms \
         ticket_dir ticket_prefix max_parallel_tasks landing_window stall_report_after_ms \
         stall_after_ms timeout_ms git_timeout_ms output_limit_bytes setup secrets instructions \
         default_target targets flows projects running_hours breaker_failures breaker_backoff_ms \
         fallback cooldown_ms retry_patience_ms ticket_budget day_budget quota_patterns \
         run_follow_ups notify ticket_source github slack cluster",
    ),
    (
        "/targets/*",
        "driver cmd bin args url api_key_env agent_profile model effort token_from_any_process \
         max_concurrent",
    ),
    ("/flows/*", "stages"),
    ("/flows/*/stages/*", "name action check on_fail timeout_ms"),
    ("/flows/*/stages/*/action", "agent exec merge pull_request"),
    ("/flows/*/stages/*/action/agent", "agent prompt"),
    ("/flows/*/stages/*/action/agent/agent", "target model effort"),
    ("/flows/*/stages/*/action/merge", "ff_only"),
    ("/flows/*/stages/*/action/pull_request", "repository"),
    ("/flows/*/stages/*/check", "exec panel goal"),
    ("/flows/*/stages/*/check/panel", "prompt seats quorum parallel isolate"),
    ("/flows/*/stages/*/check/panel/seats/*", "target model effort"),
    ("/flows/*/stages/*/check/goal", "max_turns judge"),
    ("/flows/*/stages/*/check/goal/judge", "target model effort"),
    ("/flows/*/stages/*/on_fail", "return_to"),
    ("/flows/*/stages/*/on_fail/return_to", "stage attempts"),
    ("/projects/*", "title file"),
    ("/running_hours", "start_minute end_minute offsets"),
    ("/ticket_budget", "micro_usd tokens"),
    ("/day_budget", "micro_usd tokens"),
    ("/github", "api_url token_env agent_token_env webhook_secret_env login poll_ms repositories"),
    ("/github/repositories/*", "name remote label flow publish maintainers every_head wait_for_ci"),
    ("/slack", "api_url token_env poll_ms channels trigger allow_users flow"),
    ("/cluster", "remote lease_ms"),
];

pub(super) fn of(config: &Config) -> ConfigHash {
    let to_json = |config: &Config| serde_json::to_value(config).ok();
    let reread = |json| to_json(&serde_json::from_value(json).ok()?);
    let text = canonical(&to_json(config).unwrap_or_default(), &reread);
    ConfigHash::new(&blake3::hash(text.as_bytes()).to_hex()[..32])
}

/// Reads JSON as a config and writes it again, which fills in the defaults.
type Reread<'a> = &'a dyn Fn(Value) -> Option<Value>;

fn canonical(config: &Value, reread: Reread) -> String {
    Writer { config, reread, defaults: BTreeMap::new() }.write(config, "", "")
}

struct Writer<'a> {
    config: &'a Value,
    reread: Reread<'a>,
    /// The default of each later key that has been met, by its path. `None` if it has none.
    defaults: BTreeMap<String, Option<Value>>,
}

impl Writer<'_> {
    /// `pointer` is where `value` stands in the config, and `path` is the same with `*` in it.
    fn write(&mut self, value: &Value, pointer: &str, path: &str) -> String {
        match value {
            Value::Array(items) => {
                let path = format!("{path}/*");
                let item = |(n, item)| self.write(item, &format!("{pointer}/{n}"), &path);
                format!("[{}]", Vec::from_iter(items.iter().enumerate().map(item)).join(","))
            }
            Value::Object(fields) => {
                let keys = self.keys(fields, pointer, path).into_iter();
                let field = |key: &str| {
                    let step = if NAMED_BY_USERS.contains(&path) { "*" } else { key };
                    let text = self.write(&fields[key], &child(pointer, key), &child(path, step));
                    format!("{}:{text}", Value::from(key))
                };
                format!("{{{}}}", Vec::from_iter(keys.map(field)).join(","))
            }
            plain => plain.to_string(),
        }
    }

    /// The keys of an object that count, in their order.
    fn keys<'v>(
        &mut self,
        fields: &'v Map<String, Value>,
        pointer: &str,
        path: &str,
    ) -> Vec<&'v str> {
        let mut all = Vec::from_iter(fields.keys().map(String::as_str));
        all.sort_unstable();
        if NAMED_BY_USERS.contains(&path) {
            return all;
        }
        let released = RELEASED_KEYS.iter().filter(|(at, _)| *at == path);
        let mut keys = Vec::from_iter(released.flat_map(|(_, keys)| keys.split(' ')));
        keys.retain(|key| fields.contains_key(*key));
        all.retain(|key| !keys.contains(key));
        let is_new = |key: &&str| !self.defaults.contains_key(&child(path, key));
        self.find_defaults(pointer, path, &Vec::from_iter(all.iter().copied().filter(is_new)));
        all.retain(|key| self.defaults[&child(path, key)].as_ref() != Some(&fields[*key]));
        [keys, all].concat()
    }

    /// Finds the defaults of an object's `keys` by leaving them out, and reading the config again.
    fn find_defaults(&mut self, pointer: &str, path: &str, keys: &[&str]) {
        if keys.is_empty() {
            return;
        }
        let mut without = trimmed(self.config, pointer);
        if let Some(Value::Object(fields)) = without.pointer_mut(pointer) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
        let filled = (self.reread)(without);
        // One key that has no default fails the reading for all.
        if filled.is_none() && keys.len() > 1 {
            return keys.iter().for_each(|key| self.find_defaults(pointer, path, &[key]));
        }
        for key in keys {
            let default = filled.as_ref().and_then(|it| it.pointer(&child(pointer, key)));
            self.defaults.insert(child(path, key), default.cloned());
        }
    }
}

/// `config` without the flows that `pointer` does not lead into. They are most of what would be read.
fn trimmed(config: &Value, pointer: &str) -> Value {
    let leads_into = |name: &str| format!("{pointer}/").starts_with(&(child("/flows", name) + "/"));
    let fields = config.as_object().into_iter().flatten().map(|(key, value)| match value {
        Value::Object(flows) if key == "flows" => (
            key,
            Value::from_iter(
                flows.iter().filter(|it| leads_into(it.0)).map(|(name, it)| (name, it.clone())),
            ),
        ),
        _ => (key, value.clone()),
    });
    fields.collect()
}

/// A JSON pointer, one step further down.
fn child(pointer: &str, key: &str) -> String {
    match key.contains(['~', '/']) {
        true => [pointer, "/", &key.replace('~', "~0").replace('/', "~1")].concat(),
        false => [pointer, "/", key].concat(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// It has every object that release 0.1 could write.
    fn full() -> Config {
        let agent = json!({ "target": "a", "model": "é\"\n" });
        let panel = json!({
            "prompt": "p", "seats": [agent], "quorum": 1, "parallel": true, "isolate": false,
        });
        let stage = |action: Value, check: Value| {
            let on_fail = json!({ "return_to": { "stage": 0, "attempts": 2 } });
            json!({ "name": "s", "action": action, "check": check, "on_fail": on_fail })
        };
        let stages = [
            stage(json!({ "agent": { "agent": agent } }), json!({ "panel": panel })),
            stage(json!({ "exec": ["true"] }), json!({ "exec": ["false"] })),
            stage(json!("sync"), json!({ "goal": { "max_turns": 3, "judge": agent } })),
            stage(json!({ "merge": { "ff_only": true } }), json!("none")),
            stage(json!({ "pull_request": { "repository": "a/b" } }), json!("human")),
        ];
        serde_json::from_value(json!({
            "targets": { "z": {}, "a/~b": { "driver": "claude" } },
            "flows": { "f": { "stages": stages } },
            "running_hours": { "start_minute": 1, "end_minute": 2, "offsets": [[0, -3600]] },
            "github": { "repositories": [{ "name": "a/b" }] },
            "slack": {},
            "cluster": {},
        }))
        .unwrap()
    }

    #[test]
    fn a_config_has_the_hash_that_the_release_gave_it() {
        assert_eq!(of(&full()).as_str(), "1e9de7f14a4a5daf7ecee37d4bc9eff8");
    }

    /// A later config, in which the top and each target have a key that defaults to 7.
    fn with_new_keys(mut config: Value) -> Option<Value> {
        for pointer in ["", "/targets/z", "/targets/a~1~0b"] {
            config.pointer_mut(pointer)?.as_object_mut()?.entry("added").or_insert(json!(7));
        }
        Some(config)
    }

    #[test]
    fn a_new_key_counts_only_where_it_is_not_at_its_default() {
        let today = json!(full());
        let reread = |json| Some(json!(serde_json::from_value::<Config>(json).ok()?));
        let reread_later = |json: Value| {
            let mut known = with_new_keys(reread(json.clone())?)?;
            for pointer in ["/added", "/targets/z/added", "/targets/a~1~0b/added"] {
                *known.pointer_mut(pointer)? = json.pointer(pointer).unwrap_or(&json!(7)).clone();
            }
            Some(known)
        };
        let (before, mut later) = (canonical(&today, &reread), with_new_keys(today).unwrap());
        assert_eq!(canonical(&later, &reread_later), before);

        later["targets"]["z"]["added"] = json!(8);
        let changed = canonical(&later, &reread_later);
        assert_eq!(changed.replacen(r#","added":8"#, "", 1), before);
        assert_ne!(changed, before);
    }
}
