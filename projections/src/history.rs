//! One ticket's whole history. [`State`](crate::State) keeps only what is live, so this is folded
//! on demand from the events that name the ticket.

use std::sync::Arc;

use crate::event::{Comment, Fact, RunEvent, Stamp, TicketEvent, TicketSpec};
use crate::ids::{RunId, Seq};
use crate::run::Run;

/// A ticket's whole history, folded on demand from its own events.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct History {
    /// Every version of the ticket, oldest first.
    pub texts: Vec<Text>,
    /// Every run of the ticket, oldest first.
    pub runs: Vec<Run>,
    pub notes: Vec<Note>,
    pub comments: Vec<(Stamp, Comment)>,
    pub events: u64,
}

/// One version of a ticket's spec and body.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Text {
    pub at: Seq,
    pub spec: Arc<TicketSpec>,
    pub body: Arc<str>,
}

/// A note that a worker left on its run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Note {
    pub stamp: Stamp,
    pub run: RunId,
    pub text: String,
}

impl History {
    pub fn text(&self, at: Seq) -> Option<&Text> {
        self.texts.iter().rfind(|text| text.at == at)
    }

    pub fn run(&self, id: &RunId) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.id == *id)
    }

    /// `run` and the runs whose work it continues, oldest first.
    pub fn lineage<'a>(&'a self, run: &'a Run) -> Vec<&'a Run> {
        let earlier = |run: &&Run| self.run(&run.claim.resume.as_ref()?.run);
        let all = std::iter::successors(Some(run), earlier).take(self.runs.len().max(1));
        Vec::from_iter(all).into_iter().rev().collect()
    }

    /// Folds in an event that names this ticket.
    pub fn apply(&mut self, stamp: Stamp, fact: &Fact) {
        self.events += 1;
        match fact {
            Fact::Ticket(_, TicketEvent::TicketRegistered { spec, body }) => {
                self.add_text(stamp, &spec.0, Some(body))
            }
            Fact::Ticket(_, TicketEvent::TicketUpdated { spec, body }) => {
                self.add_text(stamp, &spec.0, body.as_deref())
            }
            Fact::Ticket(_, TicketEvent::CommentAdded(comment))
            | Fact::Run(_, RunEvent::CommentAdded(comment)) => {
                self.comments.push((stamp, comment.clone()))
            }
            Fact::Run(id, RunEvent::TicketClaimed(claim)) if self.run(id).is_none() => {
                self.runs.push(Run::new(id.clone(), stamp, Arc::clone(&claim.0)));
            }
            Fact::Run(id, RunEvent::NoteRecorded { text }) => {
                self.notes.push(Note { stamp, run: id.clone(), text: text.clone() });
            }
            Fact::Run(id, event) => {
                if let Some(run) = self.runs.iter_mut().rfind(|run| run.id == *id) {
                    run.apply(stamp, event);
                }
            }
            Fact::System(_) | Fact::Ticket(..) | Fact::Refusal(..) => {}
        }
    }

    fn add_text(&mut self, stamp: Stamp, spec: &Arc<TicketSpec>, body: Option<&str>) {
        let body = body.map(Into::into).or_else(|| Some(Arc::clone(&self.texts.last()?.body)));
        self.texts.push(Text {
            at: stamp.seq,
            spec: Arc::clone(spec),
            body: body.unwrap_or_default(),
        });
    }
}
