//! The files of a project as a checkout of a commit has them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::command::Git;
use super::filters;
use super::ignores::repository_top;
use crate::files::snapshot::{LeftOut, project_folder};
use crate::files::tree::file_name;
use crate::files::{Blobs, Entry, Hash, Mode, RelPath, Tree};
use crate::{
    Context, Error,
    OrRefused::{Failed, Refused},
    Refusable, Result, lock,
};

/// A larger object goes through a file, and not through memory.
const STREAMED_BYTES: u64 = 16 << 20;

/// The hash of each git object that has been read, by its id and the attributes that converted it. The commits of one
/// batch share most of theirs.
static HASHES: Mutex<BTreeMap<String, Hash>> = Mutex::new(BTreeMap::new());

struct Object {
    path: RelPath,
    mode: Mode,
    /// In [`HASHES`].
    key: String,
    size: u64,
}

/// The full id of `commit`, which may be anything that git takes for one.
pub fn resolve_commit(from: &Path, commit: &str) -> Result<String> {
    let unknown = |cause: &str| {
        let (commit, from) = (commit.escape_debug(), from.display());
        Error::input(format!("cannot find the commit `{commit}` in {from}: {cause}"))
    };
    let name = format!("{}^{{commit}}", commit.trim());
    match Git::at(&project_folder(from)?).output(&["rev-parse", "--verify", "--end-of-options", &name]) {
        Ok(id) => Ok(String::from_utf8_lossy(&id).trim().to_owned()),
        Err(Refused(output)) if output.contains("single revision") => Err(unknown("check its name, or fetch it")),
        Err(Refused(output)) => Err(unknown(output.lines().nth(1).unwrap_or(&output))),
        Err(Failed(error)) => Err(error),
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
    let mut git = Git::at(&from.join(prefix));
    git.0.set("GIT_ATTR_SOURCE", commit);
    let listing = git.output(&["ls-tree", "-r", "-l", "-z", commit])?;
    let (mut files, mut objects) = (Vec::new(), Vec::new());
    for (bits, id, size, path) in listing.split(|byte| *byte == 0).filter_map(|line| parse_line(prefix, line)) {
        if left_out.covers(path.as_str()) {
            continue;
        }
        let folder = from.join(path.as_str());
        match bits {
            "160000" if folder.join(".git").exists() && resolve_commit(&folder, id).is_ok() => {
                files.append(&mut read_commit(from, &format!("{path}/"), id, left_out, blobs)?);
            }
            "160000" => tracing::warn!("leaving out the submodule {path}, which has not fetched its commit {id}"),
            "120000" => objects.push(Object { path, mode: Mode::Link, key: id.into(), size }),
            "100755" => objects.push(Object { path, mode: Mode::Executable, key: id.into(), size }),
            _ => objects.push(Object { path, mode: Mode::File, key: id.into(), size }),
        }
    }
    let mut converted = BTreeMap::new();
    let has_attributes = objects.iter().any(|object| file_name(object.path.as_str()) == ".gitattributes");
    if filters::may_have_attributes(&git.0.dir, has_attributes) {
        let plain = objects.iter().filter(|object| object.mode != Mode::Link);
        converted = filters::converted(&git, plain.map(|object| &object.path.as_str()[prefix.len()..]))?;
    }
    let (mut raw, mut checked_out) = (BTreeSet::new(), Vec::new());
    for Object { path, key, size, .. } in &mut objects {
        let path = &path.as_str()[prefix.len()..];
        key.extend(converted.get(path).map(String::as_str));
        let known = lock(&HASHES).get(key).copied();
        if known.map_or(Ok(false), |hash| blobs.has(hash))? {
            continue;
        }
        if *size > STREAMED_BYTES || converted.contains_key(path) {
            checked_out.push((path, key.as_str()));
        } else {
            raw.insert(key.as_str());
        }
    }
    store_objects(&git, raw, blobs)?;
    store_checked_out(git, commit, &checked_out, blobs)?;
    let hashes = lock(&HASHES);
    for Object { path, mode, key, .. } in objects {
        let hash = *hashes.get(&key).ok_or_else(|| Error::machine(format!("git cannot read {path} at {commit}")))?;
        files.push((path, Entry { mode, hash }));
    }
    Ok(files)
}

/// A line is `MODE KIND ID SIZE`, a tab and the path.
fn parse_line<'a>(prefix: &str, line: &'a [u8]) -> Option<(&'a str, &'a str, u64, RelPath)> {
    let (head, path) = std::str::from_utf8(line).ok()?.split_once('\t')?;
    let mut fields = head.split_whitespace();
    let (bits, id, size) = (fields.next()?, fields.nth(1)?, fields.next()?.parse().unwrap_or(0));
    Some((bits, id, size, RelPath::new(&[prefix, path].concat()).ok()?))
}

/// Has git check `files` out through the user's filters, as Git LFS needs. Each is a path and its key in [`HASHES`].
fn store_checked_out(mut git: Git, commit: &str, files: &[(&str, &str)], blobs: &dyn Blobs) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let (scratch, folder) = (tempfile::tempdir().doing("make a temporary folder")?, git.0.dir.clone());
    git.0.set("GIT_INDEX_FILE", scratch.path().join("index"));
    // Nothing of the user's is to hear of this index.
    let settings = ["core.splitIndex=false", "core.sparseCheckout=false", "core.fsmonitor=false"];
    let hooks = format!("core.hooksPath={}", scratch.path().join("hooks").display());
    let settings = Vec::from_iter(settings.into_iter().chain([&*hooks]).flat_map(|setting| ["-c", setting]));
    let run = |args: &[&str], input: String| {
        let refused = |output| Err(Error::machine(format!("cannot check out the commit {commit}: {output}")));
        git.stream(&[&settings, args].concat(), input.into(), &mut |_| ()).on_refusal(refused)
    };
    let prefix = format!("--prefix={}/", scratch.path().join("files").display());
    run(&["read-tree", commit], String::new())?;
    run(&["checkout-index", &prefix, "-z", "--stdin"], files.iter().flat_map(|(path, _)| [*path, "\0"]).collect())?;
    let inner = repository_top(&folder).and_then(|top| folder.strip_prefix(top).ok()).unwrap_or(Path::new(""));
    let paths = Vec::from_iter(files.iter().map(|(path, _)| scratch.path().join("files").join(inner).join(path)));
    let hashes = blobs.put_files(&Vec::from_iter(paths.iter().map(PathBuf::as_path)))?;
    lock(&HASHES).extend(files.iter().map(|(_, key)| (*key).to_owned()).zip(hashes));
    Ok(())
}

fn store_objects(git: &Git, ids: BTreeSet<&str>, blobs: &dyn Blobs) -> Result<()> {
    let request: String = ids.into_iter().flat_map(|id| [id, "\n"]).collect();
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
    git.stream(&["cat-file", "--batch"], request.into(), &mut receive)?;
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
