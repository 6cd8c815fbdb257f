//! A conversation's model, profile and spend, from the server's own records alone.

use assize_projections::account::{Usage, micro_usd};
use serde_json::Value;

use super::Standing;
use crate::agents::{items, sum, text};

impl Standing {
    /// `listing` is the server's list of agent profiles, or null if it could not be fetched.
    pub(super) fn of(conversation: &Value, listing: &Value) -> Self {
        // An ACP agent's `llm.model` is a placeholder.
        let native = conversation["agent"]["llm"]["model"].as_str();
        let model = conversation["current_model_id"].as_str();
        Self {
            profile: profile(conversation, listing).map(Into::into),
            model: model.or(native.filter(|_| !is_acp(conversation))).map(Into::into),
            totals: totals(conversation),
        }
    }
}

/// Whether the agent is another program, which the server drives over the Agent Client Protocol.
pub fn is_acp(conversation: &Value) -> bool {
    conversation["agent"]["kind"] == "ACPAgent"
}

fn profile<'a>(conversation: &'a Value, listing: &'a Value) -> Option<&'a str> {
    let launched = &conversation["launched_agent_profile"];
    // After a switch of profile, only `usage_id` changes: the record of the launch does not.
    let switched = text(&conversation["agent"]["llm"]["usage_id"]).strip_prefix("profile:");
    let unedited = items(&listing["profiles"]).iter().find(|listed| {
        let same = |ours: &Value, theirs: &Value| !ours.is_null() && ours == theirs;
        same(&launched["agent_profile_id"], &listed["id"])
            && same(&launched["revision"], &listed["revision"])
    });
    let overridden = launched["llm_profile_ref"].as_str();
    switched.or(overridden).or_else(|| unedited?["llm_profile_ref"].as_str())
}

fn totals(conversation: &Value) -> Usage {
    let meters = conversation["stats"]["usage_to_metrics"].as_object();
    let each = meters.into_iter().flat_map(|meters| meters.values()).map(|meter| {
        let tokens = &meter["accumulated_token_usage"];
        let cached = [&tokens["cache_read_tokens"], &tokens["cache_write_tokens"]];
        // Only an ACP agent leaves cached tokens out of `prompt_tokens`.
        let input = match is_acp(conversation) {
            true => sum([&tokens["prompt_tokens"], cached[0], cached[1]]),
            false => tokens["prompt_tokens"].as_u64(),
        };
        // The server gives zero for a model whose price it does not know.
        let cost = meter["accumulated_cost"].as_f64().and_then(micro_usd).filter(|n| *n > 0);
        Usage::new(input, tokens["completion_tokens"].as_u64(), cost)
    });
    each.fold(Usage::default(), Usage::plus)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listing() -> Value {
        json!({ "profiles": [
            { "id": "other", "revision": 0, "llm_profile_ref": "slow" },
            { "id": "p", "revision": 0, "llm_profile_ref": "fast" },
            { "llm_profile_ref": "nameless" },
        ] })
    }

    #[test]
    fn the_model_is_the_current_one_and_never_an_acp_placeholder() {
        let model = |kind, current: Option<&str>| {
            let agent = json!({ "kind": kind, "llm": { "model": "configured" } });
            Standing::of(&json!({ "agent": agent, "current_model_id": current }), &listing()).model
        };
        assert_eq!(model("Agent", None).as_deref(), Some("configured"));
        assert_eq!(model("ACPAgent", Some("current")).as_deref(), Some("current"));
        assert_eq!(model("ACPAgent", None), None);
    }

    #[test]
    fn the_profile_needs_a_matching_revision_unless_the_conversation_names_its_own() {
        let of = |launched: Value, usage_id: &str, listing: Value| {
            let agent = json!({ "llm": { "usage_id": usage_id } });
            Standing::of(&json!({ "launched_agent_profile": launched, "agent": agent }), &listing)
                .profile
        };
        let at = |revision| json!({ "agent_profile_id": "p", "revision": revision });
        assert_eq!(of(at(0), "default", listing()).as_deref(), Some("fast"));
        assert_eq!(of(at(1), "default", listing()), None);
        assert_eq!(of(at(0), "default", Value::Null), None);
        assert_eq!(of(Value::Null, "default", listing()), None);
        assert_eq!(of(at(0), "profile:slow", listing()).as_deref(), Some("slow"));
        let overridden =
            json!({ "agent_profile_id": "p", "revision": 0, "llm_profile_ref": "own" });
        assert_eq!(of(overridden, "default", listing()).as_deref(), Some("own"));
    }

    #[test]
    fn every_meter_counts_and_a_missing_price_is_not_free() {
        let of = |kind, cost| {
            let tokens =
                json!({ "prompt_tokens": 100, "cache_read_tokens": 40, "completion_tokens": 20 });
            let meter = json!({ "accumulated_cost": cost, "accumulated_token_usage": tokens });
            let stats = json!({ "usage_to_metrics": { "default": meter, "condenser": meter } });
            let usage = totals(&json!({ "agent": { "kind": kind }, "stats": stats }));
            (usage.input_tokens, usage.output_tokens, usage.cost_micro_usd)
        };
        assert_eq!(of("Agent", 0.25), (Some(200), Some(40), Some(500_000)));
        assert_eq!(of("ACPAgent", 0.0), (Some(280), Some(40), None));
    }
}
