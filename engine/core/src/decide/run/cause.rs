//! Why a run ended, in full.
//!
//! The reason that ends a run is kept in its ticket's row, so the rules keep it short: they clip
//! what they quote, leave a reviewer's words to the stage, and may append advice. The run's own
//! events have every word. This file puts them back, and takes the advice out.

use assize_projections::event::{BlockKind, ReviewVerdict, RunEnd, Verdict, VerdictSource};
use assize_projections::run::{Attempt, Run, Turn};

use super::account::{QUOTE_LIMIT, misconfiguration};
use super::budget::{RAISE_IT, TICKET_SPENT};
use super::route::{REASON_LIMIT, REJECTED, REPORTED_FAIL};
use crate::decide::goal::report::Report;
use crate::decide::goal::{self};
use crate::text::clip;

/// What ended a run, apart from what to do about it.
#[derive(Debug, Default)]
pub struct EndCause {
    pub cause: String,
    /// The short reason with the first failure in front, if what ended the run only followed from that.
    pub reason: Option<String>,
    /// What a person can do that no verb of ours does.
    pub advice: Option<String>,
    /// Whether the ticket names a model that its agent does not know.
    pub needs_another_model: bool,
}

/// Whether the run may have more to say than `end` does. If not, a view of many tickets can spare
/// itself a read of the log. A false alarm costs only that read.
pub fn needs_its_run(end: &RunEnd) -> bool {
    let has = |part| end.reason.as_ref().is_some_and(|reason| reason.contains(part));
    ["…", " more)", REJECTED, REPORTED_FAIL, "(panel", "on attempt"].into_iter().any(has)
        || end.block == Some(BlockKind::Capability)
        || end.verdict == Some(ReviewVerdict::Block)
}

impl EndCause {
    /// Gives `None` for an end that has no reason. Without its `run`, quotations stay as they are.
    pub fn of(end: &RunEnd, run: Option<&Run>) -> Option<Self> {
        let mut it = Self::without_advice(end.reason.as_deref()?, end.block, run);
        let Some(run) = run else { return Some(it) };
        for (quoted, whole) in quotations(run).iter().filter(|(quoted, whole)| quoted != whole) {
            it.cause = it.cause.replacen(quoted, whole, 1);
        }
        if end.halt.is_some() {
            let last = run.standing_failure();
            it.cause.extend(last.into_iter().flat_map(|it| objections(run, it)));
            if let Some(first) = run.first_failure().filter(|first| Some(*first) != last) {
                let stated = first.finish.as_ref().and_then(|it| it.reason.as_deref());
                let lead = |why: &str| format!("stage `{}` failed ({why})", first.stage);
                let stated = stated.unwrap_or("it was not approved");
                it.reason = end
                    .reason
                    .as_ref()
                    .map(|last| format!("{}, and then {last}", lead(&clip(stated, REASON_LIMIT))));
                let words = String::from_iter(objections(run, first));
                let gap = if words.is_empty() { ", " } else { "\n" };
                it.cause = format!("{}{words}{gap}and then {}", lead(stated), it.cause);
            }
        }
        if end.verdict == Some(ReviewVerdict::Block) {
            let report = run.turns().next_back().and_then(|turn| turn.report.as_deref());
            let summary = report.and_then(|report| Some(Report::read(report).ok()?.summary));
            it.cause.extend(summary.map(|summary| format!(": {summary}")));
        }
        Some(it)
    }

    fn without_advice(reason: &str, block: Option<BlockKind>, run: Option<&Run>) -> Self {
        if let Some(found) = run.and_then(misconfiguration)
            && let Some(cause) = reason.strip_suffix(&format!("; {}", found.fix))
        {
            let advice = (!found.is_tickets_model).then_some(found.fix);
            return Self {
                cause: cause.into(),
                advice,
                needs_another_model: found.is_tickets_model,
                reason: None,
            };
        }
        let is_spent = block == Some(BlockKind::Budget) && reason.starts_with(TICKET_SPENT);
        match reason.strip_suffix(RAISE_IT).filter(|_| is_spent) {
            Some(cause) => {
                let advice = Some("raise that limit".into());
                Self { cause: cause.into(), advice, ..Self::default() }
            }
            None => Self { cause: reason.into(), ..Self::default() },
        }
    }
}

/// Each text that the run's reason may quote, as the rules quote it and whole. A text that can
/// itself hold a quotation comes before the text that it quotes.
fn quotations(run: &Run) -> Vec<(String, String)> {
    let stated = run.attempts.last().and_then(|it| it.finish.as_ref()?.reason.as_deref());
    let git = run.git_failure.as_ref().map(|failure| &*failure.message);
    let mut all = Vec::from_iter([stated, git].into_iter().flatten().map(quoted(REASON_LIMIT)));
    all.extend(run.turns().next_back().into_iter().flat_map(quotations_of_turn));
    let failures = run.executions.iter().rev().filter_map(|execution| execution.failure());
    all.extend(failures.map(|failure| failure.message.trim()).map(quoted(QUOTE_LIMIT)));
    all
}

fn quotations_of_turn(turn: &Turn) -> Vec<(String, String)> {
    let report = turn.report.as_deref().and_then(|report| Report::read(report).ok());
    let texts = [
        turn.judgement.as_ref().map(|judgement| &*judgement.reason),
        turn.judges_report.as_ref().and_then(|report| report.reason.as_deref()),
        report.as_ref().map(|report| report.summary),
    ];
    let blockers = report.as_ref().map(Report::blockers_in_words);
    let blockers = blockers.map(|all| (goal::quote_blockers(&all), all.join(", ")));
    texts.into_iter().flatten().map(quoted(goal::REASON_LIMIT)).chain(blockers).collect()
}

fn quoted(limit: usize) -> impl Fn(&str) -> (String, String) {
    move |whole| (clip(whole, limit).into(), whole.into())
}

/// What the agents or the person said who failed an attempt, and which seats said nothing.
fn objections(run: &Run, attempt: &Attempt) -> impl Iterator<Item = String> {
    let is_by_report = |source| {
        matches!(source, VerdictSource::Reported | VerdictSource::Human | VerdictSource::Panel)
    };
    let failed =
        Some(attempt).filter(|it| it.finish.as_ref().is_some_and(|it| is_by_report(it.source)));
    let reports = failed.into_iter().flat_map(|attempt| &attempt.reports);
    let silent = failed.into_iter().flat_map(|it| run.silent_seats(it));
    let said = reports.filter(|report| report.verdict == Verdict::Fail).filter_map(|report| {
        // The gate for protected files has put them into its own reason.
        let is_stated = |words: &&str| {
            attempt
                .finish
                .as_ref()
                .and_then(|it| it.reason.as_ref())
                .is_some_and(|it| it.ends_with(words))
        };
        let words = report.reason.as_deref().filter(|words| !is_stated(words))?;
        Some(match report.reviewer {
            Some(seat) => format!("\nseat {seat}: {words}"),
            None => format!(": {words}"),
        })
    });
    said.chain(silent.map(|seat| format!("\nseat {seat} gave no verdict, which counts against")))
}
