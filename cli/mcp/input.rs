//! Standard input, without the messages that are over one of our limits.

use std::io::{self, Write};

use assize_engine::daemon::protocol::check_size;
use rmcp::ErrorData;
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

const BUFFER: usize = 64 << 10;

/// Standard input for the protocol's library. A message that is too large is refused here, before
/// the library builds it in memory.
pub fn checked() -> impl AsyncRead {
    let (near, far) = tokio::io::duplex(BUFFER);
    tokio::spawn(pass_on(near));
    far
}

async fn pass_on(mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let (mut input, mut starts_a_line) =
        (BufReader::with_capacity(BUFFER, tokio::io::stdin()), true);
    loop {
        let (mut piece, mut bounded) =
            (Vec::new(), (&mut input).take(DEFAULT_MAX_LINE_LENGTH as u64 + 1));
        if bounded.read_until(b'\n', &mut piece).await? == 0 {
            return Ok(());
        }
        // A line that is too long to be read whole is passed on, and the library refuses it.
        let is_whole = starts_a_line && piece.trim_ascii_end().len() <= DEFAULT_MAX_LINE_LENGTH;
        starts_a_line = piece.ends_with(b"\n");
        match is_whole.then(|| check_size(&piece)) {
            Some(Err((id, refusal))) => {
                let error = ErrorData::invalid_params(refusal.message, None);
                writeln!(
                    io::stdout(),
                    "{}",
                    json!({ "jsonrpc": "2.0", "id": id, "error": error })
                )?;
            }
            _ => to.write_all(&piece).await?,
        }
    }
}
