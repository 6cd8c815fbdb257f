//! From the evidence of a run to the review that it amounts to.

use assize_projections::State;
use assize_projections::event::{Finding, Outcome, Review, ReviewVerdict, Ruling, RunEnd, Verdict};
use assize_projections::flow::{Check, Flow, Panel};
use assize_projections::ids::Role;
use assize_projections::panel::Tally;
use assize_projections::run::{Attempt, Execution, Run};
use regex_lite::Regex;
use serde_json::Value;

use super::markup::{self, code, harmless};
use super::provenance::{signature, unknown};
use crate::decide::goal::report::Report;
use crate::text::{clip, finding_place, finding_words};

/// So that one long reason cannot crowd out the other seats'.
const PANEL_REASONS_LIMIT: usize = 48 << 10;

/// What one stage has to say.
struct Opinion<'a> {
    /// `None` if it failed for want of evidence.
    verdict: Option<Ruling>,
    text: String,
    findings: Vec<Finding>,
    authors: Vec<&'a Execution>,
}

/// Only a run that reached its end, with every stage passed, approves.
pub(super) fn of(state: &State, run: &Run, flow: &Flow, end: &RunEnd) -> Review {
    let last_attempts = flow.indexed().filter_map(|(index, _)| run.attempts_of(index).last());
    let last_attempts: Vec<&Attempt> = last_attempts.collect();
    let opinions: Vec<Opinion> =
        last_attempts.iter().filter_map(|attempt| opinion(run, flow, attempt)).collect();
    let says = |ruling| opinions.iter().any(|opinion| opinion.verdict == Some(ruling));
    let whole = end.halt.is_none()
        && matches!(end.outcome, Outcome::Done | Outcome::NeedsReview)
        && last_attempts.iter().all(|attempt| !attempt.failed());
    let ruling = match whole {
        true if says(Ruling::MaintainerDecision) => Ruling::MaintainerDecision,
        _ if says(Ruling::ChangesRequested) => Ruling::ChangesRequested,
        true if says(Ruling::Approved) => Ruling::Approved,
        _ => Ruling::Inconclusive,
    };
    let mut parts: Vec<String> = opinions.iter().map(|opinion| opinion.text.clone()).collect();
    parts.extend((ruling == Ruling::Inconclusive).then(|| unfinished(run, end)));
    parts.retain(|part| !part.is_empty());
    let authors = opinions.iter().flat_map(|opinion| opinion.authors.iter().copied());
    Review {
        mark: markup::mark(state, &run.id),
        summary: parts.join("\n\n"),
        signature: signature(authors)
            .or_else(|| signature(last_agent(run)))
            .unwrap_or_else(unknown),
        findings: opinions.into_iter().flat_map(|opinion| opinion.findings).collect(),
        ruling,
    }
}

/// The reason stays on the ticket: it may quote a provider or name a path of this machine.
pub(super) fn unfinished(run: &Run, end: &RunEnd) -> String {
    let commit = run.claim.pull().map_or("", |pull| pull.head.as_str());
    format!(
        "⚠ The review of `{commit:.12}` reached no verdict: its run ended as `{}`. For whoever runs \
         Assize, `assize show {}` says why.",
        end.outcome, run.id
    )
}

/// The last agent that did a stage's work, as opposed to judging another's.
pub(super) fn last_agent(run: &Run) -> Option<&Execution> {
    run.executions.iter().map(|it| &**it).rfind(|it| it.agent.is_some() && it.key.role.acts())
}

/// What that agent said at its end: its report's summary, or else its final message.
pub(super) fn last_words(run: &Run) -> Option<String> {
    Some(harmless(words_of(run, last_agent(run)?)?)).filter(|words| !words.is_empty())
}

/// What one of the run's agents said at its end, as it said it.
pub(crate) fn words_of<'a>(run: &'a Run, execution: &'a Execution) -> Option<&'a str> {
    let turn = run.turns().find(|turn| execution.key.role == Role::Turn(turn.number));
    let reported = turn.and_then(|turn| turn.report.as_ref()?["summary"].as_str());
    let said = match execution.account() {
        Some(account) => account.message.as_deref(),
        // What a command printed as it failed is a diagnosis, and not for the public.
        None => {
            execution.end.as_ref().filter(|it| it.ending.succeeded()).map(|it| &*it.output.tail)
        }
    };
    reported.or(said)
}

fn opinion<'a>(run: &'a Run, flow: &Flow, attempt: &Attempt) -> Option<Opinion<'a>> {
    let finish = attempt.finish.as_ref()?;
    match &flow.stage(attempt.index)?.check {
        Check::Goal(_) => of_goal(run, attempt),
        // A reviewer that changed the work has said nothing that counts.
        _ if attempt.tampering.is_some() => None,
        Check::Panel(panel) => Some(of_panel(run, attempt, panel)),
        Check::Reported => {
            let report = attempt.report(None)?;
            Some(Opinion {
                verdict: Some(ruling(finish.verdict)),
                text: harmless(report.reason.as_deref().unwrap_or_default()),
                findings: Vec::new(),
                authors: run.latest(attempt, Role::Action).into_iter().collect(),
            })
        }
        _ => None,
    }
}

fn ruling(verdict: Verdict) -> Ruling {
    if verdict == Verdict::Pass { Ruling::Approved } else { Ruling::ChangesRequested }
}

fn of_goal<'a>(run: &'a Run, attempt: &Attempt) -> Option<Opinion<'a>> {
    let turn = attempt.turns.last()?;
    let (verdict, given) = (turn.judgement.as_ref()?.verdict?, turn.report.as_deref()?);
    let report = Report::read(given).ok()?;
    Some(Opinion {
        verdict: Some(match verdict {
            _ if given["maintainer_decision"] == true => Ruling::MaintainerDecision,
            ReviewVerdict::Ship => Ruling::Approved,
            ReviewVerdict::Block => Ruling::ChangesRequested,
        }),
        text: harmless(report.summary),
        findings: findings(&report.findings),
        authors: run.latest(attempt, Role::Turn(turn.number)).into_iter().collect(),
    })
}

fn of_panel<'a>(run: &'a Run, attempt: &Attempt, panel: &Panel) -> Opinion<'a> {
    let tally = Tally::of(panel, attempt);
    let seat = |seat| run.latest(attempt, Role::Seat(seat));
    let (passes, seats, quorum) = (tally.passes(), tally.votes.len(), tally.quorum);
    let mut lines =
        vec![format!("**Panel: {passes} of {seats} reviewers passed, quorum {quorum}.**\n")];
    let mut reasons = Vec::new();
    for vote in &tally.votes {
        let said = vote.confidence.map_or("no verdict".into(), |_| vote.verdict.to_string());
        let footer = markup::footer(&signature(seat(vote.seat)).unwrap_or_else(unknown));
        lines.push(format!("- Seat {}: {said} ({footer})", vote.seat));
        let reason = harmless(&clip(&vote.reason, PANEL_REASONS_LIMIT / seats));
        reasons.extend(vote.confidence.map(|_| format!("\n**Seat {}**\n\n{reason}", vote.seat)));
    }
    let objects =
        tally.votes.iter().any(|it| it.verdict == Verdict::Fail && it.confidence.is_some());
    Opinion {
        verdict: (tally.verdict() == Verdict::Pass || objects).then(|| ruling(tally.verdict())),
        text: [lines, reasons].concat().join("\n"),
        findings: Vec::new(),
        authors: tally.votes.iter().filter_map(|vote| seat(vote.seat)).collect(),
    }
}

/// A finding is an object with a path and a line, or words that may name a place as `path:line`.
fn findings(given: &[&Value]) -> Vec<Finding> {
    let pattern = Regex::new(r"([\w./-]*[./][\w./-]+):(\d+)").ok();
    let named_in = |text: &str| {
        let found = pattern.as_ref()?.captures(text)?;
        Some((found[1].to_owned(), found[2].parse().ok()?))
    };
    let read = |given: &&Value| {
        let ((path, line), mut text) = (finding_place(given), finding_words(given).join("\n\n"));
        if let (Some(path), None) = (path, line) {
            text = format!("`{}`: {text}", code(path));
        }
        let place = path.map(String::from).zip(line).or_else(|| named_in(&text));
        let place = place.map(|(path, line)| (path.trim_start_matches("./").into(), line));
        Finding::new(place, harmless(&text))
    };
    given.iter().map(read).collect()
}
