//! Finding a repository's config, and reading all of its files as one value.

use std::path::{Path, PathBuf};

use assize_host::paths::xdg_dir;
use assize_projections::config::{Config, Problem};

use super::files::Files;
use super::report::digest;
use super::settings::Settings;
use super::{OWN_DIRECTORY, SLOOP_DIRECTORY, flow, project};

/// The result of reading a repository's config files.
#[derive(Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The config, or else the problems of all its files, sorted.
    pub config: Result<Config, Vec<Problem>>,
    /// Each file and directory, present or not, whose change could alter `config`.
    pub sources: Vec<PathBuf>,
    /// The variable that holds the database's address, if the log is in PostgreSQL. It is kept out
    /// of `config`, so that moving the log changes no state, and is set even if other keys have
    /// errors.
    pub postgres_url_env: Option<String>,
}

/// The directory that holds the repository's `config.yaml`: ours, or else sloop's.
pub fn directory(root: &Path) -> Option<PathBuf> {
    find(root).map(|directory| root.join(directory))
}

pub(super) fn find(root: &Path) -> Option<&'static str> {
    let has_config = |name: &&str| root.join(name).join("config.yaml").symlink_metadata().is_ok();
    [OWN_DIRECTORY, SLOOP_DIRECTORY].into_iter().find(has_config)
}

/// Reads the config of the repository at `root`, over the user's defaults.
pub fn load(root: &Path) -> Loaded {
    load_over(root, xdg_dir("XDG_CONFIG_HOME", ".config").as_deref())
}

/// Reads the config without the user's defaults, which differ between the machines of a cluster.
pub fn load_shared(root: &Path) -> Loaded {
    load_over(root, None)
}

pub(super) fn load_over(root: &Path, config_home: Option<&Path>) -> Loaded {
    let mut files = Files::new(root);
    let own_file = format!("{OWN_DIRECTORY}/config.yaml");
    files.watch(&own_file);
    let (config, postgres_url_env) = match find(root) {
        Some(directory) => read(&mut files, directory, config_home),
        None => {
            files.watch(&format!("{SLOOP_DIRECTORY}/config.yaml"));
            files.fault(&own_file, "there is no such file", "run `assize init` to create it");
            (Config::default(), None)
        }
    };
    let Files { sources, problems, .. } = files;
    let config = if problems.is_empty() { Ok(config) } else { Err(digest(problems)) };
    Loaded { config, postgres_url_env, sources: sources.into_iter().collect() }
}

fn read(
    files: &mut Files,
    directory: &'static str,
    config_home: Option<&Path>,
) -> (Config, Option<String>) {
    let mut settings = Settings::new(directory);
    if let Some(home) = config_home {
        let product = if settings.config.sloop_compatible { "sloop" } else { "assize" };
        let name = home.join(product).join("config.yaml");
        files.read_yaml(&name.to_string_lossy(), |_, file| settings.read_user_defaults(file));
    }
    let problems_before = files.problems.len();
    files.read_yaml(&format!("{directory}/config.yaml"), |_, file| settings.read(file));
    settings.complete = files.problems.len() == problems_before;

    let flows = flow::read_directory(files, &settings);
    let Settings { mut config, project_dir, postgres_url_env, .. } = settings;
    config.flows = flows;
    // A broken flow already has its own error, and must not also be reported as missing.
    if files.problems.is_empty() {
        for (message, hint) in super::services::flow_faults(&config) {
            files.fault(&format!("{directory}/config.yaml"), message, hint);
        }
    }
    config.projects.extend(project::read_directory(files, &project_dir));
    config.instructions = files.read(&format!("{directory}/instructions.md"), |_, text, _| {
        Some(text).filter(|text| !text.trim().is_empty())
    });
    (config, postgres_url_env)
}

#[cfg(test)]
mod tests;
