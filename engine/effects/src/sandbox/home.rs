//! The home directory inside a sandbox.
//!
//! Programs expect to make files in their home, so each sandbox gets a new one. It is filled with
//! links to the real one, which is read-only, except where a cache or an agent's state stands in.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{CACHE, Environment, HOME};

/// The variables that move a part of the home. Inside, each part is at its usual place.
pub(super) const MOVED: [(&str, &str); 6] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("CARGO_HOME", ".cargo"),
    ("CLAUDE_CONFIG_DIR", ".claude"),
    ("CODEX_HOME", ".codex"),
];

/// The folders in which package managers keep what they download.
const CACHES: [&str; 10] = [
    ".npm",
    ".cargo/registry",
    ".cargo/git",
    "go/pkg",
    ".local/share/pnpm/store",
    ".yarn/berry",
    ".bun/install/cache",
    ".gradle",
    ".m2/repository",
    ".m2/wrapper",
];
/// More, under `.cache`. The rest of that is the user's own, since it also holds browsers and models.
const IN_DOT_CACHE: &str = "pip uv pypoetry pre-commit go-build golangci-lint staticcheck yarn pnpm \
    node-gyp deno zig composer bazel ccache sccache opencode claude-cli-nodejs";
/// The files by which two cargos keep out of each other's way.
const CARGO_LOCKS: [&str; 3] = [".package-cache", ".package-cache-mutate", ".global-cache"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Entry {
    Folder,
    /// A folder with a link to each entry of another.
    Mirror(PathBuf),
    Link(PathBuf),
    /// A link to a folder that outlasts the sandbox, and is made if need be.
    Kept(PathBuf),
    /// A copy of a file, or a link to a folder, if there is one.
    Copy(PathBuf),
    Text(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Home {
    /// Where the real home is, and each part of it that has been moved.
    places: BTreeMap<PathBuf, PathBuf>,
    entries: BTreeMap<PathBuf, Entry>,
}

impl Home {
    pub fn new(environment: &Environment) -> Self {
        let place = |(name, part): (&str, &str)| {
            let path = Path::new(environment.get(OsStr::new(name))?);
            path.is_absolute().then(|| (part.into(), path.into()))
        };
        let places = MOVED.into_iter().chain([("HOME", "")]).filter_map(place).collect();
        let mut home = Self { places, entries: BTreeMap::new() };
        let more = IN_DOT_CACHE.split_whitespace().map(|name| format!(".cache/{name}"));
        for name in CACHES.map(String::from).into_iter().chain(more) {
            home.put(&name, Entry::Kept(Path::new(CACHE).join(name.trim_start_matches('.'))));
        }
        for name in CARGO_LOCKS {
            home.put(
                format!(".cargo/{name}"),
                Entry::Link(Path::new(CACHE).join("cargo").join(name)),
            );
        }
        home.put(".local/state", Entry::Folder);
        home.put(".config", Entry::Mirror(home.real(".config")));
        // It names the registry, which is wanted, and may hold a token, which is not.
        if let Ok(text) = fs::read_to_string(home.real(".npmrc")) {
            let is_public = |line: &&str| {
                let (key, value) = line.split_once('=').unwrap_or_default();
                value.trim_start().starts_with("${") || !(key.contains('_') || value.contains('@'))
            };
            home.put(
                ".npmrc",
                Entry::Text(text.lines().filter(is_public).map(|it| format!("{it}\n")).collect()),
            );
        }
        home
    }

    pub fn put(&mut self, name: impl Into<PathBuf>, entry: Entry) {
        self.entries.insert(name.into(), entry);
    }

    /// Has `name` lead to the user's own, in place of whatever would stand in for it.
    pub fn show(&mut self, name: &str) {
        let name: PathBuf = Path::new(name).components().collect();
        // A folder that is kept is shared, so no link of one sandbox's may go into it.
        let is_in_kept =
            name.ancestors().skip(1).any(|it| matches!(self.entries.get(it), Some(Entry::Kept(_))));
        if name.file_name().is_some() && !name.starts_with("..") && !is_in_kept {
            self.entries.retain(|other, _| !other.starts_with(&name));
            self.put(&name, Entry::Link(self.real(&name)));
        }
    }

    /// Where `name` is in the user's own home.
    pub fn real(&self, name: impl AsRef<Path>) -> PathBuf {
        let name = name.as_ref();
        let below =
            |(part, place): (&PathBuf, &PathBuf)| Some(place.join(name.strip_prefix(part).ok()?));
        let path = self.places.iter().rev().find_map(below).unwrap_or("/nonexistent".into());
        path.components().collect()
    }

    pub fn places(&self) -> impl Iterator<Item = &PathBuf> {
        self.places.values()
    }

    /// Adds a mirror for each folder above an entry, so that the rest of that folder is there too.
    pub fn completed(mut self) -> Self {
        for name in Vec::from_iter(self.entries.keys().cloned()) {
            for above in name.ancestors().skip(1) {
                let mirror = Entry::Mirror(self.real(above));
                self.entries.entry(above.into()).or_insert(mirror);
            }
        }
        self
    }

    /// This runs inside the sandbox, so it can reach nothing that the process could not.
    pub fn make(&self) -> io::Result<()> {
        for (name, entry) in &self.entries {
            let path = Path::new(HOME).join(name);
            match entry {
                Entry::Folder | Entry::Mirror(_) => fs::create_dir_all(path)?,
                // In a folder that is kept, it may be there already.
                Entry::Link(to) => _ = symlink(to, path),
                Entry::Kept(to) => fs::create_dir_all(to).and_then(|()| symlink(to, path))?,
                Entry::Copy(from) if from.is_dir() => symlink(from, path)?,
                Entry::Copy(from) => _ = fs::copy(from, path),
                Entry::Text(text) => fs::write(path, text)?,
            }
        }
        for (name, entry) in &self.entries {
            let Entry::Mirror(real) = entry else { continue };
            for found in fs::read_dir(real).into_iter().flatten().flatten() {
                // This fails for the names that are taken.
                _ = symlink(found.path(), Path::new(HOME).join(name).join(found.file_name()));
            }
        }
        Ok(())
    }
}
