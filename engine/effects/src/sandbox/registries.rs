//! Asking a repository's package managers where they download from.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use assize_host::paths::{RepoPaths, xdg_dir};
use regex_lite::Regex;
use serde_json::Value;

use super::agents::host_of;

/// The files that show a manager to be in use, and the command whose output has its addresses.
const QUESTIONS: [(&str, &str); 4] = [
    ("package.json", "npm config get registry"),
    ("go.mod", "go env GOPROXY GOSUMDB"),
    (PYTHON, "python3 -m pip config list"),
    // Only a download shows where the index keeps its files.
    (
        PYTHON,
        "python3 -m pip download --verbose --verbose --no-deps --no-cache-dir --retries 0 --timeout 5 --only-binary :all: --dest {folder} pip",
    ),
];
const PYTHON: &str = "pyproject.toml setup.py setup.cfg requirements.txt requirements-dev.txt";

/// The hosts from which the repository's dependencies come. This may take some seconds.
pub fn hosts(repo: &RepoPaths) -> Vec<String> {
    let (Ok(folder), Ok(address)) = (tempfile::tempdir(), Regex::new(r#"https?://[^\s"'/,|]+"#))
    else {
        return Vec::new();
    };
    let (mut said, has) =
        (String::new(), |files: &str| files.split(' ').any(|it| repo.root.join(it).exists()));
    for (_, command) in QUESTIONS.iter().filter(|(files, _)| has(files)) {
        let argv = Vec::from_iter(
            command.split(' ').map(|it| it.replace("{folder}", &folder.path().to_string_lossy())),
        );
        let printed = crate::hook::run(repo, &argv, &Value::Null).unwrap_or_default();
        for line in String::from_utf8_lossy(&printed).lines().filter(|it| names_a_source(it)) {
            // go names its database of checksums without a scheme.
            let is_bare = command.starts_with("go ") && line.contains('.') && !line.contains("://");
            said += &format!("{}{line}\n", if is_bare { "https://" } else { "" });
        }
    }
    if has("Cargo.toml") {
        said.extend(of_cargo());
    }
    let locked = fs::read_to_string(repo.root.join("uv.lock")).unwrap_or_default();
    said.extend(
        locked
            .lines()
            .filter(|it| it.contains("url = ") || it.contains("registry = "))
            .map(|it| format!("{it}\n")),
    );
    let found = address.find_iter(&said).filter_map(|it| host_of(it.as_str()));
    Vec::from_iter(BTreeSet::from_iter(found))
}

/// pip also prints every link that it passes over, and whatever those say.
fn names_a_source(line: &str) -> bool {
    !line.contains("kipping link") && !line.contains("Link requires")
}

/// cargo has no command for this, but keeps a folder for each index, named after its host.
fn of_cargo() -> impl Iterator<Item = String> {
    let indexes = xdg_dir("CARGO_HOME", ".cargo")
        .and_then(|home| fs::read_dir(home.join("registry/index")).ok());
    let describe = |index: PathBuf| {
        let settings: Value =
            serde_json::from_slice(&fs::read(index.join("config.json")).ok()?).ok()?;
        let (host, _hash) = index.file_name()?.to_str()?.rsplit_once('-')?;
        // The name leaves out the port, without which an address is of no use.
        let index =
            if host.contains(char::is_alphabetic) && host != "localhost" { host } else { "" };
        Some(format!("https://{index}\n{}\n", settings["dl"].as_str()?))
    };
    indexes.into_iter().flatten().flatten().filter_map(move |index| describe(index.path()))
}
