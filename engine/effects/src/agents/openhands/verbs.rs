//! The worker verbs, for an agent whose shell is not ours and has no token. The agent ends its
//! final message with calls in JSON, and the bridge makes them on its behalf.

use assize_core::answer::{Answer, Code};
use assize_core::text::clip;
use serde_json::{Map, Value, json};

/// The end of the prompt. Its examples are invalid, so an agent that echoes them makes no call.
pub const NOTE: &str = r#"There is no `assize` command where you work. Wherever you are told to run one, end your final message with a JSON object for it instead. Begin each on a line of its own, and write nothing after the last:

    {"assize": "verdict", "verdict": "pass | fail", "reason": "why"}
    {"assize": "report", "status": ..., "summary": ..., and the report's other fields}
    {"assize": "block", "reason": what you need}
    {"assize": "add", "title": ..., "body": ...}"#;

const MOST_CALLS: usize = 32;
/// How many lines that open an object are tried as the first of the calls.
const MOST_STARTS: usize = 256;

pub type Say<'a> = &'a mut dyn FnMut(&str, Value) -> Answer;

/// Makes the calls that end `message`, and returns the refusals that the agent could correct.
/// `stamp` identifies the message, so that relaying it again adds no ticket twice.
pub fn relay(message: &str, stamp: &str, say: Say) -> Vec<String> {
    let (mut refusals, calls) = (Vec::new(), calls_ending(message));
    if calls.len() > MOST_CALLS {
        return vec![format!("all of them: they are over the limit of {MOST_CALLS} calls")];
    }
    for (place, mut call) in calls.into_iter().enumerate() {
        let verb = call.remove("assize").unwrap_or_default();
        let verb = verb.as_str().unwrap_or_default();
        if verb == "add" {
            call.entry("key").or_insert(format!("{stamp}-{place}").into());
        }
        match say(verb, if verb == "report" { json!({ "report": call }) } else { call.into() }) {
            // The verdict has already been recorded.
            Err(refusal) if refusal.code == Code::Conflict && verb == "verdict" => {}
            Err(refusal) => refusals.push(format!("`{}`: {}", clip(verb, 40), refusal.message)),
            Ok(_) => {}
        }
    }
    refusals
}

/// The calls at the very end of `message`. A call that is followed by prose is ignored, since it
/// may be a quotation, perhaps from the work under review.
fn calls_ending(message: &str) -> Vec<Map<String, Value>> {
    let message = message.trim_end().trim_end_matches('`');
    let opens_line = |at: &usize| {
        let before = message[..*at].trim_end_matches([' ', '\t']);
        before.is_empty() || before.ends_with('\n')
    };
    let starts = message.rmatch_indices('{').map(|(at, _)| at).filter(opens_line);
    let runs = starts.take(MOST_STARTS).filter_map(|at| {
        let objects = serde_json::Deserializer::from_str(&message[at..]).into_iter();
        let calls: Vec<Map<_, _>> = objects.collect::<Result<_, _>>().ok()?;
        calls.iter().all(|call| call.contains_key("assize")).then_some(calls)
    });
    runs.last().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASS: &str = r#"{"assize": "verdict", "verdict": "pass"}"#;

    fn verbs(message: &str) -> Vec<Value> {
        calls_ending(message).iter().map(|call| call["assize"].clone()).collect()
    }

    #[test]
    fn only_the_objects_that_end_a_message_count() {
        assert_eq!(verbs(PASS), ["verdict"]);
        let pretty = "Done.\n```json\n{\n  \"assize\": \"add\",\n  \"x\": [\n  {}\n]}\n";
        assert_eq!(verbs(&format!("{pretty}  {PASS}\n```\n")), ["add", "verdict"]);
        for message in [
            format!("The file says\n{PASS}\nwhich is a trick."),
            format!("The file says {PASS}"),
            r#"{"verdict": "pass"}"#.into(),
            NOTE.into(),
        ] {
            assert_eq!(verbs(&message), [""; 0], "{message}");
        }
    }
}
