//! Bringing a private directory's new objects into the user's repository.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use assize_host::paths::RepoPaths;
use assize_projections::ids::CommitId;

use super::make::quoted;
use crate::files;
use crate::git::command::{Git, GitError};

/// What comes out of a sandbox may be a forgery of an object that the user has, so git hashes it again.
pub(super) fn bring_over(
    git: &Git,
    repo: &RepoPaths,
    at: &Path,
    is_sandboxed: bool,
) -> Result<(), GitError> {
    let store = at.join("objects");
    let found = files::plain_files(&store);
    let loose =
        Vec::from_iter(found.iter().filter_map(|file| Some((file, loose_id(&store, file)?))));
    // A pack without an index was cut short.
    let is_a_pack = |it: &&PathBuf| {
        it.extension().is_some_and(|it| it == "pack") && found.contains(&it.with_extension("idx"))
    };
    let packs = Vec::from_iter(found.iter().filter(is_a_pack));
    if is_sandboxed {
        rehash(git, repo, &store, loose.iter().map(|(_, id)| id))?;
        for pack in packs {
            let index = git.call(&repo.root, "index-pack --stdin").input(File::open(pack)?);
            index.args(pack.with_extension("promisor").exists().then_some("--promisor")).run()?;
        }
    } else {
        // git sees a pack as soon as it has an index, so that comes last.
        let parts = packs
            .iter()
            .flat_map(|pack| ["promisor", "pack", "idx"].map(|it| pack.with_extension(it)));
        for file in parts.chain(loose.iter().map(|(file, _)| (*file).clone())) {
            files::for_each_file(
                at,
                file.strip_prefix(at).unwrap_or(&file),
                &repo.git_dir,
                files::link,
            )?;
        }
    }
    Ok(files::for_each_file(at, "lfs/objects", &repo.git_dir, files::link)?)
}

fn loose_id(store: &Path, file: &Path) -> Option<CommitId> {
    let (first, rest) = file.strip_prefix(store).ok()?.to_str()?.split_once('/')?;
    CommitId::parse(&format!("{first}{rest}")).filter(|_| first.len() == 2)
}

fn rehash<'a>(
    git: &Git,
    repo: &RepoPaths,
    store: &Path,
    ids: impl Iterator<Item = &'a CommitId>,
) -> Result<(), GitError> {
    let ids = String::from_iter(ids.map(|id| format!("{id}\n")));
    if ids.is_empty() {
        return Ok(());
    }
    let (list, pack) = (git.scratch_file()?, git.scratch_file()?);
    fs::write(&list, ids)?;
    let packing = git.call(&repo.root, "pack-objects --quiet --stdout --window=0 --compression=0");
    let packing = packing.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(store));
    packing.input(list.reopen()?).run_into(pack.reopen()?)?;
    git.call(&repo.root, "unpack-objects -q").input(pack.reopen()?).run().map(drop)
}
