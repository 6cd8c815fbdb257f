//! End-to-end tests: the real binary, daemon, supervisors and git, with shell scripts for agents.
//!
//! They are one test binary, because each binary is another link.

mod bad_input;
mod basics;
mod demo;
mod flows;
mod panels;
mod reading;
mod socket;
mod tickets;
#[allow(dead_code)]
mod world;
