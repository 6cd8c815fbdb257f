//! Worker tokens. Each is its execution's id with a MAC of that id, so none is ever stored.

use std::fs;
use std::io::{self, Write};

use assize_core::answer::Rejection;
use assize_effects::process::supervisor_of;
use assize_effects::redact::TOKEN_PREFIX;
use assize_host::paths::RepoPaths;
use assize_host::random_hex;
use assize_projections::State;
use assize_projections::ids::ExecutionId;

pub struct Tokens {
    key: [u8; 32],
}

impl Tokens {
    /// Reads the key, or makes one that only this user can read.
    pub fn open(repo: &RepoPaths) -> io::Result<Self> {
        let path = repo.state_dir.join("token.key");
        if !path.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&repo.state_dir)?;
            draft.write_all(random_hex::<32>()?.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
        }
        Ok(Self { key: blake3::derive_key("assize worker token", &fs::read(path)?) })
    }

    fn mac(&self, execution: &str) -> blake3::Hash {
        blake3::keyed_hash(&self.key, execution.as_bytes())
    }

    pub fn issue(&self, execution: &ExecutionId) -> String {
        format!("{TOKEN_PREFIX}{}.{execution}", self.mac(&execution.to_string()))
    }

    /// The execution that `token` was issued to, if the token is genuine and comes from that
    /// execution's processes. An execution that has ended passes, so that the rules log the
    /// refusal.
    pub fn identify(
        &self,
        repo: &RepoPaths,
        state: &State,
        token: Option<&str>,
        peer: Option<i32>,
    ) -> Result<ExecutionId, Rejection> {
        let genuine = || {
            let (mac, execution) = token?.strip_prefix(TOKEN_PREFIX)?.split_once('.')?;
            // `Hash` compares in constant time.
            (blake3::Hash::from_hex(mac).ok()? == self.mac(execution))
                .then(|| execution.parse().ok())?
        };
        let id: ExecutionId = genuine().ok_or_else(Rejection::bad_token)?;
        let Some((run, execution)) = state.execution(&id).filter(|(_, e)| e.is_working()) else {
            return Ok(id);
        };
        let target = state.snapshot_of(&run.claim).zip(execution.agent.as_ref());
        let target = target.and_then(|((config, _), agent)| config.targets.get(&agent.target));
        let own_process = || Some(supervisor_of(&repo.execution_dir(&id))?.is_ancestor_of(peer?));
        if target.is_some_and(|target| target.token_from_any_process) || own_process() == Some(true)
        {
            return Ok(id);
        }
        tracing::warn!(execution = %id, ?peer, "a token came from outside its process tree");
        Err(Rejection::bad_token())
    }
}
