//! End-to-end tests: the real binary, daemon, supervisors and git, with shell scripts for agents.
//!
//! They are one test binary, because each binary is another link.

mod bad_input;
mod basics;
mod checkout;
mod crashes;
mod demo;
mod durability;
mod flows;
mod goals;
mod landing;
mod panels;
mod processes;
mod reading;
mod socket;
mod tickets;
mod worktrees;
mod world;
