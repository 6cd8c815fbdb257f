//! Throwaway repositories for this crate's tests.

use std::fs;
use std::path::Path;

use assize_core::input::Submission;
use assize_projections::config::{Config, Problem};
use tempfile::TempDir;

use super::load::load_over;
use super::{Loaded, read_ticket};

pub struct Repository(TempDir);

impl Repository {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with_config(text: &str) -> Self {
        Self::empty().with("config.yaml", text)
    }

    /// Adds a file, named from `.agents/assize`. The user's defaults are under `../home`.
    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let name = name.strip_prefix("../").map_or_else(|| format!("assize/{name}"), Into::into);
        let path = self.root().join(".agents").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn load(&self) -> Loaded {
        load_over(self.root(), Some(&self.root().join(".agents/home")))
    }

    pub fn config(&self) -> Config {
        self.load().config.unwrap()
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.load().config.unwrap_err()
    }

    pub fn faults(&self) -> Vec<String> {
        summarise(&self.problems())
    }
}

/// A repository whose flow `x` is `flow`.
pub fn config_with_flow(config: &str, flow: &str) -> Repository {
    Repository::with_config(config).with("flows/x.yaml", flow)
}

/// Reads `content` as the ticket `t.md`.
pub fn ticket(content: impl AsRef<[u8]>) -> Submission {
    let repository = Repository::empty().with("t.md", content);
    read_ticket(&repository.root().join(".agents/assize/t.md"), "t.md")
}

/// Formats each problem as `file:line: message`, with files named from `.agents/assize`.
pub fn summarise(problems: &[Problem]) -> Vec<String> {
    let summarise = |problem: &Problem| {
        assert!(!problem.hint.is_empty(), "{problem}");
        let file = problem.file.strip_prefix(".agents/assize/").unwrap_or(&problem.file);
        format!("{file}:{}: {}", problem.line, problem.message)
    };
    problems.iter().map(summarise).collect()
}

/// The ways in which editors save `text`.
pub fn encodings(text: &str) -> [Vec<u8>; 5] {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    let cr = text.replace('\n', "\r");
    [
        crlf.into(),
        cr.into(),
        marked.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ]
}
