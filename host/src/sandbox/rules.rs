//! A policy's paths, resolved, so that all three mechanisms give one answer for each file.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Policy;

/// Where two rules name one path, the later kind wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// Readable by default.
    Shared,
    /// Closed, and absent where that can be.
    Hidden,
    /// Closed, though an empty folder stands in its place.
    Closed,
    Read,
    Write,
}

impl Access {
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Hidden | Self::Closed)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rules(BTreeMap<PathBuf, Access>);

impl Rules {
    pub fn of(policy: &Policy) -> Self {
        let defaults = &policy.defaults;
        let mut named = Self::default();
        named.add(&defaults.shared, Access::Shared);
        named.add(defaults.hidden.iter().chain(defaults.cleaned.keys()), Access::Hidden);
        named.add([&super::short_tmp_folder()], Access::Hidden);
        named.add(&policy.closed, Access::Closed);
        named.add(&policy.readable, Access::Read);
        named.add(&policy.writable, Access::Write);
        let mut rules = Self::default();
        for (path, access) in named.0 {
            // An open folder is not narrowed by an open path inside it.
            let around = rules.at(&path);
            if access.is_closed() || around.is_closed() || access > around {
                rules.0.insert(path, access);
            }
        }
        rules
    }

    fn add<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>, access: Access) {
        for path in paths {
            let Some(real) = path.canonicalize().ok().filter(|real| real.to_str().is_some()) else { continue };
            if real != *path && !access.is_closed() {
                // The links on the way must be there to be followed.
                for link in links_to(path) {
                    self.0.entry(link).or_insert(Access::Shared);
                }
            }
            let known = self.0.entry(real).or_insert(access);
            *known = access.max(*known);
        }
    }

    pub fn open_to_writing(&mut self, real: PathBuf) {
        self.0.insert(real, Access::Write);
    }

    /// For a path with no link in it.
    pub fn at(&self, path: &Path) -> Access {
        path.ancestors().find_map(|path| self.0.get(path).copied()).unwrap_or(Access::Shared)
    }

    /// Each rule comes before those inside it.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.0.iter().map(|(path, access)| (path.as_path(), *access))
    }

    pub fn inside<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a Path, Access)> {
        let after = self.0.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder)).map(|(path, access)| (path.as_path(), *access))
    }

    #[cfg(target_os = "linux")]
    pub fn closes_inside(&self, folder: &Path) -> bool {
        self.inside(folder).any(|(_, access)| access.is_closed())
    }

    /// The entries of `folder` that are open or lead to something that is.
    pub fn visible_in(&self, folder: &Path) -> Vec<PathBuf> {
        let opens = |path: &Path| self.inside(path).any(|(_, access)| !access.is_closed());
        let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        entries.filter(|path| path.to_str().is_some() && (!self.at(path).is_closed() || opens(path))).collect()
    }
}

/// The links that resolving `path` follows, each by its real place.
fn links_to(path: &Path) -> Vec<PathBuf> {
    let (mut links, mut waiting) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = waiting.pop() {
        for step in path.ancestors() {
            let (Ok(target), Some(folder), Some(name)) = (step.read_link(), step.parent(), step.file_name()) else {
                continue;
            };
            if let Ok(folder) = folder.canonicalize()
                && !links.contains(&folder.join(name))
            {
                links.push(folder.join(name));
                waiting.push(folder.join(target));
            }
        }
    }
    links.retain(|link| link.to_str().is_some());
    links
}
