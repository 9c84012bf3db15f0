//! The files of a project as they were at a commit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::git::Git;
use super::snapshot::{LeftOut, project_folder};
use super::tree::{Entry, Mode, RelPath, Tree};
use crate::blobs::{Blobs, Hash};
use crate::error::{Error, Result};
use crate::lock;

/// The hash of each git object that has been read. The commits of one batch share most of theirs.
static HASHES: Mutex<BTreeMap<String, Hash>> = Mutex::new(BTreeMap::new());

/// The full id of `commit`, which may be anything that git takes for one.
pub fn resolve_commit(from: &Path, commit: &str) -> Result<String> {
    let unknown = |cause: &str| {
        let (commit, from) = (commit.escape_debug(), from.display());
        Error::input(format!("cannot find the commit `{commit}` in {from}: {cause}"))
    };
    let name = format!("{}^{{commit}}", commit.trim());
    match Git::at(&project_folder(from)?).output(&["rev-parse", "--verify", "--end-of-options", &name])? {
        Ok(id) => Ok(String::from_utf8_lossy(&id).trim().to_owned()),
        Err(said) if said.contains("single revision") => Err(unknown("check its name, or fetch it")),
        Err(said) => Err(unknown(said.lines().nth(1).unwrap_or(&said))),
    }
}

/// Stores the files that `from` held at `commit`.
pub fn snapshot_at(from: &Path, commit: &str, leave_out: &[PathBuf], blobs: &dyn Blobs) -> Result<Tree> {
    let from = project_folder(from)?;
    let left_out = LeftOut::new(&from, leave_out.iter().map(PathBuf::as_path));
    let files = read_commit(&from, "", &resolve_commit(&from, commit)?, &left_out, blobs)?;
    let tree = Tree::default().edit(files.into_iter().map(|(path, entry)| (path, Some(entry))));
    tree.store(blobs)?;
    Ok(tree)
}

fn read_commit(
    from: &Path,
    prefix: &str,
    commit: &str,
    left_out: &LeftOut,
    blobs: &dyn Blobs,
) -> Result<Vec<(RelPath, Entry)>> {
    let git = Git::at(&from.join(prefix));
    let listing = git.output(&["ls-tree", "-r", "-z", commit])?.map_err(Error::machine)?;
    let (mut files, mut objects) = (Vec::new(), Vec::new());
    for (bits, id, path) in listing.split(|byte| *byte == 0).filter_map(|line| parse_line(prefix, line)) {
        if left_out.covers(path.as_str()) {
            continue;
        }
        let folder = from.join(path.as_str());
        match bits {
            "160000" if folder.join(".git").exists() && resolve_commit(&folder, id).is_ok() => {
                files.append(&mut read_commit(from, &format!("{path}/"), id, left_out, blobs)?);
            }
            "160000" => tracing::warn!("leaving out the submodule {path}, which has not fetched its commit {id}"),
            "120000" => objects.push((path, Mode::Link, id)),
            "100755" => objects.push((path, Mode::Executable, id)),
            _ => objects.push((path, Mode::File, id)),
        }
    }
    store_objects(&git, objects.iter().map(|(_, _, id)| *id).collect(), blobs)?;
    let hashes = lock(&HASHES);
    for (path, mode, id) in objects {
        let hash = *hashes.get(id).ok_or_else(|| Error::machine(format!("git cannot read {path} at {commit}")))?;
        files.push((path, Entry { mode, hash }));
    }
    Ok(files)
}

/// A line is `MODE KIND ID`, a tab and the path.
fn parse_line<'a>(prefix: &str, line: &'a [u8]) -> Option<(&'a str, &'a str, RelPath)> {
    let (head, path) = std::str::from_utf8(line).ok()?.split_once('\t')?;
    let mut fields = head.split(' ');
    Some((fields.next()?, fields.nth(1)?, RelPath::new(&[prefix, path].concat()).ok()?))
}

fn store_objects(git: &Git, ids: BTreeSet<&str>, blobs: &dyn Blobs) -> Result<()> {
    let mut request = String::new();
    for id in ids {
        let known = lock(&HASHES).get(id).copied();
        if !known.map_or(Ok(false), |hash| blobs.has(hash))? {
            request.extend([id, "\n"]);
        }
    }
    if request.is_empty() {
        return Ok(());
    }
    let (mut pending, mut outcome) = (Vec::new(), Ok(()));
    let mut receive = |bytes: &[u8]| {
        if outcome.is_ok() {
            pending.extend_from_slice(bytes);
            outcome = store_complete(&mut pending, blobs);
        }
    };
    git.stream(&["cat-file", "--batch"], request.into(), &mut receive)?.map_err(Error::machine)?;
    outcome
}

/// Takes each whole object off the front of `pending`: a line `ID blob SIZE`, the content and a line end.
fn store_complete(pending: &mut Vec<u8>, blobs: &dyn Blobs) -> Result<()> {
    let mut rest = &pending[..];
    while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
        let header = String::from_utf8_lossy(&rest[..end]);
        let fields = header.split_once(" blob ").and_then(|(id, size)| Some((id, size.parse::<usize>().ok()?)));
        let (id, size) = fields.ok_or_else(|| Error::machine(format!("git cannot read an object: {header}")))?;
        let Some((content, [_, tail @ ..])) = rest[end + 1..].split_at_checked(size) else { break };
        let hash = blobs.put(content)?;
        lock(&HASHES).insert(id.to_owned(), hash);
        rest = tail;
    }
    pending.drain(..pending.len() - rest.len());
    Ok(())
}
