//! From the arguments of `post` and `add` to submissions, so that the rules never read a file.

use std::collections::BTreeSet;
use std::path::PathBuf;

use assize_projections::flow::AgentRequest;
use serde::Deserialize;

use crate::answer::{Code, Rejection};
use crate::config::{self, TICKET_LIMIT};
use crate::input::{Command, Start, Submission};
use crate::site::Site;

/// One `post` is one commit, which must stay a size that can be held in memory.
const POST_LIMIT: usize = 32 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PostArgs {
    file: Option<PathBuf>,
    #[serde(default)]
    files: Vec<PathBuf>,
    project: Option<String>,
    flow: Option<String>,
    /// Overrides what the files say.
    trigger: Option<Start>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AddArgs {
    title: String,
    body: Option<String>,
    after: Vec<String>,
    priority: Option<i32>,
    project: Option<String>,
    flow: Option<String>,
    target: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    manual: bool,
    hold: bool,
}

/// Reads the files, which are relative to the repository unless absolute. This blocks.
pub fn post(site: &Site, args: PostArgs) -> Result<Command, Rejection> {
    let (mut tickets, mut seen, mut bytes) = (Vec::new(), BTreeSet::new(), 0);
    for file in args.file.iter().chain(&args.files) {
        // However it is spelt, the same file must update the same ticket.
        let path = site.root.join(file);
        let path = path.canonicalize().unwrap_or(path);
        if !seen.insert(path.clone()) {
            continue;
        }
        let shown = path.strip_prefix(&site.root).unwrap_or(&path).to_string_lossy();
        let mut ticket = config::read_ticket(&path, &shown);
        ticket.project = args.project.clone().or(ticket.project);
        ticket.flow = args.flow.clone().or(ticket.flow);
        ticket.start = args.trigger.clone().unwrap_or(ticket.start);
        bytes += ticket.body.len();
        if bytes > POST_LIMIT {
            let message = format!(
                "these tickets are over the limit of {} MiB together; post fewer at once",
                POST_LIMIT >> 20
            );
            return Err(Code::InvalidArguments.because(message));
        }
        tickets.push(ticket);
    }
    Ok(Command::Post { tickets })
}

pub fn add(args: AddArgs) -> Result<Command, Rejection> {
    let body = args.body.unwrap_or_default();
    if (args.title.len() + body.len()) as u64 > TICKET_LIMIT {
        let message = format!(
            "the ticket is over the limit of {} MiB; keep long material in the repository",
            TICKET_LIMIT >> 20
        );
        return Err(Code::InvalidArguments.because(message));
    }
    let ticket = Submission {
        name: args.title,
        body,
        project: args.project,
        blocked_by: args.after,
        flow: args.flow,
        agent: AgentRequest { target: args.target, model: args.model, effort: args.effort },
        priority: args.priority.unwrap_or(0),
        start: match (args.hold, args.manual) {
            (true, _) => Start::Hold,
            (false, true) => Start::Manual,
            (false, false) => Start::Auto,
        },
        ..Submission::default()
    };
    Ok(Command::Add { ticket: Box::new(ticket) })
}
