//! The documents name only tests and pages that exist.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let found =
        paths.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

#[test]
fn each_invariant_names_tests_that_exist() {
    let sources = ["tests", "engine/src"].map(|it| files(&Path::new(ROOT).join(it), "rs")).concat();
    let code: String = sources.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let table = include_str!("../../ARCHITECTURE.md").split_once("## Invariants").unwrap().1;
    let rows = Vec::from_iter(table.lines().filter(|line| line.contains("**")));
    assert_eq!(rows.len(), 13);
    for row in rows {
        let names = Vec::from_iter(row.split('`').skip(1).step_by(2));
        assert!(!names.is_empty(), "{row}");
        names.iter().for_each(|name| assert!(code.contains(&format!("fn {name}(")), "{name}"));
    }
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let root = Path::new(ROOT);
    let pages = [
        files(&root.join("docs"), "md"),
        vec![root.join("README.md"), root.join("ARCHITECTURE.md")],
    ];
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in pages.concat() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?} links to {link}");
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{page:?} links to {link}");
        }
    }
}
