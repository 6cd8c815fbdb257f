//! Everything that touches the world. No rule lives here: an effect does what it is asked and
//! reports what it saw.

pub(crate) mod agents;
pub(crate) mod folder;
pub(crate) mod git;
pub(crate) mod github;
pub(crate) mod hook;
pub(crate) mod http;
pub(crate) mod process;
pub(crate) mod program;
pub(crate) mod redact;
pub(crate) mod service;
pub(crate) mod slack;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// `BYTES` random bytes in hexadecimal.
pub(crate) fn random_hex<const BYTES: usize>() -> std::io::Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Enough about some files to tell, without opening them, that none has changed.
#[derive(Debug, PartialEq)]
pub(crate) struct Fingerprint(Vec<Option<(u64, u64, i64)>>);

impl Fingerprint {
    /// `None` if a file changed at or just before `since_ms`. File times are coarse, so it could
    /// change again and look the same.
    pub fn of(paths: &[PathBuf], since_ms: u64) -> Option<Self> {
        const CLOCK_SLACK_MS: i64 = 20;
        let stamp = |path: &PathBuf| {
            let file = path.metadata().ok()?;
            Some((file.ino(), file.size(), file.ctime() * 1000 + file.ctime_nsec() / 1_000_000))
        };
        let stamps: Vec<_> = paths.iter().map(stamp).collect();
        let recent = since_ms as i64 - CLOCK_SLACK_MS..=now_ms() as i64;
        let settled = stamps.iter().flatten().all(|(.., changed_ms)| !recent.contains(changed_ms));
        settled.then_some(Self(stamps))
    }
}
