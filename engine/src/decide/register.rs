//! `post` and `add`: checking tickets against the board, and registering all of them or none.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::Json;
use assize_projections::board::{Board, TicketState};
use assize_projections::config::{AgentError, Config, DEFAULT_FLOW, DEFAULT_PROJECT, Problem};
use assize_projections::event::{TicketEvent, TicketSpec, Trigger};
use assize_projections::flow::{Action, AgentRequest, Flow};
use assize_projections::ids::TicketId;
use serde_json::{Value, json};

use super::Draft;
use super::board::{queue, trigger_json};
use crate::answer::{Answer, Code, Rejection};
use crate::input::{Start, Submission};
use crate::text::{clip, list, suggest};

const NAME_LIMIT: usize = 1024;

pub(super) fn submit(draft: &mut Draft, submissions: &[Submission]) -> Answer {
    if submissions.is_empty() {
        return Err(Code::InvalidArguments.because("name at least one ticket file"));
    }
    let config = draft.config()?;
    let mut batch = Batch::new(&draft.state.board, &config, submissions)?;
    let specs: Vec<TicketSpec> = (0..submissions.len()).map(|n| batch.spec(n)).collect();
    let order = batch.parents_first(&specs);
    let Batch { ids, mut problems, .. } = batch;
    // Another flow's fault need not stop the board, but this ticket must not run an outdated one.
    let in_their_flows = draft.state.settings.problems.iter().filter(|problem| {
        let stem = problem.file.rsplit_once("/flows/").and_then(|(_, name)| name.rsplit_once('.'));
        stem.is_some_and(|(flow, _)| specs.iter().any(|spec| spec.flow == flow))
    });
    problems.extend(in_their_flows.cloned());
    if !problems.is_empty() {
        problems.sort();
        return Err(Rejection::of_problems(&problems, "nothing was registered"));
    }

    let mut results = vec![Value::Null; submissions.len()];
    for n in order {
        results[n] = enter(draft, &ids[n], &specs[n], &submissions[n]);
    }
    let warnings = submissions.iter().flat_map(|submission| &submission.warnings);
    let warnings = warnings.chain(draft.state.settings.problems.iter());
    let mut answer = results[0].clone();
    answer["warnings"] = warnings.map(ToString::to_string).collect();
    answer["tickets"] = results.into();
    Ok(answer)
}

fn enter(draft: &mut Draft, id: &TicketId, spec: &TicketSpec, submission: &Submission) -> Value {
    let created = draft.state.board.get(id).is_none();
    let (stored, body) = (Json::new(spec.clone()), submission.body.clone());
    let event = match created {
        true => TicketEvent::TicketRegistered { spec: stored, body },
        false => TicketEvent::TicketUpdated { spec: stored, body },
    };
    let cause = Some(draft.emit_ticket(None, id, event));

    let current = |draft: &Draft| draft.state.board.get(id).map(|t| (t.state(), t.trigger.clone()));
    if let Some((TicketState::Ready | TicketState::Blocked, trigger)) = current(draft) {
        match submission.start {
            Start::Hold => _ = draft.emit_ticket(cause, id, TicketEvent::TicketHeld {}),
            Start::Auto if trigger.is_none() => _ = queue(draft, cause, id, Trigger::default()),
            Start::Auto | Start::Manual => {}
        }
    }
    let Some((state, trigger)) = current(draft) else { return Value::Null };
    let asked = submission.start == Start::Auto;
    json!({
        "ticket": {
            "id": id, "name": spec.name, "project": spec.project, "state": state, "file": spec.file,
            "blocked_by": spec.blocked_by, "flow": spec.flow, "priority": spec.priority,
            "target": spec.agent.target, "model": spec.agent.model, "effort": spec.agent.effort,
        },
        "created": created,
        "file_rewritten": false,
        "trigger": trigger.filter(|_| asked).map(|queued| trigger_json(&queued.trigger, Some(id))),
        "trigger_suppressed": (asked && state.settled())
            .then(|| json!({ "reason": "terminal_ticket", "state": state })),
    })
}

/// Submissions under check. They may depend on each other in any order.
struct Batch<'a> {
    board: &'a Board,
    config: &'a Config,
    submissions: &'a [Submission],
    ids: Vec<TicketId>,
    place: BTreeMap<TicketId, usize>,
    problems: Vec<Problem>,
}

impl<'a> Batch<'a> {
    fn new(
        board: &'a Board,
        config: &'a Config,
        submissions: &'a [Submission],
    ) -> Result<Self, Rejection> {
        let prefix = &config.ticket_prefix;
        let stated = submissions.iter().filter_map(|submission| submission.id.as_ref()?.numbered());
        let stated = stated.filter(|(own, _)| own == prefix).map(|(_, number)| number);
        let mut number = stated.fold(board.highest_number(prefix), u64::max);
        let (ids, place, problems) = Default::default();
        let mut batch = Self { board, config, submissions, ids, place, problems };
        for (n, submission) in submissions.iter().enumerate() {
            let registered = match &submission.id {
                Some(id) => board.find(id.as_str()),
                None => submission.file.as_deref().and_then(|file| board.by_file(file)),
            };
            let id = match registered.map(|ticket| &ticket.id).or(submission.id.as_ref()) {
                Some(id) => id.clone(),
                None => {
                    number = number.checked_add(1).ok_or_else(|| no_number_left(prefix))?;
                    format!("{prefix}-{number}").parse().map_err(|_| no_number_left(prefix))?
                }
            };
            if let Some(other) = batch.place.insert(id.clone(), n) {
                let file = submissions[other].file.as_deref().unwrap_or_default();
                batch.fault(n, "id", format!("{file} is {id} too"), "give each file its own `id`");
            }
            batch.ids.push(id);
            batch.problems.extend(submission.problems.iter().cloned());
        }
        Ok(batch)
    }

    fn fault(&mut self, n: usize, key: &str, message: String, hint: impl Into<String>) {
        let submission = &self.submissions[n];
        self.problems.push(Problem {
            file: submission.file.clone().unwrap_or_default(),
            line: submission.lines.get(key).copied().unwrap_or(1),
            message,
            hint: hint.into(),
        });
    }

    fn spec(&mut self, n: usize) -> TicketSpec {
        let (submission, config) = (&self.submissions[n], self.config);
        let name = submission.name.trim();
        if name.is_empty() && submission.problems.is_empty() {
            self.fault(n, "name", "the ticket has no name".into(), "say in a line what it is for");
        } else if name.len() > NAME_LIMIT {
            let message = format!("the name is longer than the limit of {NAME_LIMIT} bytes");
            self.fault(n, "name", message, "move the detail to the body");
        }
        let project = submission.project.as_deref().unwrap_or(DEFAULT_PROJECT);
        if !config.projects.contains_key(project) {
            let hint = suggest(project, config.projects.keys().map(String::as_str));
            self.fault(n, "project", format!("there is no project `{}`", clip(project, 80)), hint);
        }
        let flow = submission.flow.as_deref().unwrap_or(DEFAULT_FLOW);
        if !config.flows.contains_key(flow) {
            let hint = suggest(flow, config.flows.keys().map(String::as_str));
            self.fault(n, "flow", format!("there is no flow `{}`", clip(flow, 80)), hint);
        }
        TicketSpec {
            name: name.into(),
            project: project.into(),
            file: submission.file.clone(),
            blocked_by: self.parents(n),
            flow: flow.into(),
            agent: self.agent(n, config.flows.get(flow)),
            priority: submission.priority,
        }
    }

    /// Resolves the defaults now, so that a later config cannot change a ticket already posted.
    fn agent(&mut self, n: usize, flow: Option<&Flow>) -> AgentRequest {
        let (asked, config) = (&self.submissions[n].agent, self.config);
        let resolved = match config.agent(asked) {
            Ok(agent) => AgentRequest {
                target: Some(agent.target),
                model: agent.model,
                effort: agent.effort,
            },
            Err(_) => asked.clone(),
        };
        let stages = flow.into_iter().flat_map(|flow| &flow.stages);
        let mut errors = stages.filter_map(|stage| match &stage.action {
            Action::Agent { agent, .. } => config.stage_agent(agent, &resolved).err(),
            _ => None,
        });
        let unknown =
            config.agent(asked).err().filter(|e| matches!(e, AgentError::UnknownTarget(_)));
        if let Some(error) = unknown.or_else(|| errors.next()) {
            let hint = match &error {
                AgentError::UnknownTarget(name) => {
                    suggest(name, config.targets.keys().map(String::as_str))
                }
                AgentError::Unfilled { key, .. } => {
                    format!("set `{key}` on the ticket or the target")
                }
                _ => "`assize template config` shows how to add one".into(),
            };
            self.fault(n, "target", clip(&error.to_string(), 200).into(), hint);
        }
        resolved
    }

    fn parents(&mut self, n: usize) -> Vec<TicketId> {
        let (mut parents, mut seen) = (Vec::new(), BTreeSet::new());
        for text in &self.submissions[n].blocked_by {
            let in_batch = |text: &str| text.parse().ok().filter(|id| self.place.contains_key(id));
            let found = self.board.find(text).map(|ticket| ticket.id.clone());
            match found.or_else(|| in_batch(text)).or_else(|| in_batch(&text.to_ascii_uppercase()))
            {
                Some(id) => parents.extend(seen.insert(id.clone()).then_some(id)),
                None => {
                    let message = format!("there is no ticket `{}` to wait for", clip(text, 80));
                    self.fault(
                        n,
                        "blocked_by",
                        message,
                        "register it first, or post both together",
                    );
                }
            }
        }
        parents
    }

    /// The submissions in an order that puts each after those it depends on. Reports cycles.
    fn parents_first(&mut self, specs: &[TicketSpec]) -> Vec<usize> {
        // Only an update can close a cycle through tickets that are already on the board.
        let board = self.ids.iter().any(|id| self.board.get(id).is_some()).then_some(self.board);
        let (ids, place) = (self.ids.clone(), self.place.clone());
        let parents = |id: &TicketId| match place.get(id) {
            Some(&n) => specs[n].blocked_by.as_slice(),
            None => board.and_then(|board| board.get(id)).map_or(&[][..], |t| &t.spec.blocked_by),
        };
        let (mut order, mut entered, mut left) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (n, root) in ids.iter().enumerate() {
            let mut path =
                Vec::from_iter(entered.insert(root).then(|| (root, parents(root).iter())));
            while let Some((id, rest)) = path.last_mut() {
                let (id, parent) = (*id, rest.next());
                match parent {
                    Some(parent) if entered.insert(parent) => {
                        path.push((parent, parents(parent).iter()));
                    }
                    Some(parent) if !left.contains(parent) => {
                        let ring = path.iter().map(|(id, _)| *id).skip_while(|id| *id != parent);
                        let message = format!("these form a cycle: {}", list(ring, 12));
                        let at = place.get(id).copied().unwrap_or(n);
                        self.fault(
                            at,
                            "blocked_by",
                            message,
                            "none could ever start; drop one link",
                        );
                    }
                    Some(_) => {}
                    None => {
                        left.insert(id);
                        order.extend(place.get(id));
                        path.pop();
                    }
                }
            }
        }
        order
    }
}

fn no_number_left(prefix: &str) -> Rejection {
    Code::Conflict.because(format!("no `{prefix}` id is left; change `ids.ticket_prefix`"))
}
