//! The daemon's own log, as JSON lines. It is for diagnosis; the event log is the record.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

const FILE_LIMIT: u64 = 16 << 20;

/// A file that becomes `NAME.old` when it is full, so the two together are bounded.
struct Rotating {
    path: PathBuf,
    file: Option<(File, u64)>,
}

impl Write for Rotating {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.file.take_if(|(_, length)| *length > FILE_LIMIT).is_some() {
            fs::rename(&self.path, self.path.with_added_extension("old"))?;
        }
        let (file, length) = match &mut self.file {
            Some(open) => open,
            closed => {
                let file = File::options().append(true).create(true).open(&self.path)?;
                let length = file.metadata()?.len();
                closed.insert((file, length))
            }
        };
        *length += line.len() as u64;
        file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn install(path: PathBuf) {
    let writer = Mutex::new(Rotating { path, file: None });
    let subscriber =
        tracing_subscriber::fmt().json().flatten_event(true).log_internal_errors(false);
    // A program that embeds the daemon may have installed its own subscriber.
    if subscriber.with_writer(writer).try_init().is_ok() {
        std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panicked")));
    }
}
