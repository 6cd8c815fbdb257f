//! Slack, and the people who ask things there.

use std::collections::BTreeSet;

use assize_core::decide::services::thread::{self, Admission};
use assize_core::input::{Message, News};
use assize_projections::event::{MessageId, Receipt, Thread};

use super::World;
use crate::dice::Dice;
use crate::generate;
use crate::services::{ALLOWED_USER, CHANNEL};
use crate::trace::Truth;

/// A poll reads no further back, so that a long history does not slow it.
const RECENT: usize = 10;

#[derive(Default)]
pub struct Slack {
    requests: Vec<Message>,
    /// The ids of our own messages.
    replies: BTreeSet<String>,
}

impl World {
    pub(super) fn write_in_slack(&mut self, dice: &mut Dice) {
        let latest = MessageId::at(self.now_ms + self.slack.requests.len() as u64);
        let earlier = self.slack.requests.last().filter(|_| !dice.one_in(3));
        let root = earlier.map_or(latest.clone(), |message| message.thread.root.clone());
        self.slack.requests.push(Message::new(
            Thread::new(CHANNEL.into(), root, latest),
            if dice.one_in(5) { "U2" } else { ALLOWED_USER }.into(),
            generate::title(dice),
            Vec::new(),
        ));
        self.poll_soon();
    }

    pub(super) fn poll_slack(&mut self) {
        if !self.durable.errands.cursors.contains_key(CHANNEL) {
            return;
        }
        let recent = self.slack.requests.iter().rev().take(RECENT).rev();
        for mut message in Vec::from_iter(recent.cloned()) {
            match thread::admission(&self.durable, &message.thread, &message.user) {
                Admission::Admit => {}
                Admission::Handled => continue,
                // The real poll reports nothing. This one leaves the refusal to the rules.
                Admission::NotAllowed => message.text.clear(),
            }
            let through = message.thread.latest.clone();
            self.tell(News::MessageSeen(message));
            self.tell(News::ChannelRead { channel: CHANNEL.into(), through });
        }
    }

    pub(super) fn reply_in_slack(&mut self, id: &str) -> Receipt {
        if self.slack.replies.insert(id.into()) {
            self.witness(Truth::Posted { name: id.into(), approves: false });
        }
        Receipt::Done
    }
}
