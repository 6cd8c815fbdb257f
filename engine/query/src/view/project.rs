//! A project: its tickets, with what their runs noted and committed.

use std::collections::BTreeMap;

use assize_core::answer::Rejection;
use assize_projections::config::LandingMethod;
use assize_projections::ids::{CommitId, RunId};
use assize_projections::run::Run;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NoteView, Reader, TicketRow, notes};

/// What `show PROJECT` answers.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProjectView {
    pub id: String,
    pub title: String,
    pub file: Option<String>,
    /// Oldest first.
    pub tickets: Vec<ProjectTicket>,
}

/// A ticket, as its project lists it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProjectTicket {
    #[serde(flatten)]
    pub row: TicketRow,
    pub notes: Vec<NoteView>,
    /// Oldest first. They are read from git, so an export has none.
    pub commits: Vec<CommitView>,
}

/// A commit that a run made.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CommitView {
    pub hash: String,
    /// Its subject.
    pub message: String,
    /// Under both of sloop's names.
    pub run: RunId,
    pub run_id: RunId,
}

/// The work of one run, and the place of its ticket in the project.
struct Span {
    place: usize,
    run: RunId,
    base: CommitId,
    head: CommitId,
}

impl Reader<'_> {
    pub(super) fn project(&self, id: &str) -> Result<ProjectView, Rejection> {
        let members = self.state.board.newest_first().filter(|ticket| ticket.spec.project == id);
        let (mut tickets, mut spans) = (Vec::new(), BTreeMap::new());
        for (place, ticket) in Vec::from_iter(members).into_iter().rev().enumerate() {
            let history = (ticket.runs > 0).then(|| self.history(&ticket.id)).transpose()?;
            spans.extend(history.iter().flat_map(|history| &history.runs).filter_map(|run| {
                let (base, head) = self.ends_of_commits(run)?;
                let span = Span { place, run: run.id.clone(), base, head };
                (span.base != span.head).then(|| ((run.started_at_ms, run.id.clone()), span))
            }));
            let notes = history.as_ref().map(notes).unwrap_or_default();
            tickets.push(ProjectTicket { row: self.row(ticket), notes, commits: Vec::new() });
        }
        self.add_commits(&mut tickets, &Vec::from_iter(spans.into_values()));
        let project = self.state.settings.config().and_then(|config| config.projects.get(id));
        Ok(ProjectView {
            id: id.into(),
            title: project.map(|project| project.title.clone()).unwrap_or_default(),
            file: project.and_then(|project| project.file.clone()),
            tickets,
        })
    }

    /// The commits of a run that a reader would look for: those on the target branch, if they were
    /// made anew there, and otherwise those on its own.
    fn ends_of_commits(&self, run: &Run) -> Option<(CommitId, CommitId)> {
        let (base, head) = (run.base.clone()?, run.head()?.tracked()?.clone());
        let Some(built) = run.landing_commit.clone().filter(|it| it.commit == head) else {
            return Some((base, head));
        };
        let is_merged =
            self.state.snapshot_of(&run.claim)?.0.landing.method == LandingMethod::Merge;
        Some(match is_merged && run.claim.reverts.is_none() {
            true => (base, built.from),
            false => (built.onto, built.commit),
        })
    }

    /// `spans` are in the order in which their runs began.
    fn add_commits(&self, tickets: &mut [ProjectTicket], spans: &[Span]) {
        let ranges = Vec::from_iter(spans.iter().map(|span| (&span.base, &span.head)));
        for (Span { place, run, .. }, commits) in spans.iter().zip(self.machine.commits(&ranges)) {
            let made = commits.into_iter().map(|(id, subject)| CommitView {
                hash: id.short().into(),
                message: subject,
                run: run.clone(),
                run_id: run.clone(),
            });
            tickets[*place].commits.extend(made);
        }
    }
}
