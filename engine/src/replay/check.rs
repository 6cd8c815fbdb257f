//! Folding the log from its first event, and checking that today's rules would decide it alike.

use std::ops::ControlFlow;

use assize_projections::State;
use assize_projections::ids::Seq;

use crate::decide::{RULES_VERSION, decide};
use crate::input::Commit;
use crate::log::{Log, LogError};

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Replayed {
    pub state: State,
    pub commits: u64,
    /// Commits that were decided again, with the same result.
    pub checked: u64,
    /// Commits that another version of the rules decided. They are folded, and not compared.
    pub other_rules: u64,
    pub disagreement: Option<Disagreement>,
}

/// The first commit that today's rules decide differently.
#[derive(Debug)]
#[non_exhaustive]
pub struct Disagreement {
    pub recorded: Commit,
    /// `None` if they now leave that input without any event.
    pub decided: Option<Commit>,
}

/// Folds the commits up to event `last`, using no snapshot. With `check`, each input is decided
/// again too, until one comes out differently.
pub fn replay(log: &dyn Log, last: Seq, check: bool) -> Result<Replayed, LogError> {
    let mut replayed = Replayed::default();
    log.scan(0, &mut |commit| {
        if commit.seq > last {
            return ControlFlow::Break(());
        }
        replayed.commits += 1;
        if commit.rules != RULES_VERSION {
            replayed.other_rules += 1;
        } else if check && replayed.disagreement.is_none() {
            let decided = decide(&replayed.state, &commit.node, commit.input.clone()).commit;
            match decided.as_ref().is_some_and(|decided| decided.events == commit.events) {
                true => replayed.checked += 1,
                false => {
                    replayed.disagreement = Some(Disagreement { recorded: commit.clone(), decided })
                }
            }
        }
        commit.fold_into(&mut replayed.state);
        ControlFlow::Continue(())
    })?;
    Ok(replayed)
}

/// Equal for equal states, however each was reached.
pub fn state_hash(state: &State) -> String {
    let mut hasher = std::io::BufWriter::with_capacity(1 << 16, blake3::Hasher::new());
    // Neither a state nor a hasher has a way to fail.
    let _ = serde_json::to_writer(&mut hasher, state);
    hasher.into_inner().map(|hasher| hasher.finalize().to_string()).unwrap_or_default()
}
