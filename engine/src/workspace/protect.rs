//! Which changes of an agent's are discarded.

use std::collections::BTreeSet;

use super::conventions::{RUNNER_PATHS, configures_runner, is_test, runner_module, tests_among};
use super::globs::Globs;
use super::manifests;
use super::tree::{Change, Mode, Patch, RelPath, Tree, ancestors, file_name, link_destination};
use crate::blobs::Blobs;
use crate::error::Result;

/// How many paths of one kind a prompt names.
const NAMED: usize = 12;

#[derive(Debug, Clone)]
pub struct Protection {
    /// `None` is the default: the tests that exist, and the configuration of test runners.
    protect: Option<(Vec<String>, Globs)>,
    allow: (Vec<String>, Globs),
    always: BTreeSet<RelPath>,
    start: Tree,
}

impl Protection {
    pub fn new(protect: Option<&[String]>, allow: &[String], always: &[RelPath], start: &Tree) -> Result<Self> {
        let read = |key, patterns: &[String]| Globs::of_key(key, patterns).map(|globs| (patterns.to_vec(), globs));
        Ok(Self {
            protect: protect.map(|patterns| read("workspace.protect", patterns)).transpose()?,
            allow: read("--allow", allow)?,
            always: always.iter().cloned().collect(),
            start: start.clone(),
        })
    }

    /// Whether every change to `path` is discarded.
    pub fn covers(&self, path: &str) -> bool {
        let named = || self.protect.as_ref().map_or_else(|| self.by_default(path), |(_, globs)| globs.matches(path));
        self.is_always(path) || (named() && !self.allows(path))
    }

    /// Whether `path` is protected whatever `allow` says.
    pub fn is_always(&self, path: &str) -> bool {
        ancestors(path).chain([path]).any(|path| self.always.contains(path))
    }

    /// The changes that stand, and the paths of those that do not.
    pub fn split(&self, mut patch: Patch, blobs: &dyn Blobs) -> Result<(Patch, Vec<String>)> {
        let linked = self.linked(blobs)?;
        let is_linked = |path: &str| ancestors(path).chain([path]).any(|path| linked.contains(path));
        let mut discarded = BTreeSet::new();
        for (path, change) in &patch.0 {
            let name = path.as_str();
            if self.covers(name)
                || is_linked(name)
                || self.takes_place(name, change)
                || self.retunes(name, change, blobs)?
            {
                discarded.insert(path.clone());
            }
        }
        patch.0.retain(|path, _| !discarded.contains(path));
        // A file or folder that stays leaves no room for what was to replace it.
        let stays = |path: &str| discarded.contains(path) && self.start.get(path).is_some();
        let is_crowded_out = |path: &RelPath, change: &mut Change| {
            let mut rivals = ancestors(path.as_str()).chain(self.start.inside(path.as_str()).map(RelPath::as_str));
            change.after.is_some() && rivals.any(stays)
        };
        let crowded_out: Vec<RelPath> = patch.0.extract_if(.., is_crowded_out).map(|(path, _)| path).collect();
        discarded.extend(crowded_out);
        Ok((patch, discarded.iter().map(RelPath::to_string).collect()))
    }

    /// What to tell the agent, an item a line.
    pub fn describe(&self) -> Vec<String> {
        let always = self.always.iter().map(RelPath::as_str).filter(|path| self.start.contains(path));
        let mut items = abridge(always.map(str::to_owned).collect());
        match &self.protect {
            Some((patterns, _)) => items.extend(abridge(patterns.clone())),
            None => items.extend(self.describe_default()),
        }
        if !items.is_empty() && !self.allow.0.is_empty() {
            items.push(format!("but you may change {}", abridge(self.allow.0.clone()).join(", ")));
        }
        items
    }

    fn describe_default(&self) -> Vec<String> {
        let paths = self.start.iter().map(|(path, _)| path.as_str());
        let mut places: BTreeSet<(bool, &str)> = BTreeSet::new();
        for (path, folder) in tests_among(paths) {
            let place = folder.map_or((true, path), |folder| (false, folder));
            if !places.contains(&place) && !self.is_always(path) && !self.allows(path) {
                places.insert(place);
            }
        }
        let name =
            |(is_file, path): (bool, &str)| if is_file { path.into() } else { format!("the files now in {path}/") };
        let mut items = abridge(places.into_iter().map(name).collect());
        if !items.is_empty() || manifests::NAMES.iter().any(|name| self.start.contains(name)) {
            items.push(
                "test-runner configuration, existing or new: conftest.py, jest.config.js and their like, and the test \
                 settings in pyproject.toml, setup.cfg, package.json and Cargo.toml"
                    .into(),
            );
        }
        items
    }

    fn allows(&self, path: &str) -> bool {
        self.allow.1.matches(path)
    }

    fn by_default(&self, path: &str) -> bool {
        (is_test(path) && self.start.get(path).is_some())
            || configures_runner(path)
            || runner_module(path).is_some_and(|module| !self.start.contains(module))
    }

    /// Whether the change is to the test runner's part of a file that agents may otherwise edit.
    fn retunes(&self, path: &str, change: &Change, blobs: &dyn Blobs) -> Result<bool> {
        Ok(self.protect.is_none() && !self.allows(path) && manifests::changes_runner(path, change, blobs)?)
    }

    /// Whether the change puts a link where a protected folder would be, so that its files would come from elsewhere.
    fn takes_place(&self, path: &str, change: &Change) -> bool {
        if change.after.is_none_or(|entry| entry.mode != Mode::Link) {
            return false;
        }
        let folder = format!("{path}/");
        let patterns = self.protect.iter().flat_map(|(patterns, _)| patterns);
        let mut named = patterns.map(|pattern| pattern.trim_start_matches("./").trim_start_matches('/'));
        let mut likely = RUNNER_PATHS.iter().map(|path| file_name(path));
        self.always.iter().any(|always| always.as_str().starts_with(&folder))
            || (!self.allows(path) && named.any(|pattern| pattern.starts_with(&folder)))
            || likely.any(|name| self.covers(&format!("{folder}{name}")))
    }

    /// What protected paths lead to through the starting tree's links, since a change there changes them.
    fn linked(&self, blobs: &dyn Blobs) -> Result<BTreeSet<String>> {
        let is_link = |path: &&str| self.start.get(path).is_some_and(|entry| entry.mode == Mode::Link);
        let links = self.start.iter().filter(|(_, entry)| entry.mode == Mode::Link).map(|(path, _)| path.as_str());
        let named = self.always.iter().map(RelPath::as_str);
        let mut pending: Vec<String> = links.filter(|path| self.covers(path)).chain(named).map(Into::into).collect();
        let (mut linked, mut followed) = (BTreeSet::new(), 0);
        // Links can form a circle.
        while let Some(path) = pending.pop().filter(|_| followed < 10_000) {
            let Some(link) = ancestors(&path).chain([&*path]).find(is_link) else { continue };
            let target = self.start.get(link).map(|entry| blobs.get(entry.hash)).transpose()?.unwrap_or_default();
            let Some(destination) = link_destination(link, &String::from_utf8_lossy(&target)) else { continue };
            let real = format!("{destination}{}", &path[link.len()..]).trim_start_matches('/').to_owned();
            // A test's link to a folder of sources must not freeze those sources.
            let is_file = self.start.get(&real).is_some() || ancestors(&real).any(|folder| is_link(&folder));
            if is_file && (self.is_always(&path) || !self.allows(&real)) && linked.insert(real.clone()) {
                pending.push(real);
            }
            followed += 1;
        }
        Ok(linked)
    }
}

fn abridge(mut items: Vec<String>) -> Vec<String> {
    if items.len() > NAMED {
        let more = items.split_off(NAMED - 1).len();
        items.push(format!("and {more} more like these"));
    }
    items
}
