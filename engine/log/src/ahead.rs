//! Reading a long stretch of the log on two cores.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use assize_projections::ids::Seq;

use super::record::Stored;
use super::{Log, LogError};

const BATCH_COMMITS: usize = 128;
const BATCHES_AHEAD: usize = 8;
/// The fewest events that are worth a second thread.
const LONG_STRETCH: Seq = 2048;

type Decode<T> = fn(Stored) -> Result<T, LogError>;

enum Batch<T> {
    Stored(Vec<Stored>),
    Decoded(Vec<Result<T, LogError>>),
}

/// Visits, in order and as `decode` gives them, the commits that hold any event after `after` and up
/// to `last`.
pub fn scan_ahead<T: Send>(
    log: &dyn Log,
    after: Seq,
    last: Seq,
    decode: Decode<T>,
    visit: &mut dyn FnMut(T),
) -> Result<(), LogError> {
    let mut take = |batch| match batch {
        Batch::Stored(all) => all.into_iter().try_for_each(|it| decode(it).map(&mut *visit)),
        Batch::Decoded(all) => all.into_iter().try_for_each(|it| it.map(&mut *visit)),
    };
    if last.min(log.head().seq).saturating_sub(after) < LONG_STRETCH {
        let mut taken = Ok(());
        in_batches(log, after, last, &mut |batch| {
            taken = take(Batch::Stored(batch));
            taken.is_ok()
        })?;
        return taken;
    }
    let ((sender, batches), queued) = (mpsc::sync_channel(BATCHES_AHEAD), &AtomicUsize::new(0));
    thread::scope(|scope| {
        let reader = scope.spawn(move || {
            in_batches(log, after, last, &mut |batch| send(batch, decode, &sender, queued))
        });
        for batch in batches {
            queued.fetch_sub(1, Relaxed);
            take(batch)?;
        }
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The two threads share the decoding: the reader does it only while the other has work `queued`.
fn send<T>(
    batch: Vec<Stored>,
    decode: Decode<T>,
    to: &SyncSender<Batch<T>>,
    queued: &AtomicUsize,
) -> bool {
    let batch = match queued.fetch_add(1, Relaxed) > 3 {
        true => Batch::Decoded(batch.into_iter().map(decode).collect()),
        false => Batch::Stored(batch),
    };
    to.send(batch).is_ok()
}

/// Stops early if `take` returns `false`.
fn in_batches(
    log: &dyn Log,
    after: Seq,
    last: Seq,
    take: &mut dyn FnMut(Vec<Stored>) -> bool,
) -> Result<(), LogError> {
    if after >= last {
        return Ok(());
    }
    let mut batch = Vec::new();
    log.scan_stored(after, &mut |stored| {
        let is_last = stored.last_seq() >= last;
        batch.push(stored);
        let goes_on = !is_last
            && (batch.len() < BATCH_COMMITS
                || take(std::mem::replace(&mut batch, Vec::with_capacity(BATCH_COMMITS))));
        match goes_on {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    })?;
    if !batch.is_empty() {
        take(batch);
    }
    Ok(())
}
