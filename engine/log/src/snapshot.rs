//! The bytes of a saved state: the length of all but the board, that part, and then the board. Two
//! threads can so decode it.
//!
//! The parts are MessagePack, which leaves out the names of fields. In JSON those are most of a large
//! board. So nothing in the state may use `skip_serializing_if`.

use std::io::{self, Write};

use assize_projections::State;
use rmp_serde::encode::Error;

pub fn encode(state: &State) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    write(state, &mut bytes).ok().map(|()| bytes)
}

pub fn write(state: &State, to: &mut impl Write) -> io::Result<()> {
    let mut rest = state.clone();
    let board = std::mem::take(&mut rest.board);
    let rest = rmp_serde::to_vec(&rest).map_err(io::Error::other)?;
    to.write_all(&(rest.len() as u64).to_le_bytes())?;
    to.write_all(&rest)?;
    rmp_serde::encode::write(to, &board).map_err(|error| match error {
        // The kind of error tells a full disk from damage.
        Error::InvalidValueWrite(cause) => cause.into(),
        other => io::Error::other(other),
    })
}

pub fn decode(bytes: &[u8]) -> Option<State> {
    let (length, parts) = bytes.split_first_chunk()?;
    let (rest, board) = parts.split_at_checked(u64::from_le_bytes(*length) as usize)?;
    std::thread::scope(|scope| {
        let rest = scope.spawn(|| rmp_serde::from_slice::<State>(rest));
        let board = rmp_serde::from_slice(board);
        let mut state = rest.join().ok()?.ok()?;
        state.board = board.ok()?;
        Some(state)
    })
}
