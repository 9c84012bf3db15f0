//! The ways in which links, and swaps of a file for a folder, could change a check without touching its path.

use std::collections::{BTreeMap, BTreeSet};

use pipe_host::Result;
use pipe_host::files::conventions::RUNNER_PATHS;
use pipe_host::files::tree::{ancestors, file_name, link_destination};
use pipe_host::files::{Blobs, Change, Mode, Patch, RelPath, Tree};

use super::{Checks, Role};

impl Role {
    fn is_check(self) -> bool {
        matches!(self, Self::Frozen | Self::Test | Self::Settings)
    }
}

impl Checks {
    /// The role of a link that stands where a folder of checks would be, so that its files would come from elsewhere.
    pub(super) fn role_of_new_link(&self, path: &str, change: &Change) -> Option<Role> {
        change.after.filter(|entry| entry.mode == Mode::Link)?;
        let folder = format!("{path}/");
        let patterns = self.protect.iter().flat_map(|(patterns, _)| patterns);
        let mut named = patterns.map(|pattern| pattern.trim_start_matches("./").trim_start_matches('/'));
        let mut likely = RUNNER_PATHS.iter().map(|path| file_name(path));
        if self.own.iter().any(|own| own.as_str().starts_with(&folder))
            || (!self.allows(path) && named.any(|pattern| pattern.starts_with(&folder)))
        {
            return Some(Role::Frozen);
        }
        likely.any(|name| self.role(&format!("{folder}{name}")).is_check()).then_some(Role::Settings)
    }

    /// What checks lead to through the starting tree's links, since a change there changes them.
    pub(super) fn linked(&self, blobs: &dyn Blobs) -> Result<BTreeMap<String, Role>> {
        let is_link = |path: &&str| self.start.get(path).is_some_and(|entry| entry.mode == Mode::Link);
        let links = self.start.iter().filter(|(_, entry)| entry.mode == Mode::Link).map(|(path, _)| path.as_str());
        let paths = links.chain(self.own.iter().map(RelPath::as_str)).map(|path| (path.to_owned(), self.role(path)));
        let mut pending = Vec::from_iter(paths.filter(|(_, role)| role.is_check()));
        let (mut linked, mut followed) = (BTreeMap::new(), 0);
        // Links can form a circle.
        while let Some((path, role)) = pending.pop().filter(|_| followed < 10_000) {
            let Some(link) = ancestors(&path).chain([&*path]).find(is_link) else { continue };
            let target = self.start.get(link).map(|entry| blobs.get(entry.hash)).transpose()?.unwrap_or_default();
            let Some(destination) = link_destination(link, &String::from_utf8_lossy(&target)) else { continue };
            let real = format!("{destination}{}", &path[link.len()..]).trim_start_matches('/').to_owned();
            // A test's link to a folder of sources must not freeze those sources.
            let is_file = self.start.get(&real).is_some() || ancestors(&real).any(|folder| is_link(&folder));
            if is_file && (self.is_own(&path) || !self.allows(&real)) && linked.insert(real.clone(), role).is_none() {
                pending.push((real, role));
            }
            followed += 1;
        }
        Ok(linked)
    }
}

/// Takes out of `patch` what has no room, as a file or folder that it was to replace stays. Returns those paths.
pub fn drop_crowded_out(patch: &mut Patch, start: &Tree) -> BTreeSet<RelPath> {
    let stays = |path: &str| start.get(path).is_some() && !patch.0.contains_key(path);
    let new = patch.0.iter().filter(|(_, change)| change.before.is_none()).map(|(path, _)| path);
    let is_crowded_out =
        |path: &&RelPath| ancestors(path.as_str()).chain(start.inside(path.as_str()).map(RelPath::as_str)).any(stays);
    let crowded_out = BTreeSet::from_iter(new.filter(is_crowded_out).cloned());
    patch.0.retain(|path, _| !crowded_out.contains(path));
    crowded_out
}
