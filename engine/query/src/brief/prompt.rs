//! Rendering a brief as one prompt for an agent.

use assize_core::decide::goal::READ_ONLY_GUARD;
use assize_core::decide::goal::report::SHAPE;
use assize_core::text::clip;
use assize_projections::event::TicketKind;
use assize_projections::flow::Duty;

use super::{Brief, Failure, Planning, UnnamedCandidate, later, messages};

const TAKING_OVER: &str = "## Work in progress\n\nAn agent before you was cut short. Whatever it had \
    done is still here, so look before you start, and carry on from there.";

const STATUSES: &str = "Use `completed` only when all that the ticket asks for is done: a judge \
    checks it. Use `incomplete` to go on in another turn, and `blocked`, with `blockers`, if you \
    need a person. Leave out `verdict`.";

const REVIEW_STATUSES: &str = "Finding faults completes a review: use `completed`, and set \
    `verdict` to one word. BLOCK needs at least one entry in `findings`; say where each fault is \
    and how to see it. Use `incomplete` to go on in another turn, and `blocked`, with `blockers`, \
    only if you cannot review without a person.";

/// How long a prompt may be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Room {
    Unlimited,
    /// The prompt must fit in one command-line argument, which Linux limits to 128 KiB.
    OneArgument,
}

impl Room {
    /// If room is limited, cuts `text` to `kib` KiB and refers the agent to `assize brief`.
    pub(super) fn fit(self, text: &str, kib: usize) -> String {
        match self {
            Self::OneArgument if text.len() > kib << 10 => {
                format!("{}\n[cut short: `assize brief` has all of it]", clip(text, kib << 10))
            }
            _ => text.trim_end().to_owned(),
        }
    }
}

impl Brief {
    pub fn prompt(&self, room: Room) -> String {
        let ticket = &self.ticket;
        let mut parts = vec![self.role(), format!("# {}: {}", ticket.id, ticket.name)];
        parts.push(room.fit(&ticket.body, 24));
        parts.extend(
            self.instructions
                .iter()
                .map(|text| format!("## Instructions\n\n{}", room.fit(text, 8))),
        );
        parts.extend(self.context.sections().iter().map(|section| room.fit(section, 4)));
        let changes = match &self.planning {
            Some(planning) => planning.sections(&self.requested_changes),
            None => Vec::from_iter(super::revision::section(
                &self.requested_changes,
                self.duty == Duty::Builder,
            )),
        };
        parts.extend(changes.iter().map(|text| room.fit(text, 16)));
        parts.extend(self.candidates.iter().map(|it| it.section(room, self.candidates.len())));
        let message = self.fork.as_ref().and_then(|fork| fork.message.as_ref());
        parts.extend(
            message.map(|text| format!("## A message for this attempt\n\n{}", room.fit(text, 4))),
        );
        parts.extend(self.previous_failure.iter().flat_map(|failure| failure.sections(room)));
        parts.extend(
            self.goal
                .iter()
                .flat_map(|goal| goal.sections(ticket.kind))
                .map(|text| room.fit(&text, 6)),
        );
        // These are the workers who say whether the ticket has been met.
        if self.duty == Duty::Reviewer || self.goal.is_some() {
            parts.extend(later::section(&self.later_stages).map(|text| room.fit(&text, 2)));
        }
        let proofs = String::from_iter(
            self.proofs
                .iter()
                .map(|it| format!("\n- {}: {}, as {}", it.requirement, it.verdict, it.reason)),
        );
        parts.extend(
            (!proofs.is_empty())
                .then(|| format!("## What the tests show\n{}", room.fit(&proofs, 2))),
        );
        parts.extend(self.takes_over.then(|| TAKING_OVER.into()));
        parts.extend(messages::hand_work_section(&self.hand_work).map(|text| room.fit(&text, 2)));
        parts.extend(messages::sections(&self.messages).map(|text| room.fit(&text, 17)));
        // This goes last, so that the last JSON object in an echoed prompt is never an example
        // report from a ticket.
        parts.push(self.how_to_end());
        parts.retain(|part| !part.is_empty());
        // No argument can hold a NUL.
        parts.join("\n\n").replace('\0', " ") + "\n"
    }

    fn judges(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.under_judgement.is_some())
    }

    fn role(&self) -> String {
        let (id, branch, target) = (&self.ticket.id, &self.branch, &self.target_branch);
        let look = "Leave its files and its history as they are.";
        let diff = if branch.is_empty() {
            String::new()
        } else {
            format!("; `git diff {target}...HEAD` shows it")
        };
        let role = match self.duty {
            _ if self.planning.is_some() => Planning::role(id),
            _ if !self.candidates.is_empty() => UnnamedCandidate::role(id),
            Duty::Reviewer if self.judges() => format!(
                "You are the judge of ticket {id}. Decide whether its objective, the ticket below, \
                 has been met in full by the work in the current directory{diff}. {look}"
            ),
            Duty::Reviewer if let Some(goal) = &self.goal => {
                let subject =
                    goal.git_ref.as_ref().map_or(format!("{target} checked out"), |name| {
                        format!(
                            "{name} checked out, and `git diff {target}...HEAD` shows what it adds"
                        )
                    });
                format!(
                    "You are carrying out the review that ticket {id} asks for. The current \
                     directory has {subject}. Read and run what you need, but \
                     {READ_ONLY_GUARD}: an edit or a commit voids your report."
                )
            }
            Duty::Reviewer => format!(
                "You are reviewing the work done for ticket {id}, which is in the current \
                 directory{diff}. {look}"
            ),
            _ if branch.is_empty() => {
                format!("You are working unattended on ticket {id}. Stay in the current directory.")
            }
            _ => format!(
                "You are working unattended on ticket {id}, in a git worktree on the branch \
                 {branch}. Stay in this worktree, and commit your work here before you finish: \
                 only what is committed is checked. Do not push, and leave merging to Assize."
            ),
        };
        let help = " To ask a person something, run `assize ask \"question\"`: it waits for the answer, so \
                    allow it time, and run it again if it is cut off. If you cannot go on at all, run `assize block --reason \"what you \
                    need\"`; for work that does not belong here, `assize add \"title\"`.";
        let help = if self.duty == Duty::Builder { help } else { "" };
        let split = self.may_split.then(|| {
            format!(" If the ticket is too large for one run, add its parts with `--parent {id}`.")
        });
        format!(
            "{role} `assize brief` repeats your assignment at any time.{help}{}",
            split.unwrap_or_default()
        )
    }

    fn how_to_end(&self) -> String {
        if let Some(planning) = &self.planning {
            planning.how_to_end()
        } else if !self.candidates.is_empty() {
            UnnamedCandidate::how_to_end(&self.candidates)
        } else if self.goal.is_some() && !self.judges() {
            let reviews = self.ticket.kind == TicketKind::Review;
            let statuses = if reviews { REVIEW_STATUSES } else { STATUSES };
            format!(
                "## How to finish\n\nEnd your turn by piping a JSON report to `assize report -`. \
                 {statuses}\n\n    {SHAPE}"
            )
        } else if self.duty == Duty::Reviewer || self.stage.result_check == "reported" {
            let again = if self.takes_over { " An earlier verdict no longer counts." } else { "" };
            format!(
                "## How to finish\n\nEnd by running exactly one of these. Only that command counts; \
                 without it you have approved nothing.{again}\n\n    assize verdict pass --reason \
                 \"why\"\n    assize verdict fail --reason \"what must change\""
            )
        } else {
            String::new()
        }
    }
}

impl Failure {
    fn sections(&self, room: Room) -> Vec<String> {
        let mut parts = vec!["--- previous attempt failed ---".into()];
        parts.push(format!("Stage `{}` failed: {}", self.stage, room.fit(&self.reason, 4)));
        parts.extend(self.objections.iter().map(|why| format!("A reviewer: {}", room.fit(why, 2))));
        parts.extend(self.failed_lines.iter().map(|text| {
            format!("These lines of its output tell of the failure:\n{}", room.fit(text, 8))
        }));
        parts.extend(self.output_file.iter().map(|path| format!("All of its output is in {path}")));
        parts.extend(
            self.output.iter().map(|text| format!("Its output ended:\n{}", room.fit(text, 8))),
        );
        parts.push(match &self.conflicts_with {
            Some(commit) => format!(
                "Run `git merge {commit}`, resolve the conflicts so that both sides keep their \
                 intent, and commit the merge."
            ),
            None if self.message_refused => {
                "The work is fine. Add a commit whose message the hook \
                accepts, with `git commit --allow-empty`. That message then stands for all of the \
                work, so describe the whole change."
                    .into()
            }
            None => {
                "Your earlier commits are on the branch. Repair the work in a new commit.".into()
            }
        });
        parts.extend(self.leftovers.as_ref().map(|(commit, back)| match back {
            true => {
                "What you had left uncommitted was not checked. It is in the worktree again.".into()
            }
            false => {
                format!("What you had left uncommitted no longer applies; see `git show {commit}`.")
            }
        }));
        parts.push("--- end of previous attempt ---".into());
        parts
    }
}
