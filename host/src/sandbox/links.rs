//! A private HOME where there are no overlays: links to the user's open files, around caches of its own.

use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::disk::{self, changed, place_in};
use super::rules::{Access, Rules};
use super::{Defaults, Keep};
use crate::files::Hash;

/// A workspace has one, at the same place for all its commands, as tools write that place into what they install.
#[derive(Debug)]
pub struct LinkedHome {
    folder: PathBuf,
    /// What stands for the user's files in it.
    planted: Vec<PathBuf>,
    /// The commands' TMPDIR, where that is not the workspace's own.
    tmp: Option<PathBuf>,
    /// When it was set up.
    since: Option<(i64, i64)>,
}

impl LinkedHome {
    pub fn folder(layers: &Path) -> PathBuf {
        layers.join("home")
    }

    /// Drops what earlier commands wrote, so that it holds the `kept` layer and the links.
    pub fn create(
        layers: &Path,
        tmp: Option<PathBuf>,
        kept: &Path,
        rules: &Rules,
        defaults: &Defaults,
    ) -> io::Result<Self> {
        let folder = Self::folder(layers);
        let mark = folder.with_extension("laid");
        let before = disk::stamp(&mark);
        fs::create_dir_all(kept)?;
        disk::sync(kept, &folder, &|file| Some(changed(file)) >= before)?;
        disk::remove(&mark).and_then(|()| fs::write(&mark, ""))?;
        let mut home = Self { folder, planted: Vec::new(), tmp, since: disk::stamp(&mark) };
        home.empty_tmp()?;
        defaults.private.iter().try_for_each(|root| home.fill(root, root, rules, defaults)).map(|()| home)
    }

    /// Copies what commands wrote into the `kept` layer, unless it has been set up for others since.
    pub fn save(self, kept: &Path, keep: Keep, defaults: &Defaults) -> io::Result<()> {
        if disk::stamp(&self.folder.with_extension("laid")) != self.since {
            return Ok(());
        }
        self.empty_tmp()?;
        if keep != Keep::Nothing {
            disk::remove_from(&self.folder, &self.planted)?;
        }
        disk::save(&self.folder, kept, defaults, keep, |place, saved| disk::sync(place, saved, &|_| false))
    }

    fn empty_tmp(&self) -> io::Result<()> {
        self.tmp.iter().flat_map(fs::read_dir).flatten().try_for_each(|entry| disk::remove(&entry?.path()))
    }

    fn fill(&mut self, root: &Path, folder: &Path, rules: &Rules, defaults: &Defaults) -> io::Result<()> {
        let place = place_in(&self.folder, root, folder);
        if !place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            disk::remove(&place).and_then(|()| fs::create_dir(&place))?;
        }
        if defaults.caches.iter().any(|cache| cache == folder) && !is_a_tools_home(folder, defaults) {
            return Ok(());
        }
        for (path, text) in defaults.cleaned.iter().filter(|(path, _)| path.parent() == Some(folder)) {
            if rules.at(path).is_closed() {
                self.plant(place_in(&self.folder, root, path), |file| fs::write(file, text))?;
            }
        }
        for entry in rules.visible_in(folder) {
            let place = place_in(&self.folder, root, &entry);
            let leads_to_cache = defaults.caches.iter().any(|cache| cache.starts_with(&entry));
            let is_mixed = defaults.cleaned.keys().any(|path| path.starts_with(&entry))
                || rules.inside(&entry).any(|(_, access)| access == Access::Hidden);
            if rules.at(&entry) != Access::Write && (leads_to_cache || is_mixed || place.is_dir()) && entry.is_dir() {
                self.fill(root, &entry, rules, defaults)?;
            } else if !leads_to_cache || entry.is_dir() {
                self.plant(place, |link| symlink(&entry, link))?;
            }
        }
        Ok(())
    }

    fn plant(&mut self, place: PathBuf, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        disk::remove(&place).and_then(|()| make(&place))?;
        self.planted.push(place);
        Ok(())
    }
}

/// Whether `folder` holds the caches of several tools, as `~/.cache` does, with programs such as browsers beside them.
fn is_a_tools_home(folder: &Path, defaults: &Defaults) -> bool {
    defaults.caches.iter().any(|cache| cache != folder && cache.starts_with(folder))
}

/// Makes the TMPDIR of the workspace whose layers are in `layers`. The path of a socket in it has only about 100 bytes.
pub fn short_tmp(layers: &Path) -> io::Result<PathBuf> {
    let all = super::short_tmp_folder();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&all)?;
    let found = all.symlink_metadata()?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("{} belongs to another user", all.display())));
    }
    let own = all.canonicalize()?.join(&Hash::of(layers.as_os_str().as_encoded_bytes()).short()[..8]);
    fs::create_dir_all(&own).map(|()| own)
}
