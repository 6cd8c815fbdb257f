//! The engine of Assize: its rules, its log, its effects, and the daemon that joins them.
//!
//! | To | Use |
//! |---|---|
//! | talk to a repository's daemon | [`daemon::client::Client`], on a [`site::Site`] |
//! | read a log or an export, without a daemon | [`view::Archive`] |
//! | check config and ticket files | [`config::load`], [`config::read_ticket`] |
//! | host the rules yourself | a [`journal::Journal`] on a [`log::Log`] |
//!
//! A host submits each [`input::Input`] to the journal, carries out what [`decide::wanted`] asks
//! for, reports back with an [`input::Observation`], and wakes at [`decide::next_deadline`]. The
//! events, and the state that they fold to, are in [`assize_projections`].
//!
//! Items that are hidden from these pages serve the `assize` command, and may change in any release.
//!
//! # Example
//!
//! This is `examples/embed.rs`.
//!
//! ```
#![doc = include_str!("../examples/embed.rs")]
//! ```

pub mod answer;
#[doc(hidden)]
pub mod brief;
mod clock;
pub mod config;
#[doc(hidden)]
pub mod daemon;
pub mod decide;
#[doc(hidden)]
pub mod doctor;
mod effects;
#[cfg(test)]
mod format;
pub mod input;
pub mod journal;
pub mod log;
pub mod replay;
pub mod sim;
#[doc(hidden)]
pub mod site;
#[doc(hidden)]
pub mod text;
pub mod view;
