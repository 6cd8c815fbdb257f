//! What people and checks do to pull requests, and the snapshots that a poll takes of them.

use assize_core::decide::services::provenance;
use assize_core::decide::services::trigger::{self, Step};
use assize_core::input::{CheckCounts, News, PullDetails, Sighting};
use assize_core::with_fields;
use assize_projections::event::{Pull, PullTrigger};
use serde_json::json;

use super::{FORGED, GitHub, LOGIN};
use crate::dice::Dice;
use crate::services::{OUTSIDERS_PULL, REPOSITORY};
use crate::trace::Truth;
use crate::world::World;
use crate::world::client::command;

const PULL_REQUESTS: u32 = 2;
const AUTHOR: &str = "author";

impl GitHub {
    /// A snapshot of a pull request whose checks and reviews have not been read.
    fn sight(&mut self, number: u64) -> Sighting {
        let labeller = if self.pull(number).labelled_by_author { AUTHOR } else { "keeper" };
        with_fields!(Sighting::new(REPOSITORY.into(), number, self.head(number)), {
            base: "main".into(),
            title: "Widen the cache".into(),
            author: AUTHOR.into(),
            from_outsider: number == OUTSIDERS_PULL,
            label_event: self.pull(number).label_event,
            details: Some(with_fields!(PullDetails::default(), { labeller: Some(labeller.into()) })),
        })
    }
}

impl World {
    pub(in crate::world) fn act_on_github(&mut self, dice: &mut Dice) {
        let number = dice.within(1..=PULL_REQUESTS).into();
        if !self.github.pulls.contains_key(&number) {
            self.push_to(number);
        }
        self.github.ids += 1;
        let (id, pull) = (self.github.ids, self.github.pull(number));
        match dice.below(12) {
            0..5 => {
                (pull.label_event, pull.closed) = (Some(id), false);
                pull.labelled_by_author = dice.one_in(5);
                if pull.labelled_by_author && number == OUTSIDERS_PULL {
                    self.witness(Truth::SelfLabelled(id));
                }
            }
            5 | 6 => self.push_to(number),
            7 => pull.closed = true,
            8 | 9 => pull.reviews.iter_mut().for_each(|(it, _)| it.body += &format!("\n{FORGED}")),
            _ => {
                let pull_request = self.github.sight(number);
                let arguments = json!({ "pull_request": pull_request, "again": dice.one_in(2) });
                self.send_after(0, command("review", arguments));
            }
        }
        self.poll_soon();
    }

    /// Gives a pull request a new head. Its checks may take a while, and another installation that
    /// shares our account may review it first.
    fn push_to(&mut self, number: u64) {
        let (unfinished, pull) = (self.dice.one_in(3).into(), self.github.pull(number));
        pull.pushes += 1;
        pull.checks = with_fields!(CheckCounts::default(), { unfinished });
        let head = self.github.head(number);
        if unfinished > 0 {
            self.witness(Truth::Checked { head: head.clone(), passed: false });
        }
        if self.dice.one_in(4) {
            self.witness(Truth::ReviewedElsewhere(head.clone()));
            let pull =
                Pull::new(REPOSITORY.into(), number, head, "main".into(), PullTrigger::NewHead);
            self.github.post(&pull, "From another installation.".into(), None);
        }
    }

    /// Unlike the real poll, this one also reports snapshots that the rules must turn down: those
    /// whose checks have not passed, and those that lack what the decision depends on.
    pub(super) fn report_pull_request(&mut self, number: u64) {
        let mut seen = self.github.sight(number);
        if trigger::next_step(&self.durable, &seen) == Step::Vouch || self.dice.one_in(4) {
            self.tell(News::PullRequestSeen(seen.clone()));
        }
        let details = seen.details.get_or_insert_default();
        details.reviewed_heads =
            Some(provenance::reviewed_heads(&self.github.reviews(number), LOGIN));
        details.checks = Some(self.github.pull(number).checks);
        self.tell(News::PullRequestSeen(seen));
        if self.github.pull(number).checks.unfinished > 0 {
            self.end_checks(number);
        }
    }

    /// Before the next poll, the checks pass or fail, or the author pushes while they run.
    fn end_checks(&mut self, number: u64) {
        self.github.pull(number).checks = CheckCounts::default();
        match self.dice.below(5) {
            0 => self.github.pull(number).checks.failed = 1,
            1 | 2 => self.push_to(number),
            _ => {
                let head = self.github.head(number);
                self.witness(Truth::Checked { head, passed: true });
            }
        }
        self.poll_soon();
    }
}
