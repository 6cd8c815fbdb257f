//! What a worker may say. Its token alone decides for which stage, attempt and seat it speaks.

use assize_projections::event::{Confidence, Report, RunEvent, Verdict};
use assize_projections::flow::Check;
use assize_projections::ids::{ExecutionId, Role};
use serde_json::json;

use super::Draft;
use crate::answer::{Answer, Code, Rejection};
use crate::input::Command;

pub(super) fn obey(draft: &mut Draft, id: &ExecutionId, command: &Command) -> Answer {
    let working = draft.state.execution(id).filter(|(_, execution)| execution.is_working());
    let cause = Some(working.ok_or_else(Rejection::bad_token)?.1.started.seq);
    match command {
        Command::Note { text } if text.trim().is_empty() => {
            Err(Code::InvalidArguments.because("the note is empty"))
        }
        Command::Note { text } => {
            let seq = draft.emit_run(cause, &id.run, RunEvent::NoteRecorded { text: text.clone() });
            Ok(json!({ "note": { "id": format!("N{seq}"), "run": id.run, "text": text } }))
        }
        Command::Verdict { verdict, reason, confidence } => {
            let reason = reason.as_deref().filter(|reason| !reason.trim().is_empty());
            let report = report(draft, id, *verdict, reason, confidence.unwrap_or_default())?;
            let mut answer = json!({ "verdict": report });
            answer["verdict"]["run"] = json!(id.run);
            draft.emit_run(cause, &id.run, RunEvent::VerdictReported(report));
            Ok(answer)
        }
        _ => Err(Code::Unauthorized.because(format!("a worker may not `{}`", command.verb()))),
    }
}

fn report(
    draft: &Draft,
    id: &ExecutionId,
    verdict: Verdict,
    reason: Option<&str>,
    confidence: Confidence,
) -> Result<Report, Rejection> {
    let place = || {
        let run = draft.state.run(&id.run)?;
        let (_, flow) = draft.state.snapshot_of(&run.claim)?;
        Some((run.open_attempt()?, flow.stage(id.key.stage)?))
    };
    let (attempt, stage) = place().ok_or_else(Rejection::bad_token)?;
    let reviewer = match id.key.role {
        Role::Seat(seat) => Some(seat),
        Role::Action if stage.check == Check::Reported => None,
        _ => {
            return Err(Code::Unauthorized.because(format!(
                "stage `{}` does not use `result_check: reported`; no verdict is wanted here, \
                 commit your work and exit",
                stage.name
            )));
        }
    };
    if let Some(first) = attempt.report(reviewer) {
        let message = format!("you have already reported `{}`, and that is final", first.verdict);
        return Err(Code::Conflict.because(message));
    }
    if reviewer.is_some() && reason.is_none() {
        let message = "a panel reviewer must say why; report again with --reason";
        return Err(Code::InvalidArguments.because(message));
    }
    Ok(Report {
        stage: stage.name.clone(),
        attempt: attempt.number,
        reviewer,
        verdict,
        confidence,
        reason: reason.map(Into::into),
    })
}
