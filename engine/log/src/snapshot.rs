//! The bytes of a saved state.

use assize_projections::State;

/// As MessagePack, which leaves out the names of fields. In JSON those are most of a large board.
/// So nothing in the state may use `skip_serializing_if`.
pub fn encode(state: &State) -> Option<Vec<u8>> {
    rmp_serde::to_vec(state).ok()
}

pub fn decode(bytes: &[u8]) -> Option<State> {
    rmp_serde::from_slice(bytes).ok()
}
