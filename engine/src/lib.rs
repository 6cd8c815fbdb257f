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
//! # Example
//!
//! This is `examples/embed.rs`.
//!
//! ```
#![doc = include_str!("../examples/embed.rs")]
//! ```

pub mod answer;
pub mod brief;
pub mod clock;
pub mod config;
pub mod daemon;
pub mod decide;
pub mod doctor;
mod effects;
pub mod input;
pub mod journal;
pub mod log;
pub mod replay;
pub mod sim;
pub mod site;
pub mod text;
pub mod view;
