//! The person at the terminal, who mostly means well and sometimes types nonsense.

use assize_projections::Json;
use assize_projections::board::TicketState;
use assize_projections::config::{Config, DEFAULT_PROJECT, Problem};
use assize_projections::ids::RunId;

use super::{Happening, World};
use crate::input::{Caller, Command, Observation, Start, Stimulus, Submission, When};
use crate::sim::dice::Dice;
use crate::sim::scenario::{Deed, Step};
use crate::sim::{Fault, generate};

/// Few enough that a `post` often updates a ticket instead of making one.
const TICKET_FILES: u32 = 8;

/// Nobody thinks of the older ones.
const TICKETS_IN_MIND: usize = 40;

pub struct ConfigFiles {
    /// Every version that was ever good. The last is the newest.
    versions: Vec<Json<Config>>,
    /// The file that has been broken since.
    broken: Option<String>,
}

impl ConfigFiles {
    pub fn new(config: Config) -> Self {
        Self { versions: vec![Json::new(config)], broken: None }
    }

    fn newest(&self) -> &Json<Config> {
        &self.versions[self.versions.len() - 1]
    }
}

impl World {
    pub(super) fn operate(&mut self, step: Step) {
        use TicketState::{Blocked, Claimed, Failed, Held, NeedsReview, Ready};
        let dice = &mut Dice::new(step.seed);
        let command = match step.deed {
            Deed::MergeByHand => return self.merge_by_hand(dice),
            Deed::EditConfig => return self.edit_config(dice),
            Deed::BreakConfig => return self.break_config(dice),
            Deed::Add => Command::Add { ticket: Box::new(self.submission(dice)) },
            Deed::Post => self.post(dice),
            Deed::Run => self.run(dice),
            Deed::Retry => {
                let ticket = self.ticket(dice, &[Failed, NeedsReview, Blocked]);
                Command::Retry {
                    from: self.stage_of(dice, &ticket).filter(|_| dice.one_in(2)),
                    ticket,
                }
            }
            Deed::Hold => Command::Hold { ticket: self.ticket(dice, &[Ready, Blocked]) },
            Deed::Ready => Command::Ready { ticket: self.ticket(dice, &[Held]) },
            Deed::Cancel => Command::Cancel { run: self.ticket(dice, &[Claimed]) },
            Deed::Pause => Command::Pause {},
            Deed::Resume => Command::Resume {},
            Deed::Stop => Command::Stop { force: dice.one_in(2) },
            Deed::Impersonate => self.vote(),
        };
        if !matches!(step.deed, Deed::Add | Deed::Post) {
            self.faults.count(Fault::OperatorInterference);
        }
        let stimulus = match dice.one_in(2) {
            true => self.request(Caller::Operator, command),
            false => Stimulus::command(Caller::Operator, command),
        };
        self.receive(stimulus);
    }

    pub(super) fn cancel_within(&mut self, most_ms: u64, run: &RunId) {
        let command = match self.dice.one_in(4) {
            true => Command::Stop { force: true },
            false => Command::Cancel { run: run.to_string() },
        };
        self.within(most_ms, Happening::Arrives(Stimulus::command(Caller::Operator, command)));
    }

    pub(super) fn calm_down(&mut self) {
        self.faults.stop();
        self.files.broken = None;
        self.read_config();
        let resume = self.request(Caller::Operator, Command::Resume {});
        self.receive(resume);
    }

    pub(super) fn read_config(&mut self) {
        self.receive(Stimulus::Observation(match self.files.broken.clone() {
            None => Observation::ConfigRead(self.files.newest().clone()),
            Some(file) => {
                let (message, hint) = ("unknown key".into(), "remove it".into());
                Observation::ConfigBroken(Json::new(vec![Problem { file, line: 1, message, hint }]))
            }
        }));
    }

    fn edit_config(&mut self, dice: &mut Dice) {
        self.faults.count(Fault::ConfigEdit);
        let version = match dice.one_in(4) {
            true => dice.pick(&self.files.versions),
            false => Json::new(generate::edit(dice, self.files.newest())),
        };
        self.files.versions.push(version);
        self.files.broken = None;
        self.read_config();
    }

    fn break_config(&mut self, dice: &mut Dice) {
        self.faults.count(Fault::BrokenConfig);
        let file = dice.pick(&["config.yaml", "flows/second.yaml"]);
        self.files.broken = Some(format!(".agents/assize/{file}"));
        self.read_config();
    }

    fn post(&self, dice: &mut Dice) -> Command {
        let tickets = (0..dice.within(1..=3)).map(|_| Submission {
            file: Some(format!("tickets/{}.md", dice.below(TICKET_FILES))),
            ..self.submission(dice)
        });
        Command::Post { tickets: tickets.collect() }
    }

    fn run(&self, dice: &mut Dice) -> Command {
        let named = dice.one_in(2);
        let states = [TicketState::Ready, TicketState::Claimed];
        Command::Run {
            ticket: named.then(|| self.ticket(dice, &states)),
            project: dice.one_in(8).then(|| DEFAULT_PROJECT.into()),
            only: Vec::from_iter(dice.one_in(8).then(|| self.ticket(dice, &states))),
            trigger: When::Now,
        }
    }

    fn submission(&self, dice: &mut Dice) -> Submission {
        let parents = dice.pick(&[0, 0, 0, 0, 1, 2]);
        let mut submission = Submission {
            name: generate::title(dice),
            body: "You will know how.".into(),
            blocked_by: (0..parents).map(|_| self.ticket(dice, &TicketState::ALL)).collect(),
            flow: Some(dice.pick(&generate::FLOWS).into()),
            priority: dice.pick(&[0, 0, 1, -1]),
            start: match dice.below(10) {
                0 => Start::Hold,
                1 => Start::Manual,
                _ => Start::Auto,
            },
            ..Submission::default()
        };
        submission.agent.target = dice.one_in(4).then(|| dice.pick(&generate::TARGETS).into());
        submission
    }

    fn stage_of(&self, dice: &mut Dice, ticket: &str) -> Option<String> {
        let flow = self.files.newest().flows.get(&self.durable.board.find(ticket)?.spec.flow)?;
        dice.pick_any(flow.stages.iter()).map(|stage| stage.name.clone())
    }

    /// Usually a ticket in one of `states`; otherwise any, which need not even exist.
    fn ticket(&self, dice: &mut Dice, states: &[TicketState]) -> String {
        let board = &self.durable.board;
        let fitting = board
            .newest_first()
            .take(TICKETS_IN_MIND)
            .filter(|ticket| states.contains(&ticket.state()));
        match dice.pick_any(fitting).filter(|_| !dice.one_in(8)) {
            Some(ticket) => ticket.id.to_string(),
            None => format!("TICK-{}", dice.within(1..=board.total() as u32 + 1)),
        }
    }
}
