//! Folding the log from its first event, and checking that each commit is decided alike again
//! by the version of the rules that made it.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use assize_core::decide::{Rules, decide_by};
use assize_core::input::Commit;
use assize_log::record::Stored;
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
    let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    let queued = &AtomicUsize::new(0);
    thread::scope(|scope| {
        let reader = scope.spawn(move || read_ahead(log, last, &sender, queued));
        for batch in batches {
            queued.fetch_sub(1, Relaxed);
            for stored in batch {
                let commit = stored?.decode()?;
                if commit.seq <= last {
                    replayed.take(&commit, check);
                }
            }
        }
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    Ok(replayed)
}

type Batch = Vec<Result<Stored, LogError>>;

/// Reads on a core of its own. Decoding costs more than folding, so the two threads share it: a
/// batch is decoded here only while the other thread has work `queued`.
fn read_ahead(
    log: &dyn Log,
    last: Seq,
    to: &SyncSender<Batch>,
    queued: &AtomicUsize,
) -> Result<(), LogError> {
    let send = |batch: Vec<Stored>| {
        let decodes = queued.fetch_add(1, Relaxed) > 1;
        let prepare = |it: Stored| if decodes { it.decode().map(Stored::Decoded) } else { Ok(it) };
        to.send(batch.into_iter().map(prepare).collect()).is_ok()
    };
    let mut batch = Vec::new();
    log.scan_stored(0, &mut |stored| {
        let is_last = stored.last_seq() >= last;
        batch.push(stored);
        match !is_last && (batch.len() < BATCH_COMMITS || send(std::mem::take(&mut batch))) {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    })?;
    send(batch);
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
