//! The caller's side of a command: sending it, and sending it again until it is answered.

use assize_projections::Json;

use super::{Chore, Happening, World};
use crate::answer::Answer;
use crate::input::{Caller, Command, Stimulus};
use crate::sim::Fault;
use crate::sim::dice::MINUTE_MS;
use crate::sim::trace::Truth;

impl World {
    /// A request with a key of its own, which makes it safe to repeat.
    pub(super) fn request(&mut self, caller: Caller, command: Command) -> Stimulus {
        self.keys_issued += 1;
        let idempotency_key = Some(self.keys_issued.to_string());
        Stimulus::Command { caller, command: Json::new(command), idempotency_key }
    }

    pub(super) fn go_unanswered(&mut self, stimulus: Stimulus) {
        if let Stimulus::Command { idempotency_key: Some(_), .. } = stimulus {
            self.within(2 * MINUTE_MS, Happening::Arrives(stimulus));
        }
    }

    pub(super) fn deliver(&mut self, stimulus: Stimulus, answer: &Answer) {
        if self.faults.strikes(Fault::LostReceipt) {
            return self.go_unanswered(stimulus);
        }
        let Stimulus::Command { caller, command, idempotency_key } = stimulus else { return };
        match (caller, idempotency_key) {
            (Caller::Worker(id), Some(key)) => {
                self.witness(Truth::Answered { key, accepted: answer.is_ok() });
                self.carry_on(id);
            }
            _ if matches!(*command, Command::Stop { .. }) && self.durable.runs.is_empty() => {
                self.after(0, Happening::Chore(Chore::Exit));
            }
            _ => {}
        }
    }
}
