//! The `landing` key.

use assize_projections::config::{LandingConfig, LandingMethod};

use super::cluster::remote;
use super::field::Field;

const METHODS: [(&str, LandingMethod); 3] = [
    ("merge", LandingMethod::Merge),
    ("squash", LandingMethod::Squash),
    ("rebase", LandingMethod::Rebase),
];

/// `shared` is the remote of the cluster, if there is one.
pub(super) fn read(field: Field, shared: Option<String>) -> Option<LandingConfig> {
    let (table, mut landing) = (field.table(&["method", "remote"])?, LandingConfig::default());
    table.set("method", &mut landing.method, |field| {
        let name = field.text()?;
        let known = METHODS.iter().find(|(known, _)| *known == name).map(|(_, method)| *method);
        known.or_else(|| field.refuse_name("landing method", METHODS.map(|(name, _)| name)))
    });
    table.set("remote", &mut landing.remote, |field| {
        let name = remote(field)?;
        if let Some(shared) = shared.filter(|shared| *shared != name) {
            let message = format!("a cluster lands on its own remote, `{shared}`");
            field.fault(message, "remove `landing.remote`, or change `cluster.remote`");
        }
        Some(name)
    });
    Some(landing)
}
