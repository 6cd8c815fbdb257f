//! The files that one load of the config looked at, and the problems found in them.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use assize_projections::config::Problem;

use super::decode::{TextError, read_file};
use super::field::Field;
use super::report::Report;
use super::{FILE_LIMIT, yaml};

/// Reads files by name. A name is a path from the repository's root, or an absolute path.
pub(super) struct Files {
    root: PathBuf,
    /// Every path that was looked at, even an absent one, since creating it would change the
    /// config.
    pub sources: BTreeSet<PathBuf>,
    pub problems: Vec<Problem>,
}

impl Files {
    pub fn new(root: &Path) -> Self {
        let root = std::path::absolute(root).unwrap_or_else(|_| root.into());
        Self { root, sources: BTreeSet::new(), problems: Vec::new() }
    }

    pub fn watch(&mut self, name: &str) -> PathBuf {
        let path = self.root.join(name);
        self.sources.insert(path.clone());
        path
    }

    pub fn text(&mut self, name: &str) -> Result<String, TextError> {
        read_file(&self.watch(name), FILE_LIMIT)
    }

    pub fn fault(&mut self, name: &str, message: impl Into<String>, hint: impl Into<String>) {
        let (message, hint) = (message.into(), hint.into());
        self.problems.push(Problem { file: name.into(), line: 0, message, hint });
    }

    /// Parses a file's text with `read`. A missing file is not an error, but a broken symlink is.
    pub fn read<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Self, String, &Report) -> Option<T>,
    ) -> Option<T> {
        let report = Report::new(name);
        let value = match self.text(name) {
            Ok(text) => read(self, text, &report),
            Err(error) if error.is_absent() && !self.root.join(name).is_symlink() => None,
            Err(error) => {
                report.unreadable(&error);
                None
            }
        };
        self.problems.extend(report.into_problems());
        value
    }

    pub fn read_yaml<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Self, Field) -> Option<T>,
    ) -> Option<T> {
        self.read(name, |files, text, report| {
            let tree = yaml::parse(&text, 0, report)?;
            read(files, Field::root("the file", &tree, report))
        })
    }

    /// The stem and name of each file in `directory` with one of `extensions`, sorted. Hidden files
    /// are skipped, since editors create them.
    pub fn list(&mut self, directory: &str, extensions: &[&str]) -> Vec<(String, String)> {
        let entries = fs::read_dir(self.watch(directory)).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<BTreeSet<_>>>()
        });
        let entries = entries.unwrap_or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                let message = format!("the directory cannot be read: {error}");
                self.fault(directory, message, "check that it is one, and its permissions");
            }
            BTreeSet::new()
        });
        let wanted = entries.iter().filter_map(|entry| {
            let entry = entry.to_str().filter(|entry| !entry.starts_with('.'))?;
            let (stem, extension) = entry.rsplit_once('.')?;
            extensions.contains(&extension).then(|| (stem.into(), format!("{directory}/{entry}")))
        });
        wanted.collect()
    }
}
