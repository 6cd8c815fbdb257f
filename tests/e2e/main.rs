//! End-to-end tests: the real binary, daemon, supervisors and git, with shell scripts for agents.
//!
//! They are one test binary, because each binary is another link.

mod bad_input;
mod basics;
mod board;
mod breaker;
mod checkout;
mod conformance;
mod crashes;
mod demo;
mod drivers;
mod durability;
mod exports;
mod flows;
mod folds;
mod gates;
mod goals;
mod kv;
mod landing;
mod loopback;
mod manual;
mod mcp;
mod odd_flows;
mod openhands;
mod outside;
mod panels;
mod past;
mod processes;
mod queue;
mod races;
mod reading;
mod scheduling;
mod services;
mod setup;
mod sim;
mod socket;
mod sources;
mod tickets;
mod workers;
mod workspaces;
mod worktrees;
mod world;
