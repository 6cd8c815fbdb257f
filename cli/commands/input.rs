//! Arguments that name a file, or standard input.

use std::fs::File;
use std::io;
use std::path::Path;

use assize_engine::answer::Code;
use assize_engine::config::read_text;

use crate::session::Outcome;

/// The text of a file, or of standard input for `-`.
pub fn read_file(path: &Path, limit: u64) -> Outcome<String> {
    let refuse = |error: &dyn ToString| {
        let name =
            if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() };
        Code::InvalidArguments.because(format!("{name} {}", error.to_string()))
    };
    let text = match path == Path::new("-") {
        true => read_text(io::stdin(), limit),
        false => read_text(
            File::open(path).map_err(|error| refuse(&format!("cannot be read: {error}")))?,
            limit,
        ),
    };
    Ok(text.map_err(|error| refuse(&format!("{error}; {}", error.hint())))?)
}
