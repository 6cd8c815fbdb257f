//! Where a commit came from: what was asked, who wrote it, and who and what let it through.

use assize_core::answer::Rejection;
use assize_core::git_history::{CommitSummary, GitHistory};
use assize_core::input::{Caller, Commit, Stimulus};
use assize_log as log;
use assize_projections::account::Provenance;
use assize_projections::event::{Fact, RunEvent, TicketEvent, Verdict, VerdictSource};
use assize_projections::history::History;
use assize_projections::ids::{CommitId, RunId, Seq, TicketId};
use assize_projections::run::{Attempt, Ballot, Execution, Landing, Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::commit::{Place, SourceLine};
use super::{Why, writers};
use crate::view::Reader;

/// What `why` says of a commit, or of the commit that last changed a line.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Origin {
    pub line: Option<SourceLine>,
    /// `None` for a line that has not been committed.
    pub id: Option<CommitId>,
    /// The first line of its message.
    pub summary: String,
    pub author: String,
    pub at_ms: Option<u64>,
    /// Whether the log or a trailer says that a ticket made it.
    pub ours: bool,
    /// Whether the log says so. If not, the fields below come from trailers, which anybody can write.
    pub verified: bool,
    /// The commit that the work landed as, if it has.
    pub landed: Option<CommitId>,
    pub reverted_by: Option<TicketId>,
    /// The ticket as its run was given it.
    pub asked: Option<Asked>,
    /// The builders that can have written it: all of the run's, unless git tells which.
    pub builders: Vec<Contributor>,
    /// Whether it came into the run's work from a person or a command, and from none of its agents.
    pub by_hand: bool,
    /// Oldest first.
    pub votes: Vec<CastVote>,
    /// The last attempt at each stage that ran a command.
    pub checks: Vec<CheckResult>,
    pub approvals: Vec<Approval>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Asked {
    pub name: String,
    pub body: String,
    /// Who added the ticket.
    pub by: Option<String>,
    /// The comments with which people sent the work back.
    #[serde(default)]
    pub revisions: Vec<String>,
}

/// An agent, and the model behind it.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Contributor {
    pub target: String,
    #[serde(flatten)]
    pub provenance: Provenance,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CastVote {
    /// Such as `review#2`. `None` in a trailer.
    pub stage: Option<String>,
    #[serde(flatten)]
    pub reviewer: Contributor,
    /// `None` for silence, which counts against.
    pub verdict: Option<Verdict>,
    pub reason: Option<String>,
    /// Whether the work has changed since.
    pub stale: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckResult {
    pub stage: String,
    pub verdict: Verdict,
    pub commit: CommitId,
    /// Whether it saw another tree than the one that landed, or that the work now has.
    pub stale: bool,
    pub flaky: bool,
}

/// A person's part in letting the work through.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    /// Such as ``approved `gate` `` or `accepted it`.
    pub what: String,
    pub by: Option<String>,
    pub reason: Option<String>,
    pub seq: Seq,
    pub at_ms: u64,
}

impl Contributor {
    fn of(execution: &Execution) -> Self {
        let target = execution.agent.as_ref().map(|it| it.target.clone()).unwrap_or_default();
        Self { target, provenance: execution.provenance() }
    }

    /// Reads the `target (model)` of a trailer.
    fn named(text: &str) -> Self {
        let (target, model) = text.split_once(" (").unwrap_or((text, ""));
        let mut it = Self { target: target.into(), ..Self::default() };
        it.provenance.model = model.strip_suffix(')').filter(|it| *it != "unknown").map(Into::into);
        it
    }
}

impl Reader<'_> {
    /// Fills in `why` for a commit, and gives the event from which its chain starts.
    pub(super) fn trace(&self, why: &mut Why, place: Place) -> Result<Option<Seq>, Rejection> {
        let Place { line, commit, git } = place;
        let (git, it) = (git.as_deref(), if line.is_some() { "this line" } else { "this commit" });
        let mut origin = Origin { line, ..Origin::default() };
        let Some(commit) = commit else {
            why.commit = Some(origin);
            why.explain("this line is not ours: it has not been committed".into());
            return Ok(None);
        };
        (origin.id, origin.at_ms) = (Some(commit.id.clone()), Some(commit.committed_at_ms));
        (origin.summary, origin.author) = (commit.subject().into(), commit.author.clone());
        let (mut last, maker) = (None, self.maker_of(&commit, git)?);
        match maker.as_ref().and_then(|(history, id)| Some((history, history.run(id)?))) {
            Some((history, run)) => {
                last = Some(self.describe_work(&mut origin, history, run, git)?);
                let fate = match (&origin.landed, &origin.reverted_by) {
                    (None, _) => ", whose work has not landed".into(),
                    (_, Some(revert)) => format!(", which {revert} has since reverted"),
                    _ => String::new(),
                };
                why.explain(format!("{it} is from {}, by run {}{fate}", run.id.ticket, run.id));
                (why.ticket, why.run) = (Some(run.id.ticket.clone()), Some(run.id.clone()));
            }
            None => {
                // Under `merge`, only the merge has trailers.
                let looks_further =
                    self.latest.seq == 0 && commit.trailers("Assize-Ticket").next().is_none();
                let merge = git.filter(|_| looks_further).and_then(|git| git.merge_of(&commit.id));
                let commit = merge.unwrap_or(commit);
                why.run = commit.trailers("Assize-Run").find_map(|it| it.parse::<RunId>().ok());
                why.ticket = commit.trailers("Assize-Ticket").find_map(|it| it.parse().ok());
                why.explain(match &why.ticket {
                    Some(ticket) => {
                        origin.believe(&commit);
                        let log = match self.latest.seq {
                            0 => "there is no log here",
                            latest if self.state.seq < latest => "the log did not bear that out at that moment",
                            _ => "this log does not bear that out",
                        };
                        format!("unverified: trailers say that {it} is from {ticket}, but {log}")
                    }
                    None if self.latest.seq == 0 => format!(
                        "{it} is not ours, as far as trailers tell: it has none, and there is no log here"
                    ),
                    None => format!("{it} is not ours: no run in the log made it"),
                });
            }
        }
        why.commit = Some(origin);
        Ok(last)
    }

    /// Gives the event at which the work landed, or else its run's last.
    fn describe_work(
        &self,
        origin: &mut Origin,
        history: &History,
        run: &Run,
        git: Option<&dyn GitHistory>,
    ) -> Result<Seq, Rejection> {
        let (board, lineage) = (&self.state.board, history.lineage(run));
        let landing = self.state.stats.record(&run.id).and_then(|it| it.landing.as_deref());
        let commits = log::commits_about(self.log, self.state, &run.id.ticket)?;
        (origin.ours, origin.verified) = (true, true);
        origin.landed = match &run.landing {
            Landing::Landed(commit) => Some(commit.clone()),
            // Of a merge by hand the log has the run's own commit, and a person may have squashed that.
            _ => landing.map(|it| {
                let is_a_copy = |id: &&CommitId| git.is_some_and(|git| git.is_copy(id, &it.commit));
                origin.id.as_ref().filter(is_a_copy).unwrap_or(&it.commit).clone()
            }),
        };
        let ticket = board.get(&run.id.ticket).filter(|_| landing.is_some_and(|it| it.is_reverted));
        origin.reverted_by = ticket.and_then(|it| Some(board.reverted_by(it)?.id.clone()));
        let revisions = lineage.iter().flat_map(|run| &run.revisions);
        origin.asked = history.text(run.claim.ticket_at).map(|text| Asked {
            name: text.spec.name.clone(),
            body: text.body.to_string(),
            by: commits.first().and_then(Commit::author),
            revisions: revisions.flat_map(|it| it.comments.clone()).collect(),
        });
        origin.credit(&lineage, git);
        let is_same_tree = |commit: &CommitId| {
            run.head().is_some_and(|head| {
                head == commit || git.is_some_and(|it| it.have_one_tree(head, commit))
            })
        };
        for part in &lineage {
            for attempt in part.attempts.iter().filter(|it| it.discarded_at_ms.is_none()) {
                let Some(finish) = &attempt.finish else { continue };
                origin.votes.extend(self.votes(part, attempt, !run.stands_at(&finish.commit)));
                // The command of a stage that people or agents judge is no check of its own.
                if finish.source == VerdictSource::ExitCode
                    && part.commands_of(attempt).next().is_some()
                {
                    origin.checks.retain(|earlier| earlier.stage != attempt.stage);
                    origin.checks.push(CheckResult {
                        stage: attempt.stage.clone(),
                        verdict: finish.verdict,
                        commit: finish.commit.clone(),
                        stale: !is_same_tree(&finish.commit),
                        flaky: part.is_flaky(attempt),
                    });
                }
            }
        }
        let first = self.state.stats.record(&lineage[0].id).map_or(0, |it| it.claimed.seq);
        let last = landing.map_or(run.last_seq, |it| it.at.seq);
        origin.approvals = commits.iter().flat_map(|it| approvals(it, &run.id.ticket)).collect();
        origin.approvals.retain(|it| (first..=last).contains(&it.seq));
        Ok(last)
    }

    fn votes(&self, run: &Run, attempt: &Attempt, stale: bool) -> Vec<CastVote> {
        let stage = self.state.snapshot_of(&run.claim).and_then(|(_, it)| it.stage(attempt.index));
        let reviews = stage.into_iter().flat_map(|stage| run.reviews(attempt, &stage.check));
        let reviewers = reviews.flat_map(|review| review.reviewers);
        let votes = reviewers.filter(|it| it.ballot != Ballot::Interrupted).map(|it| CastVote {
            stage: Some(assize_core::text::label(&attempt.stage, attempt.number)),
            reviewer: it.launches.last().map(|it| Contributor::of(it)).unwrap_or_default(),
            verdict: it.report.filter(|_| it.ballot != Ballot::Silent).map(|it| it.verdict),
            reason: it.report.and_then(|it| it.reason.clone()),
            stale,
        });
        votes.collect()
    }
}

impl Origin {
    fn credit(&mut self, lineage: &[&Run], git: Option<&dyn GitHistory>) {
        let narrowed = git
            .zip(self.id.as_ref())
            .and_then(|(git, id)| writers::of(lineage, id, self.line.as_ref(), git));
        self.by_hand = narrowed.as_ref().is_some_and(Vec::is_empty);
        let all = lineage.iter().flat_map(|run| &run.executions).map(|it| &**it);
        let writers =
            narrowed.unwrap_or_else(|| all.filter(|it| it.had_a_hand_in_the_work()).collect());
        for builder in writers.into_iter().map(Contributor::of) {
            if !self.builders.contains(&builder) {
                self.builders.push(builder);
            }
        }
    }

    fn believe(&mut self, commit: &CommitSummary) {
        self.ours = true;
        self.builders = commit.trailers("Assize-Agent").map(Contributor::named).collect();
        let vote = |name| CastVote {
            stage: None,
            reviewer: Contributor::named(name),
            verdict: Some(Verdict::Pass),
            reason: None,
            stale: false,
        };
        self.votes = commit.trailers("Assize-Reviewed-By").map(vote).collect();
    }
}

/// The approvals that `commit` holds for `ticket`.
fn approvals(commit: &Commit, ticket: &TicketId) -> Vec<Approval> {
    let by_a_person =
        matches!(commit.input.stimulus, Stimulus::Command { caller: Caller::Operator, .. });
    let events = commit.stamped().filter(|(_, event)| event.fact.ticket() == Some(ticket));
    let approvals = events.filter_map(|(stamp, event)| {
        let mut reason = None;
        let what = match &event.fact {
            Fact::Run(_, RunEvent::VerdictReported(it))
                if by_a_person && it.verdict == Verdict::Pass =>
            {
                reason = it.reason.clone();
                &format!("approved `{}`", it.stage)
            }
            Fact::Run(_, RunEvent::PullRequestMerged { .. }) => "merged its pull request",
            Fact::Ticket(_, TicketEvent::MergedByHand { .. }) => "merged it by hand",
            Fact::Ticket(_, TicketEvent::TicketAccepted { force: false }) => "accepted it",
            Fact::Ticket(_, TicketEvent::TicketAccepted { force: true }) => {
                "accepted it with --force, which skips its checks"
            }
            _ => return None,
        };
        let (what, by) = (what.into(), commit.author());
        Some(Approval { what, by, reason, seq: stamp.seq, at_ms: stamp.at_ms })
    });
    approvals.collect()
}
