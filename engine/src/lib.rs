//! The engine of Assize: its rules, its log, its effects, and the daemon that joins them.
//!
//! ARCHITECTURE.md has the map. To embed the engine, open a [`journal::Journal`] on a
//! [`log::Log`], submit inputs, and carry out what [`decide::wanted`] asks for.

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
