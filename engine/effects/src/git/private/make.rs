//! Making a private git directory.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use assize_host::paths::RepoPaths;
use assize_projections::ids::CommitId;

use super::{copy_state, own_git_dir, pointer_to};
use crate::files;
use crate::git::command::{Git, GitError, side_by_side};
use crate::git::guard;

/// Keeps `git config --global` from the user's file.
const GLOBAL: &str = "global";

/// How the keys begin that describe the user's git directory itself, or have been followed already.
const NOT_COPIED: [&str; 6] = [
    "include.",
    "includeif.",
    "extensions.",
    "core.repositoryformatversion",
    "core.bare",
    "core.worktree",
];

/// The user's refs, by their full names.
type Refs = BTreeMap<String, CommitId>;

pub struct Private<'a> {
    pub repo: &'a RepoPaths,
    pub at: &'a Path,
    /// The branch that no push may move.
    pub target: &'a str,
    pub is_sandboxed: bool,
}

impl Private<'_> {
    /// Makes one that stands as `checkout` does, and that nothing will be brought over from.
    pub fn make_throwaway(&self, checkout: &Path, timeout: Duration) -> Result<(), GitError> {
        self.make(&Git::reading(self.repo, timeout), checkout).map(drop)
    }

    /// Writes the committed files of a throwaway to the empty folder `to`.
    pub fn check_out(&self, to: &Path, timeout: Duration) -> Result<(), GitError> {
        fs::write(to.join(".git"), pointer_to(self.at))?;
        let git = Git::reading(self.repo, timeout);
        git.call(to, "reset --quiet --hard --no-recurse-submodules").without_hooks().run().map(drop)
    }

    /// Sets the variables that a process needs to work in the private directory `at`.
    pub fn announce(repo: &RepoPaths, at: &Path, environment: &mut BTreeMap<OsString, OsString>) {
        environment.insert("GIT_CONFIG_GLOBAL".into(), at.join(GLOBAL).into());
        let path = environment.entry("PATH".into()).or_insert("/usr/bin:/bin".into());
        path.extend([OsStr::new(":"), scripts_dir(repo).as_os_str()]);
    }

    /// Returns what `HEAD` holds, and the refs.
    pub(super) fn make(&self, git: &Git, checkout: &Path) -> Result<(String, Refs), GitError> {
        let (at, shared, own) = (self.at, &self.repo.git_dir, own_git_dir(checkout)?);
        clear(at)?;
        for folder in ["refs", "objects/info", "hooks", "info"] {
            fs::create_dir_all(at.join(folder))?;
        }
        fs::write(
            at.join("objects/info/alternates"),
            [shared.as_os_str().as_bytes(), b"/objects\n"].concat(),
        )?;
        let list = git.call(&self.repo.root, "config -z --local --includes --list");
        let (refs, settings) = side_by_side(
            || self.copy_refs(git),
            || list.env("GIT_DIR", &own).beside_another().pairs(),
        );
        let (head, refs, settings) = (self.head_of(git, &own)?, refs?, settings?);
        fs::write(at.join("HEAD"), format!("{head}\n"))?;
        copy_state(&own, at, true)?;
        let copies = [(shared, "info/exclude"), (shared, "info/attributes"), (shared, "shallow")];
        for (from, name) in copies.into_iter().chain([(&own, "logs/HEAD")]) {
            if from.join(name).is_file() {
                fs::create_dir_all(at.join(name).with_file_name(""))?;
                fs::copy(from.join(name), at.join(name))?;
            }
        }
        // The links in the worktree's own directory lead to filters' keys.
        for link in fs::read_dir(&own)?.flatten() {
            link.path()
                .read_link()
                .and_then(|_| link.path().canonicalize())
                .iter()
                .try_for_each(|keys| symlink(keys, at.join(link.file_name())))?;
        }
        self.copy_hooks()?;
        let is_sha256 = refs.values().any(|id| id.as_str().len() == 64);
        fs::write(at.join("config"), self.config(&settings, &own, is_sha256))?;
        fs::write(at.join(GLOBAL), global_config())?;
        Ok((head, refs))
    }

    fn head_of(&self, git: &Git, own: &Path) -> Result<String, GitError> {
        let head = fs::read_to_string(own.join("HEAD"))?.trim_end().to_owned();
        // That is all that the file says if the refs are in a reftable.
        if head != "ref: refs/heads/.invalid" {
            return Ok(head);
        }
        let ask = git.call(&self.repo.root, "rev-parse HEAD --symbolic-full-name HEAD");
        let both = ask.env("GIT_DIR", own).text()?;
        let (commit, name) = both.split_once('\n').unwrap_or_default();
        Ok(if name == "HEAD" { commit.into() } else { format!("ref: {name}") })
    }

    fn copy_refs(&self, git: &Git) -> Result<Refs, GitError> {
        let list = git
            .call(&self.repo.root, "for-each-ref --format=%(objectname)%20%(refname)%20%(symref)");
        let (mut refs, mut packed) = (Refs::new(), String::new());
        for line in list.text()?.lines() {
            match Vec::from_iter(line.split(' ').filter(|it| !it.is_empty()))[..] {
                [_, "refs/stash"] => {}
                [id, name] => {
                    packed += &format!("{id} {name}\n");
                    refs.insert(name.into(), CommitId::new(id));
                }
                [_, name, other] => {
                    fs::create_dir_all(self.at.join(name).with_file_name(""))?;
                    fs::write(self.at.join(name), format!("ref: {other}\n"))?;
                }
                _ => {}
            }
        }
        fs::write(self.at.join("packed-refs"), packed)?;
        Ok(refs)
    }

    /// Each hook only starts the user's, so that installing one changes none of theirs.
    fn copy_hooks(&self) -> io::Result<()> {
        let theirs = self.repo.git_dir.join("hooks");
        let names = fs::read_dir(&theirs).into_iter().flatten().flatten();
        let names = names
            .map(|it| it.file_name().to_string_lossy().into_owned())
            .filter(|it| !it.contains('.'));
        for name in names.chain(["pre-push".into()]) {
            let hook = shlex::try_quote(&theirs.join(&name).to_string_lossy())
                .map_err(io::Error::other)?
                .into_owned();
            // Git LFS cannot read the address of a push, so the helper uploads for it.
            let start = match name.as_str() {
                "pre-push" => format!(r#"GIT_LFS_SKIP_PUSH=1 exec {hook} "$1" "${{2#assize::}}""#),
                _ => format!(r#"exec {hook} "$@""#),
            };
            let own = self.at.join("hooks").join(name);
            fs::write(&own, format!("#!/bin/sh\n[ ! -x {hook} ] || {start}\n"))?;
            fs::set_permissions(own, fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    /// The repository's `settings` are written out, so that the agent can also change or remove one.
    fn config(&self, settings: &[(String, String)], own: &Path, is_sha256: bool) -> String {
        let is_copied = |key: &str| !NOT_COPIED.iter().any(|it| key.starts_with(it));
        let mut text = String::from_iter(
            settings.iter().filter(|(key, _)| is_copied(key)).map(|(key, value)| entry(key, value)),
        );
        let path = |path: &Path| path.to_string_lossy().into_owned();
        let ours = [
            ("include.path", &*path(&own.join("config.worktree"))),
            ("core.repositoryFormatVersion", "1"),
            ("core.bare", "false"),
            ("core.sparseCheckout", "false"),
            ("extensions.objectFormat", if is_sha256 { "sha256" } else { "sha1" }),
            ("gc.auto", "0"),
            ("gc.packRefs", "false"),
            ("maintenance.auto", "false"),
            ("assize.repository", &path(&self.repo.git_dir)),
            ("assize.target", self.target),
        ];
        text.extend(ours.map(|(key, value)| entry(key, value)));
        let needs_the_outside = ["commit.gpgSign", "tag.gpgSign", "core.fsmonitor"];
        text.extend(
            needs_the_outside.iter().filter(|_| self.is_sandboxed).map(|key| entry(key, "false")),
        );
        text + &pushes_through_the_helper(settings)
    }
}

/// Sends every push through `git-remote-assize`. Unlike a hook, that heeds no `--no-verify`.
fn pushes_through_the_helper(settings: &[(String, String)]) -> String {
    let urls = |suffix| {
        settings
            .iter()
            .filter(move |(key, _)| key.starts_with("remote.") && key.ends_with(suffix))
            .map(|(_, url)| url.as_str())
    };
    let rule = |key: &str, url: &str| entry(&format!("url.assize::{url}.{key}"), url);
    // The longest prefix wins, so a remote's whole address beats any rule of the user's. Only
    // `insteadOf` applies to a `pushurl`, and that must not catch a fetch.
    let for_pushes = urls(".pushurl").filter(|url| !urls(".url").any(|it| it.starts_with(url)));
    let rules = urls(".url").chain([""]).map(|url| rule("pushInsteadOf", url));
    rules.chain(for_pushes.map(|url| rule("insteadOf", url))).collect()
}

/// One key as a config file has it.
fn entry(key: &str, value: &str) -> String {
    let (place, name) = key.rsplit_once('.').unwrap_or_default();
    let section = place
        .split_once('.')
        .map_or(place.into(), |(section, rest)| format!("{section} {}", quoted(rest.as_ref())));
    format!("[{section}]\n{name} = {}\n", quoted(value.as_ref()))
}

/// Empties the private directory `at`. The link stays, since a submodule's `.git` may lead through it.
fn clear(at: &Path) -> io::Result<()> {
    files::remove(at)?;
    fs::create_dir_all(at)?;
    symlink("../modules", at.join("modules"))
}

fn global_config() -> String {
    let named = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let xdg = named("XDG_CONFIG_HOME").unwrap_or("~/.config".into()).join("git/config");
    let usual = if named("HOME").is_some() { vec![xdg, "~/.gitconfig".into()] } else { Vec::new() };
    let theirs = named("GIT_CONFIG_GLOBAL").map_or(usual, |only| vec![only]);
    theirs.iter().map(|path| entry("include.path", &path.to_string_lossy())).collect()
}

/// As git reads a value in its config, or a path in a list of object stores.
pub(super) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", text.replace('\n', "\\n"))
}

fn scripts_dir(repo: &RepoPaths) -> PathBuf {
    repo.bin_dir().join("git")
}

/// Writes the scripts that git runs for us: the push helper, and the stand-ins for hooks.
pub fn install_scripts(repo: &RepoPaths) -> io::Result<()> {
    let helper =
        (scripts_dir(repo).join("git-remote-assize"), include_str!("git-remote-assize.sh"));
    for (path, text) in guard::hooks(repo).chain([helper]) {
        if fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            continue;
        }
        let folder = path.with_file_name("");
        fs::create_dir_all(&folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        fs::write(&draft, text)?;
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755))?;
        draft.persist(path)?;
    }
    Ok(())
}
