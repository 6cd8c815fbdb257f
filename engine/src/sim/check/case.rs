//! A trace laid out for the checkers: the log and the world's truth, on one timeline.

use std::collections::BTreeMap;

use assize_projections::config::Config;
use assize_projections::event::{Claim, Fact, RunEvent, SystemEvent};
use assize_projections::flow::Stage;
use assize_projections::ids::RunId;

use crate::input::Commit;
use crate::sim::trace::{Trace, Truth};

#[derive(Clone, Copy)]
pub enum Moment<'a> {
    /// The start of a commit. Its events follow.
    Commit(&'a Commit),
    /// A config came into force.
    Config(&'a Config),
    Run(&'a RunId, &'a RunEvent),
    /// Any other event.
    Other(&'a Fact),
    World(&'a Truth),
}

pub struct Case<'a> {
    pub trace: &'a Trace,
    moments: Vec<Moment<'a>>,
    claims: BTreeMap<&'a RunId, (&'a Claim, &'a [Stage])>,
}

impl<'a> Case<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let (mut moments, mut claims, mut configs) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        let mut truths = trace.truths.iter().peekable();
        let mut in_force: Option<&Config> = None;
        for commit in &trace.commits {
            while let Some((_, truth)) = truths.next_if(|(after, _)| *after < commit.seq) {
                moments.push(Moment::World(truth));
            }
            moments.push(Moment::Commit(commit));
            for event in &commit.events {
                let moment = match &event.fact {
                    Fact::System(SystemEvent::ConfigRecorded { hash, config }) => {
                        Moment::Config(configs.entry(hash).or_insert(&**config))
                    }
                    Fact::System(SystemEvent::ConfigRestored { hash }) => {
                        Moment::Config(configs[hash])
                    }
                    Fact::Run(run, event) => Moment::Run(run, event),
                    other => Moment::Other(other),
                };
                match moment {
                    Moment::Config(config) => in_force = Some(config),
                    Moment::Run(run, RunEvent::TicketClaimed(claim)) => {
                        let flow = in_force.and_then(|config| config.flows.get(&claim.flow));
                        claims.insert(run, (&**claim, flow.map_or(&[][..], |flow| &flow.stages)));
                    }
                    _ => {}
                }
                moments.push(moment);
            }
        }
        moments.extend(truths.map(|(_, truth)| Moment::World(truth)));
        Self { trace, moments, claims }
    }

    pub fn moments(&self) -> impl Iterator<Item = Moment<'a>> {
        self.moments.iter().copied()
    }

    pub fn run_events(&self) -> impl Iterator<Item = (&'a RunId, &'a RunEvent)> {
        self.moments().filter_map(|moment| match moment {
            Moment::Run(run, event) => Some((run, event)),
            _ => None,
        })
    }

    pub fn truths(&self) -> impl Iterator<Item = &'a Truth> {
        self.trace.truths.iter().map(|(_, truth)| truth)
    }

    /// The stages of a run's flow, as the config stood when it was claimed.
    pub fn stages(&self, run: &RunId) -> &'a [Stage] {
        self.claims.get(run).map_or(&[], |(_, stages)| stages)
    }

    /// A stage of a run's flow, and its index.
    pub fn stage(&self, run: &RunId, name: &str) -> Result<(u32, &'a Stage), String> {
        let found = (0..).zip(self.stages(run)).find(|(_, stage)| stage.name == name);
        found.ok_or_else(|| format!("{run} walked `{name}`, which its flow lacks"))
    }

    /// The stage that a run was told to begin with.
    pub fn first_stage(&self, run: &RunId) -> u32 {
        let resume = self.claims.get(run).and_then(|(claim, _)| claim.resume.as_ref());
        resume.map_or(0, |resume| resume.stage)
    }
}
