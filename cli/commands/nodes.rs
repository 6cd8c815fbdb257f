//! `nodes`.

use serde_json::json;

use crate::args::Nodes;
use crate::render::nodes;
use crate::session::{Outcome, Session};

pub fn nodes(session: &mut Session, action: Option<Nodes>) -> Outcome {
    match action {
        None => session.ask("nodes", json!({}), nodes::nodes),
        Some(Nodes::Drain { node }) => {
            session.ask("nodes_drain", json!({ "node": node }), nodes::drained)
        }
        Some(Nodes::Resume { node }) => {
            session.ask("nodes_resume", json!({ "node": node }), nodes::drained)
        }
    }
}
