//! Project files.

use std::collections::BTreeMap;

use assize_projections::config::Project;

use super::field::Field;
use super::files::Files;
use super::frontmatter;
use super::report::quote;

pub(super) fn read_directory(files: &mut Files, directory: &str) -> BTreeMap<String, Project> {
    let mut projects: BTreeMap<String, Project> = BTreeMap::new();
    for (stem, file) in files.list(directory, &["md"]) {
        files.read(&file, |_, text, report| {
            let document = frontmatter::split(&text, report)?;
            let frontmatter =
                Field::root("the frontmatter", document.frontmatter.as_ref()?, report);
            let table = frontmatter.table(&["id", "title"])?;
            let title = table.read("title", Field::text).or(document.heading().map(Into::into));
            let id = table.get("id").map_or(Some(stem), Field::text)?;
            if let Some(other) = projects.get(&id).and_then(|project| project.file.as_ref()) {
                let line = table.get("id").map_or(0, Field::line);
                let message = format!("{other} is the project {} too", quote(&id));
                report.add(line, message, "give each file its own `id`");
            }
            let title = title.unwrap_or_else(|| id.clone());
            projects.insert(id, Project::new(title, Some(file.clone())))
        });
    }
    projects
}

#[cfg(test)]
mod tests {
    use crate::testing::Repository;

    #[test]
    fn a_project_is_named_by_its_id_or_else_its_file() {
        let repository = Repository::with_config("")
            .with("projects/a.md", "---\nID: web\ntitle: The site\n---\n")
            .with("projects/api.md", "# The API\n")
            .with("projects/bare.md", "")
            .with("projects/notes.txt", "not a project");
        let projects = repository.config().projects;
        let titles = projects.iter().map(|(id, project)| format!("{id}: {}", project.title));
        assert_eq!(
            Vec::from_iter(titles),
            ["api: The API", "bare: bare", "default: Default", "web: The site"]
        );
        assert_eq!(projects["web"].file.as_deref(), Some(".agents/assize/projects/a.md"));
    }

    #[test]
    fn two_files_cannot_be_one_project() {
        let repository = Repository::with_config("")
            .with("projects/a.md", "")
            .with("projects/b.md", "---\nid: a\ntitel: B\n---\n");
        assert_eq!(
            repository.faults(),
            [
                "projects/b.md:2: .agents/assize/projects/a.md is the project `a` too",
                "projects/b.md:3: unknown key `titel` in the frontmatter",
            ]
        );
    }
}
