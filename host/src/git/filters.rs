//! Git's filters and line ends. They are the user's, so git runs in the user's repository and writes nothing there.

use std::collections::BTreeMap;
use std::path::Path;

use super::command::Git;
use super::ignores::{is_versioned, repository_top};
use crate::files::{Blobs, Entry, LARGEST_TEXT, Mode, Patch, Tree, lines};
use crate::{
    Context,
    OrRefused::{self, Refused},
    Refusable, Result,
};

/// Those of `paths` that a checkout converts whatever they hold, each with the attributes that say how.
pub fn converted<'a>(git: &Git, paths: impl Iterator<Item = &'a str>) -> Result<BTreeMap<String, String>> {
    let (request, mut answer): (String, _) = (paths.flat_map(|path| [path, "\0"]).collect(), Vec::new());
    let args = ["check-attr", "--all", "-z", "--stdin"];
    git.stream(&args, request.into(), &mut |bytes| answer.extend_from_slice(bytes))?;
    let (answer, mut found) = (String::from_utf8_lossy(&answer), BTreeMap::<_, String>::new());
    for [path, name, value] in Vec::from_iter(answer.split('\0')).as_chunks().0 {
        if let ("filter" | "ident" | "working-tree-encoding", _) | ("eol", "crlf") = (*name, *value)
            && *value != "unset"
        {
            found.entry((*path).to_owned()).or_default().push_str(&format!("{name}={value} "));
        }
    }
    Ok(found)
}

/// Whether an attribute can apply to the files of `from`. One in a subfolder's repository may lie above them.
pub fn may_have_attributes(from: &Path, has_own: bool) -> bool {
    has_own || !from.join(".git").is_dir() || from.join(".git/info/attributes").exists()
}

/// Makes each file of `patch` what a commit and a checkout would make of it, and names those that this changed.
/// A filter may refuse a file.
pub fn check_out(
    from: &Path,
    start: &Tree,
    patch: &mut Patch,
    blobs: &dyn Blobs,
) -> Result<Vec<String>, OrRefused<String>> {
    let is_file = |entry: &Entry| entry.mode != Mode::Link;
    let files: Vec<_> =
        patch.0.iter().filter_map(|(path, it)| Some((path.clone(), it.after.filter(is_file)?))).collect();
    let Some(top) = repository_top(from).filter(|_| !files.is_empty() && is_versioned(from)) else {
        return Ok(Vec::new());
    };
    let mut attributes = BTreeMap::new();
    if may_have_attributes(from, start.folders_with(".gitattributes").next().is_some()) {
        attributes = converted(&Git::at(from), files.iter().map(|(path, _)| path.as_str()))?;
    }
    let mut rewritten = Vec::new();
    for (path, after) in files {
        let (written, attributes) = (blobs.get(after.hash)?, attributes.get(path.as_str()));
        let has_crlf = || !lines::is_binary(&written) && written.windows(2).any(|pair| pair == b"\r\n");
        // Git LFS gives back what it was given, and would keep a copy in the user's repository.
        if attributes.map_or_else(|| !has_crlf(), |attributes| attributes.contains("filter=lfs ")) {
            continue;
        }
        let place = from.strip_prefix(top).at("find", from)?.join(path.as_str());
        let checked_out = match round_trip(top, &place, &written) {
            Ok(bytes) if bytes == written => continue,
            Ok(bytes) => bytes,
            Err(Refused(output)) => return Err(Refused(format!("Git would not commit `{path}`: {output}"))),
            Err(failed) => return Err(failed),
        };
        // A file that git would convert as the project has it is left so, or the patch would touch every line.
        if let Some(before) = start.get(path.as_str()).filter(is_file)
            && blobs.size(before.hash)? <= LARGEST_TEXT
        {
            let before = blobs.get(before.hash)?;
            if round_trip(top, &place, &before).unless_refused()? != Some(before) {
                continue;
            }
        }
        let after = Some(Entry { hash: blobs.put(&checked_out)?, ..after });
        patch.0.entry(path.clone()).and_modify(|change| change.after = after);
        rewritten.push(path.to_string());
    }
    patch.0.retain(|_, change| change.before != change.after);
    Ok(rewritten)
}

/// `bytes` as a checkout gives them, once they have been committed at `path` of the repository in `top`.
fn round_trip(top: &Path, path: &Path, bytes: &[u8]) -> Result<Vec<u8>, OrRefused<String>> {
    let (objects, mut git, mut id) = (tempfile::tempdir().doing("make a temporary folder")?, Git::at(top), Vec::new());
    git.0.set("GIT_OBJECT_DIRECTORY", objects.path());
    let path = format!("--path={}", path.display());
    let store = ["-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", &path];
    git.stream(&store, bytes.to_vec(), &mut |printed| id.extend_from_slice(printed))?;
    git.output(&["cat-file", "--filters", &path, String::from_utf8_lossy(&id).trim()])
}
