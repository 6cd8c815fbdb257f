//! The keys with which a stage, a panel seat or a judge chooses its agent.

use assize_projections::config::{AUTO, AgentError, Config};
use assize_projections::flow::AgentRequest;

use super::field::{Field, Table};

/// The targets that a request is checked against.
#[derive(Clone, Copy)]
pub(super) struct Targets<'a> {
    pub config: &'a Config,
    /// False if `config.yaml` has a fault, so that what seems missing may only be misspelt.
    pub complete: bool,
}

impl Targets<'_> {
    /// Reads a reviewer's agent. A reviewer inherits nothing from the ticket, so its own keys and
    /// its target must supply every value.
    pub fn reviewer(&self, field: Field) -> Option<AgentRequest> {
        let table = field.table(&["target", "model", "effort"])?;
        let request = self.request(&table)?;
        let (message, hint) = match self.config.candidates(&request) {
            Ok(_) => return Some(request),
            Err(_) if !self.complete => return None,
            Err(AgentError::Unfilled { key, .. }) if table.has_misspelt(key) => return None,
            Err(error @ AgentError::Unfilled { key, .. }) => {
                (error.to_string(), format!("set `{key}` on the reviewer or on its target"))
            }
            Err(error) => {
                (error.to_string(), "`assize template config` shows how to add one".into())
            }
        };
        field.fault(message, hint);
        None
    }

    pub fn request(&self, table: &Table) -> Option<AgentRequest> {
        let (model, effort) = (table.read("model", Field::text), table.read("effort", Field::text));
        let target = match table.get("target") {
            Some(field) => Some(self.target(field)?),
            None if table.has_misspelt("target") => return None,
            None => None,
        };
        Some(AgentRequest::new(target, model, effort))
    }

    pub fn target(&self, field: Field) -> Option<String> {
        let (name, targets) = (field.text()?, &self.config.targets);
        if name == AUTO || targets.contains_key(&name) || (targets.is_empty() && !self.complete) {
            return Some(name);
        }
        field.refuse_name("agent target", targets.keys().map(String::as_str))
    }
}
