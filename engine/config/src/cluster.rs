//! The `log` and `cluster` keys.

use assize_core::text::parse_duration;
use assize_projections::config::Cluster;

use super::field::Field;
use super::settings::variable;

pub(super) const LOG_KEYS: &[&str] = &["postgres_url_env"];
pub(super) const CLUSTER_KEYS: &[&str] = &["remote", "lease"];
const LEASES_MS: std::ops::RangeInclusive<u64> = 1000..=24 * 60 * 60 * 1000;

/// Reads the `log` key, and returns the name of the variable that holds the database's address.
pub(super) fn log(field: Field) -> Option<String> {
    let hint = "write `log: { postgres_url_env: ASSIZE_POSTGRES_URL }`";
    variable(field.table(LOG_KEYS)?.require("postgres_url_env", hint)?)
}

pub(super) fn cluster(field: Field, has_log: bool) -> Option<Cluster> {
    if !has_log {
        let hint = "add `log: { postgres_url_env: ASSIZE_POSTGRES_URL }`";
        field.fault("a cluster needs its log in PostgreSQL", hint);
    }
    let (table, mut cluster) = (field.table(CLUSTER_KEYS)?, Cluster::default());
    table.set("remote", &mut cluster.remote, remote);
    table.set("lease", &mut cluster.lease_ms, |field| {
        let parse = |text| parse_duration(text).filter(|ms| LEASES_MS.contains(ms));
        field.parsed("a duration from 1s to 24h", "write it like `30s`", parse)
    });
    Some(cluster)
}

/// Reads a remote's name. The error omits the value, which might be a URL with a password.
pub(super) fn remote(field: Field) -> Option<String> {
    let name = field.scalar().filter(|name| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    });
    if name.is_none() {
        field.fault(
            "`remote` must be the name of a git remote",
            "`git remote` lists them, such as `origin`",
        );
    }
    name.map(Into::into)
}
