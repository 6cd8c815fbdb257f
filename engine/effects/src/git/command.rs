//! Running one git command: bounded in time, and safe if the daemon dies meanwhile.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use assize_core::text::duration;
use assize_host::paths::RepoPaths;
use assize_projections::ids::CommitId;

pub use super::error::GitError;
use super::guard::Guard;
use crate::disk;
use crate::platform;
use crate::process::launch::inherited_environment;

/// Variables that git sets for a hook, which may be what started us. If inherited, they would point
/// our git at another repository, or give every later commit the same date.
pub const REPOSITORY_VARIABLES: [&str; 10] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
    "GIT_AUTHOR_DATE",
];

/// The variable that marks a git process and its hooks, so that all of them can be ended.
const MARKER: &str = "ASSIZE_GIT";
const COMPLAINT_LIMIT: u64 = 4 << 10;

static NOT_INHERITED: LazyLock<Vec<OsString>> = LazyLock::new(|| {
    let (names, inherited) = (std::env::vars_os().map(|(name, _)| name), inherited_environment());
    names.filter(|name| !inherited.contains_key(name)).collect()
});

/// Settings for our own worktrees. With others, git could pass over an edit or leave files out.
const STRICT: [&str; 9] = [
    "core.ignoreStat=false",
    "core.trustCtime=true",
    "core.checkStat=default",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "index.sparse=false",
    "core.useReplaceRefs=false",
];

pub struct Git {
    /// The lock file. Each git gets it as standard input, and so holds the lock even if it outlives
    /// the daemon.
    lock: Option<(File, PathBuf)>,
    marker: String,
    scratch_dir: PathBuf,
    /// The folders on whose disks git writes.
    disks: Vec<PathBuf>,
    /// How the paths begin of the worktrees that are ours: one, and those beside it.
    ours: Option<String>,
    pub timeout: Duration,
    pub(super) guard: Option<Guard>,
}

impl Git {
    /// A runner that takes no lock, for commands that only read.
    pub fn reading(repo: &RepoPaths, timeout: Duration) -> Self {
        let marker = format!("{}:{:?}", repo.state_dir.display(), std::thread::current().id());
        let (scratch_dir, disks) =
            (repo.state_dir.clone(), vec![repo.git_dir.clone(), repo.state_dir.clone()]);
        Self { lock: None, marker, scratch_dir, disks, ours: None, timeout, guard: None }
    }

    /// From now on `worktree`, and those beside it, are compared strictly, and guarded if any is.
    pub(super) fn adopt(&mut self, worktree: &Path) {
        self.ours = Some(worktree.to_string_lossy().into());
        self.disks.push(worktree.into());
    }

    pub(super) fn is_ours(&self, directory: &Path) -> bool {
        self.ours.as_ref().is_some_and(|start| directory.to_string_lossy().starts_with(start))
    }

    /// Fails if a disk on which git would write is full.
    pub(super) fn ensure_room(&self) -> Result<(), GitError> {
        disk::lack_of_room(&self.disks, disk::LEAST_ROOM).map(GitError::Machine).map_or(Ok(()), Err)
    }

    /// Takes the lock `name`, waiting for any git that a dead daemon left running under it.
    pub fn exclusive(repo: &RepoPaths, name: &str, timeout: Duration) -> Result<Self, GitError> {
        let path = Self::lock_path(repo, name);
        fs::create_dir_all(path.with_file_name(""))?;
        let lock = File::options().read(true).append(true).create(true).open(&path)?;
        // The marker is the lock's full path, because another installation may use the same name,
        // and its git must not be ended.
        let (marker, began) = (path.display().to_string(), Instant::now());
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(error.into()),
                _ if began.elapsed() > timeout + 4 * platform::GRACE => {
                    return Err(GitError::Machine("an earlier git is still at work here".into()));
                }
                _ if began.elapsed() > timeout => platform::end_marked(MARKER, &marker),
                _ => {}
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(Self { lock: Some((lock, path)), marker, ..Self::reading(repo, timeout) })
    }

    pub fn lock_path(repo: &RepoPaths, name: &str) -> PathBuf {
        repo.state_dir.join("locks").join(name)
    }

    /// Prepares `git verb` for the checkout at `directory`, never for one above it.
    pub fn call(&self, directory: &Path, verb: &str) -> Call<'_> {
        let mut command = Command::new("git");
        // With a cleared environment `spawn` would fork, which costs more the larger the daemon is.
        for name in &*NOT_INHERITED {
            command.env_remove(name);
        }
        command.env(MARKER, &self.marker);
        command.env("GIT_CEILING_DIRECTORIES", directory.parent().unwrap_or(directory));
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        // A fault of the machine is told by git's words for it.
        command.env("LANGUAGE", "en");
        // Maintenance would add a process after each merge. It runs when a workspace is removed.
        command.args(["-c", "maintenance.auto=false", "-C"]).arg(directory).process_group(0);
        let arguments = verb.split(' ').map(Into::into).collect();
        if self.is_ours(directory) {
            // A file system that keeps no modes shows every file as executable.
            let keeps_modes =
                directory.join(".git").metadata().is_ok_and(|it| it.mode() & 0o100 == 0);
            let settings = STRICT.into_iter().chain(keeps_modes.then_some("core.fileMode=true"));
            command.args(settings.flat_map(|setting| ["-c", setting]));
        }
        if let Some(guard) = self.guard.as_ref().filter(|_| self.is_ours(directory)) {
            command.args(guard.settings.iter().flat_map(|setting| ["-c", setting]));
            command.envs(guard.variables.iter().cloned());
        }
        Call { git: self, command, arguments, input: None, is_beside_another: false }
    }

    /// Whether `ancestor` is `descendant` or in its history.
    pub fn contains(&self, at: &Path, descendant: &str, ancestor: &str) -> Result<bool, GitError> {
        self.call(at, "merge-base --is-ancestor").args([ancestor, descendant]).answer()
    }

    /// The commit that `name` means, if any.
    pub fn resolve(&self, at: &Path, name: &str) -> Result<Option<CommitId>, GitError> {
        let call = self.call(at, "rev-parse --quiet --verify").arg(format!("{name}^{{commit}}"));
        Ok(call.yes_or_no()?.map(|bytes| commit_id(&bytes)))
    }

    pub fn knows_the_committer(&self, at: &Path) -> bool {
        self.call(at, "var GIT_COMMITTER_IDENT").run().is_ok()
    }

    /// An empty file for git's standard error, which hooks may flood. Creating a file for each call
    /// would keep the disk busier than git does, so the lock file is opened again and reused.
    fn complaints(&self) -> io::Result<File> {
        let Some((_, path)) = &self.lock else { return platform::memory_file() };
        File::options().read(true).write(true).create(true).truncate(true).open(path)
    }

    pub fn scratch_file(&self) -> io::Result<tempfile::NamedTempFile> {
        tempfile::NamedTempFile::new_in(&self.scratch_dir)
    }
}

/// Does two things at once, so that a run waits for only the slower.
pub fn side_by_side<A, B: Send>(
    one: impl FnOnce() -> A,
    other: impl FnOnce() -> B + Send,
) -> (A, B) {
    std::thread::scope(|scope| {
        let other = scope.spawn(other);
        (one(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

pub fn commit_id(line: &[u8]) -> CommitId {
    CommitId::new(String::from_utf8_lossy(line).trim())
}

#[must_use]
pub struct Call<'a> {
    git: &'a Git,
    command: Command,
    arguments: Vec<OsString>,
    input: Option<File>,
    is_beside_another: bool,
}

impl Call<'_> {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn config(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    /// Has git sync `components` to the disk itself, which by default it stops short of on macOS.
    pub fn syncing(self, components: &str) -> Self {
        self.config(&format!("core.fsync={components}")).config("core.fsyncMethod=fsync")
    }

    /// Turns hooks off, for internal changes to a worktree that the user's hooks should not see.
    pub fn without_hooks(self) -> Self {
        self.config("core.hooksPath=/dev/null")
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Gives the command its standard input. It then does not hold the lock, so it must be safe to
    /// run twice at once.
    pub fn input(self, file: File) -> Self {
        Self { input: Some(file), ..self }
    }

    /// For a command that runs [`side_by_side`] with another, and so cannot share its file for errors.
    /// It must start no hook or filter, since those could fill the memory.
    pub fn beside_another(self) -> Self {
        Self { is_beside_another: true, ..self }
    }

    /// Commits as Assize if git has no identity configured.
    pub fn with_identity(self, at: &Path) -> Self {
        if self.git.knows_the_committer(at) { self } else { self.signed_as_assize() }
    }

    pub fn signed_as_assize(self) -> Self {
        self.config("user.name=Assize").config("user.email=assize@localhost")
    }

    /// Runs the command, and returns its standard output.
    pub fn run(self) -> Result<Vec<u8>, GitError> {
        self.finish(false).map(Option::unwrap_or_default)
    }

    /// Runs the command with its standard output in `file`, for output that may be huge.
    pub fn run_into(self, mut file: File) -> Result<(), GitError> {
        self.finish_into(&mut file, false).map(drop)
    }

    pub fn commit(self) -> Result<CommitId, GitError> {
        Ok(commit_id(&self.run()?))
    }

    pub fn text(self) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().into())
    }

    /// Runs a `config -z`, and returns each key with its value, the weakest first.
    pub fn pairs(self) -> Result<Vec<(String, String)>, GitError> {
        let listed = String::from_utf8_lossy(&self.yes_or_no()?.unwrap_or_default()).into_owned();
        // A key with no value means true.
        let pairs =
            listed.split_terminator('\0').map(|it| it.split_once('\n').unwrap_or((it, "true")));
        Ok(pairs.map(|(key, value)| (key.into(), value.into())).collect())
    }

    /// Runs a command that exits with 0 for yes and 1 for no.
    pub fn answer(self) -> Result<bool, GitError> {
        Ok(self.yes_or_no()?.is_some())
    }

    pub fn yes_or_no(self) -> Result<Option<Vec<u8>>, GitError> {
        self.finish(true)
    }

    fn finish(self, may_say_no: bool) -> Result<Option<Vec<u8>>, GitError> {
        let mut stdout = platform::memory_file()?;
        let said_yes = self.finish_into(&mut stdout, may_say_no)?;
        Ok(said_yes.then(|| last_bytes(&mut stdout, u64::MAX)).transpose()?)
    }

    /// Output goes to files, not pipes: git must not die of SIGPIPE with the daemon, and a hook's
    /// background child must not keep us reading.
    fn finish_into(mut self, stdout: &mut File, may_say_no: bool) -> Result<bool, GitError> {
        let mut stderr =
            if self.is_beside_another { platform::memory_file() } else { self.git.complaints() }?;
        let lock = self.git.lock.as_ref().map(|(lock, _)| lock.try_clone()).transpose()?;
        let stdin = self.input.take().or(lock);
        self.command.args(&self.arguments).stdin(stdin.map_or(Stdio::null(), Into::into));
        self.command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let verb = self.arguments[0].to_string_lossy().into_owned();
        let Some(status) = self.wait()? else {
            let limit = duration(self.git.timeout.as_millis() as u64);
            return Err(GitError::TimedOut { verb, limit });
        };
        match status.code() {
            Some(0) => Ok(true),
            Some(1) if may_say_no => Ok(false),
            _ => {
                let mut complaint = last_bytes(stdout, COMPLAINT_LIMIT / 4)?;
                complaint.extend(last_bytes(&mut stderr, COMPLAINT_LIMIT)?);
                let complaint = match String::from_utf8_lossy(&complaint).trim() {
                    "" => status.to_string(),
                    text => text.into(),
                };
                // git often says no more than that it could not write.
                self.git.ensure_room().and(Err(GitError::of(verb, status, complaint)))
            }
        }
    }

    /// Runs git to its end. Returns `None` on a timeout, after killing git and its hooks.
    fn wait(&mut self) -> Result<Option<ExitStatus>, GitError> {
        let mut child = self.command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => GitError::Missing,
            _ => error.into(),
        })?;
        let (git, (done, is_done)) = (self.git, mpsc::channel::<()>());
        std::thread::scope(|scope| {
            let watchdog = scope.spawn(move || {
                let late = is_done.recv_timeout(git.timeout) == Err(RecvTimeoutError::Timeout);
                late.then(|| platform::end_marked(MARKER, &git.marker))
            });
            let status = child.wait()?;
            drop(done);
            Ok(matches!(watchdog.join(), Ok(None)).then_some(status))
        })
    }
}

fn last_bytes(file: &mut File, limit: u64) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(limit)))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_ends_no_git_of_another_installation() {
        let [ours, theirs] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let wait_for_go = |at: &Path, timeout| {
            let git = Git::exclusive(&RepoPaths::of_export(at), "remote", timeout)?;
            let alias = "alias.wait=!touch began; until [ -e go ]; do sleep 0.02; done";
            git.call(at, "wait").config(alias).run()
        };
        std::thread::scope(|scope| {
            let patient = scope.spawn(|| wait_for_go(theirs.path(), Duration::from_secs(60)));
            while !theirs.path().join("began").exists() && !patient.is_finished() {
                std::thread::sleep(Duration::from_millis(5));
            }
            let hasty = wait_for_go(ours.path(), Duration::from_millis(50));
            fs::write(theirs.path().join("go"), "").unwrap();
            assert!(matches!(hasty, Err(GitError::TimedOut { .. })), "{hasty:?}");
            patient.join().unwrap().unwrap();
        });
    }
}
