//! Layers on disk. Each has a folder for every private folder, with what commands wrote there.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{Defaults, Keep};
use crate::files::Hash;

/// Where `layer` holds `path` of the private folder `root`.
pub fn place_in(layer: &Path, root: &Path, path: &Path) -> PathBuf {
    let top = layer.join(&Hash::of(root.as_os_str().as_encoded_bytes()).short()[..6]);
    path.strip_prefix(root).map_or(top.clone(), |inner| top.components().chain(inner.components()).collect())
}

/// The places in `layer` that `keep` covers.
fn kept_places(layer: &Path, defaults: &Defaults, keep: Keep) -> Vec<PathBuf> {
    let paths = match keep {
        Keep::Nothing => return Vec::new(),
        Keep::Caches => &defaults.caches,
        Keep::Home | Keep::HomeAfresh => &defaults.private,
    };
    let place =
        |path: &PathBuf| Some(place_in(layer, defaults.private.iter().find(|root| path.starts_with(root))?, path));
    paths.iter().filter_map(place).filter(|place| is_within(layer, place)).collect()
}

/// False where a command has put a link on the way to `path`, which may lead to the user's own files.
pub fn is_within(layer: &Path, path: &Path) -> bool {
    !path.ancestors().take_while(|step| *step != layer).any(Path::is_symlink)
}

pub fn remove_from(layer: &Path, paths: &[PathBuf]) -> io::Result<()> {
    let is_own = |path: &&PathBuf| path.parent().is_some_and(|folder| is_within(layer, folder));
    paths.iter().filter(is_own).try_for_each(|path| remove(path))
}

/// Puts what `keep` covers of `layer` into `kept`, by [`merge`] or [`sync`].
pub fn save(
    layer: &Path,
    kept: &Path,
    defaults: &Defaults,
    keep: Keep,
    put: impl Fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    for place in kept_places(layer, defaults, keep).iter().filter(|place| place.exists()) {
        let saved = kept.join(place.strip_prefix(layer).map_err(io::Error::other)?);
        fs::create_dir_all(saved.parent().unwrap_or(kept))?;
        put(place, &saved)?;
    }
    Ok(())
}

/// When a file, or the list of a folder, last changed. No command can set it.
pub fn changed(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

pub fn stamp(path: &Path) -> Option<(i64, i64)> {
    path.symlink_metadata().ok().map(|file| changed(&file))
}

pub fn remove(path: &Path) -> io::Result<()> {
    crate::files::remove(path).map_err(io::Error::other)
}

/// Go makes the folders of its cache read-only.
fn unlock(folder: &Path, found: &Metadata) -> io::Result<()> {
    if found.mode() & 0o700 == 0o700 {
        return Ok(());
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(found.mode() | 0o700))
}

/// Moves the upper layer of an overlay into the layer under it.
pub fn merge(upper: &Path, lower: &Path) -> io::Result<()> {
    let Ok(found) = upper.symlink_metadata() else { return Ok(()) };
    if !found.is_dir() {
        return remove(lower).and_then(|()| fs::rename(upper, lower));
    }
    unlock(upper, &found)?;
    let entries: Vec<_> = upper.read_dir()?.collect::<io::Result<_>>()?;
    // Such a folder was removed and made anew.
    let is_opaque = rustix::fs::lgetxattr(upper, "user.overlay.opaque", &mut [0u8; 1][..]).is_ok();
    match lower.symlink_metadata() {
        Ok(below) if below.is_dir() && !is_opaque => {
            unlock(lower, &below)?;
            entries.iter().try_for_each(|entry| merge(&entry.path(), &lower.join(entry.file_name())))
        }
        _ => remove(lower).and_then(|()| fs::rename(upper, lower)),
    }
}

/// Makes `copy` hold what `original` does, and copies only what differs. A file that `is_suspect` differs.
pub fn sync(original: &Path, copy: &Path, is_suspect: &dyn Fn(&Metadata) -> bool) -> io::Result<()> {
    let (found, there) = match original.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return remove(copy),
        found => (found?, copy.symlink_metadata().ok()),
    };
    if found.is_dir() {
        match there.filter(Metadata::is_dir) {
            Some(there) => unlock(copy, &there)?,
            None => remove(copy).and_then(|()| fs::create_dir_all(copy))?,
        }
        unlock(original, &found)?;
        let entries = original.read_dir()?.chain(copy.read_dir()?);
        let names =
            entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<std::collections::BTreeSet<_>>>()?;
        return names.iter().try_for_each(|name| sync(&original.join(name), &copy.join(name), is_suspect));
    }
    let stamp = |file: &Metadata| (file.mode(), file.len(), file.mtime(), file.mtime_nsec());
    if there.is_some_and(|there| found.is_file() && stamp(&there) == stamp(&found) && !is_suspect(&there)) {
        return Ok(());
    }
    remove(copy)?;
    if found.is_symlink() {
        symlink(original.read_link()?, copy)?;
    } else if found.is_file() && found.mode() & 0o400 != 0 {
        fs::copy(original, copy)?;
        fs::File::open(copy)?.set_modified(found.modified()?)?;
    }
    Ok(())
}
