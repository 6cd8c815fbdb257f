//! A worktree for an untrusted commit, in which none of its author's code runs automatically.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::WorktreeHandle;
use super::command::GitError;
use super::workspace::ignore_missing;

/// Files and folders from which agents' programs take hooks, plugins, servers or instructions.
/// Their own switches for ignoring a project's settings are not all to be relied on.
const AGENT_SETTINGS: [&str; 17] = [
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".env",
    ".gemini",
    ".mcp.json",
    ".opencode",
    ".openhands",
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.local.md",
    "CLAUDE.md",
    "CONTEXT.md",
    "GEMINI.md",
    "opencode.json",
    "opencode.jsonc",
];

/// Turns git hooks off for a process in an untrusted worktree. If `core.hooksPath` is relative,
/// even `git status` would run the author's hooks.
pub fn disarm_hooks(environment: &mut BTreeMap<OsString, OsString>) {
    let count = environment.get(OsStr::new("GIT_CONFIG_COUNT"));
    let count: u32 = count.and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
    environment.insert(format!("GIT_CONFIG_KEY_{count}").into(), "core.hooksPath".into());
    environment.insert(format!("GIT_CONFIG_VALUE_{count}").into(), "/dev/null".into());
    environment.insert("GIT_CONFIG_COUNT".into(), count.saturating_add(1).to_string().into());
}

impl WorktreeHandle<'_> {
    /// Checks out every file but agents' settings, with no hook and no submodule. git does not
    /// report those files as deleted, and `git diff` between commits still shows changes to them.
    pub(super) fn fill_with_care(&self, path: &Path) -> Result<(), GitError> {
        self.git
            .call(path, "reset --quiet --hard --no-recurse-submodules")
            .without_hooks()
            .run()?;
        let listed = self.git.call(path, "ls-files -z").run()?;
        let is_setting =
            |part: &[u8]| AGENT_SETTINGS.iter().any(|it| part.eq_ignore_ascii_case(it.as_bytes()));
        let files = listed.split(|byte| *byte == 0);
        let settings = files.filter(|file| file.split(|byte| *byte == b'/').any(is_setting));
        for some in Vec::from_iter(settings.map(OsStr::from_bytes)).chunks(200) {
            self.git
                .call(path, "update-index --skip-worktree --")
                .without_hooks()
                .args(some)
                .run()?;
            // Skip submodules, which are empty folders here.
            for file in
                some.iter().map(|file| path.join(file)).filter(|it| it.is_symlink() || !it.is_dir())
            {
                ignore_missing(std::fs::remove_file(file))?;
            }
        }
        Ok(())
    }
}
