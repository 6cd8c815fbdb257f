//! Finding a program on the `PATH` without running it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The path of the program `name`, for a process that starts in `directory` with our `PATH`.
pub fn find(name: &str, directory: &Path) -> Option<PathBuf> {
    let folders = match name.contains('/') {
        true => vec![PathBuf::new()],
        false => std::env::split_paths(&std::env::var_os("PATH")?).collect(),
    };
    folders.iter().map(|folder| directory.join(folder).join(name)).find(|path| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    })
}
