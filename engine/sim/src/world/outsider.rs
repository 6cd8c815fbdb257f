//! Workers that the daemon did not start, and that it can only fence.

use serde_json::{Value, json};

use super::World;
use super::client::command;
use crate::Fault;
use crate::dice::{HOUR_MS, SECOND_MS};
use crate::trace::REVIEW_SUMMARIES;

impl World {
    /// Schedules all that the winner of a claim goes on to send. It never reads the answers.
    pub(super) fn work_outside(&mut self, claimed: &Value) {
        let (Some(run), Some(until_ms)) =
            (claimed["run"]["id"].as_str(), claimed["lease_expires_at_ms"].as_u64())
        else {
            return;
        };
        let (lease_ms, mut delay_ms) = (until_ms.saturating_sub(self.now_ms), 0);
        for _ in 0..self.dice.below(3) {
            delay_ms += self.pause_under(lease_ms);
            self.send_after(delay_ms, command("heartbeat", json!({ "run": run })));
        }
        delay_ms += self.pause_under(lease_ms);
        if delay_ms > lease_ms && self.dice.one_in(2) {
            // A successor may hold the ticket by the time that this worker sends again.
            let ticket = claimed["ticket"]["id"].as_str();
            self.send_after(
                lease_ms + SECOND_MS,
                command("claim", json!({ "ticket": ticket, "as": "successor" })),
            );
        }
        let last_word = match self.dice.one_in(5) {
            true => command(
                "block",
                json!({ "ticket": run, "kind": "capability", "reason": "I have no access to staging." }),
            ),
            false => command(
                "complete",
                json!({ "run": run, "summary": self.dice.pick(REVIEW_SUMMARIES).0 }),
            ),
        };
        self.send_after(delay_ms, last_word);
    }

    fn pause_under(&mut self, lease_ms: u64) -> u64 {
        if !self.faults.strikes(Fault::LapsedLease) {
            return self.dice.up_to_ms(lease_ms / 2);
        }
        let most_ms = self.dice.pick(&[2 * SECOND_MS, HOUR_MS]);
        lease_ms.saturating_sub(SECOND_MS) + self.dice.up_to_ms(most_ms)
    }
}
