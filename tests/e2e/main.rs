//! End-to-end tests: the real binary, daemon, supervisors and git, with shell scripts for agents.
//!
//! They are one test binary, because each binary is another link.

mod basics;
#[allow(dead_code)]
mod world;
