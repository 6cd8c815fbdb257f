//! Folding the log from its first event, and checking that each commit is decided alike again
//! by the version of the rules that made it.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use assize_core::decide::{Rules, decide_by};
use assize_core::input::Commit;
use assize_log::{Log, LogError};
use assize_projections::State;
use assize_projections::ids::Seq;

use super::wording::decided_alike;

const BATCH_COMMITS: usize = 64;
const BATCHES_AHEAD: usize = 4;

#[derive(Debug, Default)]
pub struct Replayed {
    pub state: State,
    pub commits: u64,
    /// Commits that were decided again, with the same result.
    pub checked: u64,
    /// Commits that a newer Assize decided, by rules that this one lacks.
    /// They are folded, and not compared.
    pub other_rules: u64,
    pub disagreement: Option<Disagreement>,
}

/// The first commit that is now decided differently.
#[derive(Debug)]
pub struct Disagreement {
    pub recorded: Commit,
    /// `None` if that input now leads to no event.
    pub decided: Option<Commit>,
}

/// Folds the commits up to event `last`, using no snapshot. With `check`, each input is decided
/// again too, until one comes out differently.
pub fn replay(log: &dyn Log, last: Seq, check: bool) -> Result<Replayed, LogError> {
    let mut replayed = Replayed::default();
    // Reading and verifying cost about as much as folding, so each has a core.
    let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    let read = thread::scope(|scope| {
        let reader = scope.spawn(move || read_ahead(log, last, &sender));
        batches.into_iter().flatten().for_each(|commit| replayed.take(&commit, check));
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    read.map(|()| replayed)
}

fn read_ahead(log: &dyn Log, last: Seq, to: &SyncSender<Vec<Commit>>) -> Result<(), LogError> {
    let mut batch = Vec::new();
    log.scan(0, &mut |commit| {
        if commit.seq > last {
            return ControlFlow::Break(());
        }
        batch.push(commit);
        match batch.len() < BATCH_COMMITS || to.send(std::mem::take(&mut batch)).is_ok() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    })?;
    _ = to.send(batch);
    Ok(())
}

impl Replayed {
    fn take(&mut self, commit: &Commit, check: bool) {
        self.commits += 1;
        let rules = Rules::of_version(commit.rules);
        self.other_rules += u64::from(rules.is_none());
        if let Some(rules) = rules.filter(|_| check && self.disagreement.is_none()) {
            let decided = decide_by(rules, &self.state, &commit.node, commit.input.clone()).commit;
            match decided.as_ref().is_some_and(|decided| decided_alike(commit, decided)) {
                true => self.checked += 1,
                false => {
                    self.disagreement = Some(Disagreement { recorded: commit.clone(), decided })
                }
            }
        }
        commit.fold_into(&mut self.state);
    }
}

/// Equal for equal states, however each was reached.
pub fn state_hash(state: &State) -> String {
    let mut hasher = std::io::BufWriter::with_capacity(1 << 16, blake3::Hasher::new());
    // Neither a state nor a hasher has a way to fail.
    let _ = serde_json::to_writer(&mut hasher, state);
    hasher.into_inner().map(|hasher| hasher.finalize().to_string()).unwrap_or_default()
}
