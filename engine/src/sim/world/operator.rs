//! The person at the terminal, who mostly means well and sometimes types nonsense.

use assize_projections::board::TicketState;
use assize_projections::config::DEFAULT_PROJECT;
use assize_projections::event::BlockKind;

use super::World;
use crate::input::{Caller, Command, When};
use crate::sim::Fault;
use crate::sim::dice::{Dice, HOUR_MS, MINUTE_MS};
use crate::sim::scenario::{Deed, Step};

impl World {
    pub(super) fn operate(&mut self, step: Step) {
        use TicketState::{Blocked, Claimed, Failed, Held, NeedsReview, Ready};
        let dice = &mut Dice::new(step.seed);
        let command = match step.deed {
            Deed::PullRequest => return self.act_on_github(dice),
            Deed::Message => return self.write_in_slack(dice),
            Deed::MergeByHand => return self.merge_by_hand(dice),
            Deed::EditConfig => return self.edit_config(dice),
            Deed::BreakConfig => return self.break_config(dice),
            Deed::Claim => return self.race_for_a_ticket(dice),
            Deed::SetKey => return self.race_for_a_key(dice),
            Deed::Add => Command::Add { ticket: Box::new(self.submission(dice)) },
            Deed::Post if dice.one_in(4) => Command::Reindex { tickets: self.ticket_files(dice) },
            Deed::Post => Command::Post { tickets: self.ticket_files(dice) },
            Deed::Run => self.run(dice),
            Deed::Retry => {
                let ticket = self.ticket(dice, &[Failed, NeedsReview, Blocked]);
                Command::Retry {
                    from: self.stage_of(dice, &ticket).filter(|_| dice.one_in(2)),
                    ticket,
                }
            }
            Deed::Hold => Command::Hold { ticket: self.ticket(dice, &[Ready, Blocked]) },
            Deed::Ready => Command::Ready { ticket: self.ticket(dice, &[Held]) },
            Deed::Cancel if dice.one_in(3) => self.cancel_trigger(dice),
            Deed::Cancel => Command::Cancel { run: self.ticket(dice, &[Claimed]) },
            Deed::Pause => Command::Pause {},
            Deed::Resume => Command::Resume {},
            Deed::Stop => Command::Stop { force: dice.one_in(2) },
            Deed::Amend => self.amendment(dice),
            Deed::Block => block(self.ticket(dice, &[Ready, Claimed])),
            Deed::Unblock => Command::Unblock { ticket: self.ticket(dice, &[Blocked]) },
            Deed::Remove => {
                Command::Remove { ticket: self.ticket(dice, &TicketState::ALL), force: true }
            }
            Deed::Answer => {
                let run = self.ticket(dice, &[Claimed]);
                answer(dice, run)
            }
            Deed::Reclaim => {
                let outside =
                    dice.pick_any(self.durable.runs.values().filter(|run| run.is_outside()));
                Command::Reclaim {
                    run: outside.map_or("TICK-1-r1".into(), |run| run.id.to_string()),
                }
            }
            Deed::Impersonate => self.vote(),
        };
        if !matches!(step.deed, Deed::Add | Deed::Post) {
            self.faults.count(Fault::OperatorInterference);
        }
        self.send_after(0, command);
    }

    pub(super) fn calm_down(&mut self) {
        self.faults.stop();
        self.is_calm = true;
        self.restore_nodes();
        self.mend_config();
        let resume = self.request(Caller::Operator, Command::Resume {});
        self.receive(resume);
    }

    fn cancel_trigger(&self, dice: &mut Dice) -> Command {
        let board = &self.durable.board;
        let pinned = board.queued_in_state(TicketState::Ready).filter_map(|it| it.trigger.as_ref());
        let queued = dice.pick_any(board.open_triggers().chain(pinned));
        Command::Cancel { run: format!("TR{}", queued.map_or(1, |queued| queued.trigger.number)) }
    }

    fn run(&self, dice: &mut Dice) -> Command {
        let named = dice.one_in(2);
        let states = [TicketState::Ready, TicketState::Claimed];
        Command::Run {
            ticket: named.then(|| self.ticket(dice, &states)),
            project: dice.one_in(8).then(|| DEFAULT_PROJECT.into()),
            only: Vec::from_iter(dice.one_in(8).then(|| self.ticket(dice, &states))),
            trigger: match dice.below(8) {
                0 | 1 => When::At { local_time: String::new(), at_ms: self.soon(dice) },
                // One without a ticket recurs until it is cancelled, so a long history would pile them up.
                2 if self.durable.board.open_triggers().nth(3).is_none() => {
                    When::Every { interval_ms: dice.pick(&[MINUTE_MS, HOUR_MS]) }
                }
                3 => When::Overnight,
                _ => When::Now,
            },
        }
    }
}

pub fn block(ticket: String) -> Command {
    Command::Block {
        ticket: Some(ticket),
        kind: Some(BlockKind::Dependency),
        reason: "Wait for the release.".into(),
    }
}

pub fn answer(dice: &mut Dice, run: String) -> Command {
    match dice.one_in(4) {
        true => Command::Reject { run, reason: Some("Not like this.".into()) },
        false => Command::Approve { run, reason: None },
    }
}
