//! Telling from a command's output that it failed for want of a file which the project has and the workspace lacks.

use std::path::Path;

use super::leased::Workspace;
use super::relative_paths;
use crate::Result;
use crate::files::conventions::is_litter;
use crate::files::disk::{self, Stamp};
use crate::files::tree::{ancestors, file_name};
use crate::files::{Blobs, Tree};
use crate::git::ignores::Ignores;
use crate::git::partial;
use crate::secrets::is_env_file;

/// How tools say that a file is not there, and that a module is not.
const NO_FILE: [&str; 11] = [
    "no such file",
    "enoent",
    "not found",
    "notfound",
    "does not exist",
    "doesn't exist",
    "cannot open",
    "can't open",
    "cannot find",
    "could not find",
    "no rule to make",
];
const NO_MODULE: [&str; 7] = [
    "no module named",
    "cannot import name",
    "cannot find module",
    "cannot find package",
    "not resolve",
    "failed to resolve",
    "cannot load such file",
];
/// How they say that they go on without it.
const HARMLESS: [&str; 7] = ["warn", "info", "skip", "ignoring", "continuing", "using default", "falling back"];
const UTILITIES: &str = "cat ls grep rm cp mv stat find head tail sed awk chmod";
const MOST_MENTIONS: usize = 500;

/// A word of a complaint that may be a path.
struct Mention {
    /// With no `./` or `../` at its start.
    path: String,
    /// If so, it may lack its extension.
    is_module: bool,
}

impl Mention {
    fn all(output: &str) -> Vec<Self> {
        let mut found = Vec::new();
        // The engine's own remarks come last, in brackets.
        let last =
            output.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with('[') && !line.starts_with("make"));
        for line in output.lines().filter(|line| !is_of_a_utility(line) || Some(*line) == last) {
            let lower = line.to_ascii_lowercase();
            let is_module = NO_MODULE.iter().any(|words| lower.contains(words));
            let opens_a_word = |(place, _): (usize, _)| place == 0 || lower[..place].ends_with([' ', '[', ':']);
            let is_harmless = || HARMLESS.iter().any(|words| lower.match_indices(words).any(opens_a_word));
            if !is_module && !NO_FILE.iter().any(|words| lower.contains(words)) || is_harmless() {
                continue;
            }
            for word in line.split(|letter: char| letter.is_whitespace() || "()[]{}<>,;:=".contains(letter)) {
                let bare = word.trim_end_matches('.').trim_matches(['\'', '"', '`', '‘', '’']);
                // A plain word of the sentence may also be the name of a folder.
                if bare.len() == word.trim_end_matches('.').len() && !bare.contains(['/', '.']) {
                    continue;
                }
                let path = bare.trim_start_matches("../").trim_start_matches("./").trim_end_matches('/');
                let dotted = (is_module && !path.contains('/')).then(|| path.replace('.', "/"));
                let paths = dotted.into_iter().chain([path.to_owned()]).filter(|path| !path.is_empty());
                found.extend(paths.map(|path| Self { path, is_module }));
            }
        }
        found.truncate(MOST_MENTIONS);
        found
    }

    /// Whether it can mean the file or folder `path`, from whatever folder the command was in.
    fn means(&self, path: &str) -> bool {
        let name = file_name(path);
        let stem = name.split_once('.').map(|(stem, _)| &path[..path.len() - name.len() + stem.len()]);
        stem.filter(|_| self.is_module).into_iter().chain([path]).any(|path| ends_in(path, &self.path))
    }

    /// Whether it can mean something that lies in `folder` of the project.
    fn leads_into(&self, folder: &str, from: &Path) -> bool {
        ancestors(&self.path).filter(|way| ends_in(folder, way)).any(|way| {
            let inner = format!("{folder}{}", &self.path[way.len()..]);
            let neighbours = from.join(&inner).parent().and_then(|holder| disk::children(holder).ok());
            let mut names = neighbours.iter().flatten().filter_map(|path| path.strip_prefix(from).ok()?.to_str());
            names.any(|path| self.means(path))
        })
    }
}

/// A script goes on after such a complaint, so that is the cause of its failure only where nothing follows.
fn is_of_a_utility(line: &str) -> bool {
    line.split_once(": ").is_some_and(|(program, _)| UTILITIES.split(' ').any(|name| name == program))
}

fn ends_in(path: &str, end: &str) -> bool {
    path.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

impl Workspace {
    /// A sentence on the file that `output` complains of and on the remedy, where the starting files left it out.
    /// Call it while the workspace is as the command left it, since the command may make such a file itself.
    pub fn missing_file(&self, start: &Tree, output: &str, blobs: &dyn Blobs) -> Result<Option<String>> {
        let mentions = Mention::all(&relative_paths(output));
        let Some(from) = self.from.as_ref().filter(|_| !mentions.is_empty()) else { return Ok(None) };
        let is_lacking = |path: &str| self.root().join(path).symlink_metadata().is_err();
        for module in partial::missing_submodules(start, blobs)? {
            let leads_there = |it: &Mention| it.means(&module) || ancestors(&it.path).any(|way| ends_in(&module, way));
            if mentions.iter().any(leads_there) {
                return Ok(Some(partial::about_submodule(&module)));
            }
        }
        let is_meant = |path: &str| is_lacking(path) && mentions.iter().any(|mention| mention.means(path));
        let sparse = partial::outside_sparse_checkout(from)?;
        if let Some(path) = sparse.iter().flat_map(|path| ancestors(path).chain([&**path])).find(|path| is_meant(path))
        {
            return Ok(Some(format!(
                "{path} lies outside your sparse checkout, so the workspace lacks it: add it with `git sparse-checkout add`"
            )));
        }
        let (ignores, withheld) = (Ignores::new(start, Some(from), blobs)?, self.recipe.left_out(from));
        let is_left_out = |path: &str, stamp: &Stamp| {
            let name = file_name(path);
            let cannot_be_kept = withheld.covers(path) || is_litter(name) || self.caches.covers(path);
            !start.contains(path) && !cannot_be_kept && (is_env_file(name) || ignores.hides(path, stamp.is_folder()))
        };
        let found = disk::walk(from, |path, _| start.contains(path))?.found;
        let mut left_out = found.iter().filter(|(path, stamp)| is_left_out(path, stamp) && is_lacking(path));
        let is_named = |path: &str| mentions.iter().any(|it| it.means(path) || it.leads_into(path, from));
        Ok(left_out.find(|(path, _)| is_named(path)).map(|(path, _)| {
            format!(
                "your folder has {path}, which is not committed, so the workspace lacks it: name it in \
                 `workspace.keep`, or have `workspace.setup` make it"
            )
        }))
    }
}
