//! Folding the log from its first event, and checking that each commit is decided alike again
//! by the version of the rules that made it.

use assize_core::decide::{Rules, decide_by};
use assize_core::input::Commit;
use assize_log::record::Stored;
use assize_log::{Changes, Log, LogError, scan_ahead};
use assize_projections::State;
use assize_projections::ids::Seq;

use super::wording::decided_alike;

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
    match check {
        true => scan_ahead(log, 0, last, Stored::decode, &mut |commit| {
            replayed.decide_again(&commit);
            replayed.fold(&commit.into());
        }),
        false => scan_ahead(log, 0, last, Stored::changes, &mut |it| replayed.fold(&it)),
    }?;
    Ok(replayed)
}

impl Replayed {
    fn decide_again(&mut self, commit: &Commit) {
        let rules = Rules::of_version(commit.rules).filter(|_| self.disagreement.is_none());
        let Some(rules) = rules else { return };
        let decided = decide_by(rules, &self.state, &commit.node, commit.input.clone()).commit;
        match decided.as_ref().is_some_and(|decided| decided_alike(commit, decided)) {
            true => self.checked += 1,
            false => self.disagreement = Some(Disagreement { recorded: commit.clone(), decided }),
        }
    }

    fn fold(&mut self, changes: &Changes) {
        self.commits += 1;
        self.other_rules += u64::from(Rules::of_version(changes.rules).is_none());
        changes.fold_into(&mut self.state, Seq::MAX);
    }
}

/// Equal for equal states, however each was reached.
pub fn state_hash(state: &State) -> String {
    let mut hasher = std::io::BufWriter::with_capacity(1 << 16, blake3::Hasher::new());
    // Neither a state nor a hasher has a way to fail.
    let _ = assize_log::snapshot::write(state, &mut hasher);
    hasher.into_inner().map(|hasher| hasher.finalize().to_string()).unwrap_or_default()
}
