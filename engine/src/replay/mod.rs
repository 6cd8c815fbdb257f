//! Going back in the log, and deciding it again: in its own order, or in another.
//!
//! Nothing here writes to the log or starts an effect. docs/debugging.md shows it all in use.

mod check;
mod meaning;
mod order;
mod pair;
mod past;
mod races;
mod swap;
mod timeline;

pub use self::check::{Disagreement, Replayed, replay, state_hash};
pub use self::meaning::{Change, diff};
pub use self::order::Contender;
pub use self::past::state_around;
pub use self::races::{Race, RaceQuery, Races, races};
pub use self::swap::{Impossible, Swapped, swap};

#[cfg(test)]
mod tests;
