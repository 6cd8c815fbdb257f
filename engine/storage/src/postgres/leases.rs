//! Leases, timed by the database's clock. They are rows of their own, and renewing one is no event.

use std::collections::BTreeSet;

use tokio_postgres::types::Type;

use super::session::{Address, Session};
use crate::LogError;

/// The lease name for a daemon outside any cluster, which must be the database's only one.
pub const SOLE: &str = "";

/// Takes or renews a lease. A lapsed lease is still renewed unless another daemon has taken the
/// name, since only the log decides which nodes are lost.
const RENEW: &str = "
    WITH live AS (SELECT node, instance FROM assize_leases WHERE expires > now()),
    held AS (
        INSERT INTO assize_leases AS old
        SELECT $1, $2, now() + $3 * interval '1 millisecond'
        WHERE NOT EXISTS (SELECT FROM live WHERE (node = '') <> ($1 = '') AND instance <> $2)
        ON CONFLICT (node) DO UPDATE SET instance = excluded.instance, expires = excluded.expires
            WHERE old.instance = excluded.instance OR ($4 AND old.expires <= now())
        RETURNING 1)
    SELECT (extract(epoch FROM now()) * 1000)::bigint, array(SELECT node FROM live) FROM held";

/// What the database said at one renewal.
pub struct Roll {
    pub now_ms: u64,
    /// The nodes whose leases had not lapsed.
    pub live: BTreeSet<String>,
}

/// A node's lease. It has its own connection, so that a long append does not make it lapse.
pub struct Lease {
    session: Session,
    node: String,
    instance: String,
}

impl Lease {
    pub fn new(address: &Address, node: &str, instance: &str) -> Self {
        Self { session: Session::new(address, None), node: node.into(), instance: instance.into() }
    }

    /// Takes the lease for `ms`. Returns `None` if another daemon holds it, or one that excludes
    /// it.
    pub fn acquire(&mut self, ms: u64) -> Result<Option<Roll>, LogError> {
        self.hold(ms, true)
    }

    /// Extends the lease by `ms` from now. Returns `None` if another daemon has taken it.
    pub fn renew(&mut self, ms: u64) -> Result<Option<Roll>, LogError> {
        self.hold(ms, false)
    }

    fn hold(&mut self, ms: u64, may_take: bool) -> Result<Option<Roll>, LogError> {
        let (node, instance) = (&self.node, &self.instance);
        let rows = self.session.query(
            RENEW,
            &[
                (node, Type::TEXT),
                (instance, Type::TEXT),
                (&(ms as f64), Type::FLOAT8),
                (&may_take, Type::BOOL),
            ],
        )?;
        Ok(rows.first().map(|row| Roll {
            now_ms: row.get::<_, i64>(0) as u64,
            live: row.get::<_, Vec<String>>(1).into_iter().collect(),
        }))
    }
}
