//! The `sandbox` key, and a target's `git`.

use assize_projections::sandbox::{ALL, Host, Sandbox};

use super::field::{Field, Table, read_all};
use super::settings::variable;

const KEYS: &[&str] = &["read", "write", "hide", "network", "env"];

/// The table's `sandbox`. One whose keys are all commented out still asks for a sandbox.
pub(super) fn of(table: &Table) -> Option<Sandbox> {
    table.get("sandbox").map_or(table.has("sandbox").then(Sandbox::default), read)
}

fn read(field: Field) -> Option<Sandbox> {
    let mut sandbox = Sandbox::default();
    if field.scalar().is_some() {
        sandbox.off = !field.boolean()?;
        return Some(sandbox);
    }
    let table = field.table(KEYS)?;
    let paths = |field: Field| read_all(field.one_or_many("a path"), path);
    table.set("read", &mut sandbox.read, paths);
    table.set("write", &mut sandbox.write, paths);
    table.set("hide", &mut sandbox.hide, paths);
    table.set("network", &mut sandbox.network, |it| read_all(it.one_or_many("a host"), host));
    table.set("env", &mut sandbox.env, |it| read_all(it.one_or_many("a variable"), name));
    Some(sandbox)
}

fn path(field: Field) -> Option<String> {
    let hint = "start it from `/`, `~/` or the repository's root, with no `*` or `$`";
    field.parsed("that of one file or folder", hint, |text| {
        let is_plain = !text.is_empty()
            && !text.contains(|c: char| c.is_control() || "*$".contains(c))
            && (!text.starts_with('~') || text.starts_with("~/"));
        is_plain.then(|| text.into())
    })
}

fn host(field: Field) -> Option<String> {
    let text = field.text()?;
    let is_a_place = |host: &Host| host.name.parse::<u32>().is_err() && host.name != "0.0.0.0";
    match Host::parse(&text).filter(is_a_place) {
        Some(host) if host.loopback().is_some() && host.port < Some(1024) => field.refuse(
            "given with a port from 1024 up, as it is on this machine",
            "write it like `\"127.0.0.1:5432\"`",
        ),
        Some(_) => Some(text),
        None => field.refuse(
            "a name or an address, with perhaps a port",
            "write it like `example.org`, `\"*.example.org\"`, `\"127.0.0.1:5432\"` or `all`",
        ),
    }
}

fn name(field: Field) -> Option<String> {
    variable(field).filter(|name| name != ALL).or_else(|| {
        (field.scalar() == Some(ALL))
            .then(|| field.fault("`env` has no `all`", "list each variable"))?;
        None
    })
}

/// Whether the agent shares the user's repository.
pub(super) fn git(field: Field) -> Option<bool> {
    let hint = "`shared` gives the agent your repository itself";
    field.parsed("`private` or `shared`", hint, |text| {
        matches!(text, "private" | "shared").then_some(text == "shared")
    })
}

#[cfg(test)]
mod tests {
    use assize_projections::ids::Role;

    use crate::testing::Repository;

    #[test]
    fn a_stage_overrides_its_target_and_that_the_repository_list_by_list() {
        let config = "sandbox: { write: ~/data, hide: [.env], network: [a.org] }
agent:
  default_target: own
  targets:
    own: { cmd: [own], sandbox: { network: all, hide: ~/notes } }
    free: { cmd: [free], sandbox: false }";
        let flow = "- { name: on, action: agent, sandbox: }\n- { name: off, action: agent, sandbox: false }";
        let config = Repository::with_config(config).with("flows/default.yaml", flow).config();
        let [on, off] = [0, 1].map(|index| config.flows["default"].stage(index));
        let own = config.sandbox_of(on, Some("own")).unwrap();
        assert_eq!([own.write, own.network].map(Option::unwrap), [["~/data"], ["all"]]);
        assert_eq!(own.hide, [".env", "~/notes"]);
        assert_eq!(config.sandbox_of(None, Some("free")), None);
        assert_eq!(config.sandbox_of(on, Some("free")), config.sandbox);
        assert_eq!(config.sandbox_of(off, Some("own")), None);
        let setup = config.sandbox_for(off, Role::Setup, None).unwrap();
        assert_eq!(setup.network.unwrap(), ["a.org", "all"]);
    }

    #[test]
    fn a_bad_entry_is_named() {
        for (key, word) in [
            ("{ network: ['https://a.org'] }", "a host"),
            ("{ network: localhost }", "with a port"),
            ("{ network: 8080 }", "an address"),
            ("{ env: all }", "list each"),
            ("{ write: [$HOME/x] }", "one file or folder"),
            ("{ env: [A=b] }", "environment variable"),
            ("strict", "true"),
        ] {
            let problems =
                Repository::with_config(&format!("sandbox: {key}")).load().config.unwrap_err();
            assert!(problems[0].to_string().contains(word), "{problems:?}");
        }
    }
}
