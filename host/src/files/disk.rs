//! Reading and clearing folders that hostile code has been in. Nothing here follows a link.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::thread::ScopedJoinHandle;

use rustix::fs::{AtFlags, CWD, Dir, FileType, OFlags, Stat, statat};

use super::{Blobs, Entry, Hash, Mode};
use crate::{Context, Result, lock};

const FOLDER_PERMISSIONS: u32 = 0o755;
const MOST_THREADS: usize = 8;

/// What `stat` says of a file. No program can change a file and keep its stamp, as none can set `changed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub bits: u32,
    pub size: u64,
    pub inode: u64,
    /// Nanoseconds since 1970, as is `changed`.
    pub modified: i64,
    pub changed: i64,
}

impl From<Stat> for Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
    fn from(file: Stat) -> Self {
        let time = |seconds: i64, nanoseconds| seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds);
        Self {
            bits: file.st_mode as u32,
            size: file.st_size as u64,
            inode: file.st_ino as u64,
            modified: time(file.st_mtime as i64, file.st_mtime_nsec as i64),
            changed: time(file.st_ctime as i64, file.st_ctime_nsec as i64),
        }
    }
}

impl Stamp {
    /// `None` where there is nothing.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        Self::within(CWD, path).at("read", path)
    }

    /// Much quicker for many files of one folder.
    pub fn within(folder: impl AsFd, name: impl rustix::path::Arg) -> io::Result<Option<Self>> {
        Ok(if_present(statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).map_err(Into::into))?.map(Self::from))
    }

    fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.bits as _)
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == FileType::Directory
    }

    /// `None` for what a tree cannot hold: folders, sockets, pipes and devices.
    pub fn mode(&self) -> Option<Mode> {
        match self.kind() {
            FileType::Symlink => Some(Mode::Link),
            FileType::RegularFile if self.bits & 0o100 != 0 => Some(Mode::Executable),
            FileType::RegularFile => Some(Mode::File),
            _ => None,
        }
    }

    pub fn to_bytes(self) -> [[u8; 8]; 5] {
        [self.bits.into(), self.size, self.inode, self.modified as u64, self.changed as u64].map(u64::to_le_bytes)
    }

    pub fn from_bytes(bytes: [[u8; 8]; 5]) -> Self {
        let [bits, size, inode, modified, changed] = bytes.map(u64::from_le_bytes);
        Self { bits: bits as u32, size, inode, modified: modified as i64, changed: changed as i64 }
    }
}

/// Makes a missing file no error.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A file's bytes, or where a link points.
pub fn content(path: &Path, mode: Mode) -> Result<Vec<u8>> {
    match mode {
        Mode::Link => path.read_link().map(|target| target.into_os_string().into_vec()),
        _ => fs::read(path),
    }
    .at("read", path)
}

/// The paths in a folder that may be missing.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = if_present(folder.read_dir()).at("list", folder)?.into_iter().flatten();
    entries.map(|entry| Ok(entry.at("list", folder)?.path())).collect()
}

#[derive(Default)]
pub struct Listing {
    /// In the order of their paths, so a folder comes before what is in it.
    pub found: Vec<(String, Stamp)>,
    /// Paths whose last part is not UTF-8.
    pub misnamed: Vec<PathBuf>,
}

/// Lists `root`, and each folder below it that `enter` accepts.
pub fn walk(root: &Path, enter: impl Fn(&str, &Stamp) -> bool + Sync) -> Result<Listing> {
    let mut all = Listing::default();
    let mut level = vec![String::new()];
    while !level.is_empty() {
        let listings = in_parallel(&level, 8, |prefix| list(root, prefix))?;
        level.clear();
        all.found.reserve(listings.iter().map(|listing| listing.found.len()).sum());
        for mut listing in listings {
            let folders = listing.found.iter().filter(|(path, stamp)| stamp.is_folder() && enter(path, stamp));
            level.extend(folders.map(|(path, _)| format!("{path}/")));
            all.found.append(&mut listing.found);
            all.misnamed.append(&mut listing.misnamed);
        }
    }
    all.found.sort_by(|one, other| one.0.cmp(&other.0));
    Ok(all)
}

/// Like [`walk`], in a folder of the engine's own, where permissions that shut it out are put right.
pub fn walk_own(root: &Path, enter: impl Fn(&str) -> bool + Sync) -> Result<Listing> {
    ensure_folder(root)?;
    walk(root, |path, stamp| {
        let entered = enter(path);
        if entered {
            // Where this fails, so does the listing, with the better message.
            let _ = reopen(&root.join(path), stamp);
        }
        entered
    })
}

/// `None` where there is no folder.
pub fn open_folder(path: &Path) -> Result<Option<OwnedFd>> {
    let opened =
        rustix::fs::open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, rustix::fs::Mode::empty());
    if_present(opened.map_err(Into::into)).at("list", path)
}

fn list(root: &Path, prefix: &str) -> Result<Listing> {
    let (path, mut listing) = (root.join(prefix), Listing::default());
    let Some(folder) = open_folder(&path)? else { return Ok(listing) };
    let mut folder = Dir::new(folder).at("list", &path)?;
    while let Some(entry) = folder.read().transpose().at("list", &path)? {
        match entry.file_name().to_str() {
            Ok("." | "..") => {}
            Ok(name) => {
                let stamp = Stamp::within(folder.fd().at("list", &path)?, entry.file_name()).at("list", &path)?;
                listing.found.extend(stamp.map(|stamp| ([prefix, name].concat(), stamp)));
            }
            Err(_) => listing.misnamed.push(path.join(OsStr::from_bytes(entry.file_name().to_bytes()))),
        }
    }
    // Sorted here, on several threads, the whole listing is left with a few long runs to merge.
    listing.found.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    Ok(listing)
}

/// Maps `items` in order, on several threads where each would get `grain` of them or more.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    grain: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let share = |items: &[T]| items.iter().map(&work).collect::<Result<Vec<R>>>();
    if items.len() < 2 * grain {
        return share(items);
    }
    // Each thread takes the next share that is left, so one that gets less of a core holds up no other.
    let shares = Mutex::new(items.chunks(grain).enumerate());
    let next = || lock(&shares).next();
    let take_shares = || Vec::from_iter(std::iter::from_fn(next).map(|(place, items)| (place, share(items))));
    let mut done = std::thread::scope(|scope| {
        let threads = (items.len() / grain).min(*CORES).min(MOST_THREADS);
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(take_shares)).collect();
        Vec::from_iter(take_shares().into_iter().chain(helpers.into_iter().flat_map(join)))
    });
    done.sort_unstable_by_key(|(place, _)| *place);
    let mut results = Vec::with_capacity(items.len());
    done.into_iter().try_for_each(|(_, share)| share.map(|share| results.extend(share)))?;
    Ok(results)
}

/// Does two things at once, the second on this thread.
pub fn both<A: Send, B>(one: impl FnOnce() -> A + Send, other: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (one, other) = (scope.spawn(one), other());
        (join(one), other)
    })
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn reopen(folder: &Path, stamp: &Stamp) -> Result<()> {
    if stamp.bits & 0o777 == FOLDER_PERMISSIONS {
        return Ok(());
    }
    fs::set_permissions(folder, Permissions::from_mode(FOLDER_PERMISSIONS)).at("set the permissions of", folder)
}

/// Leaves a usable folder at `path`: the one that is there, if there is one.
pub fn ensure_folder(path: &Path) -> Result<()> {
    match Stamp::of(path)? {
        Some(stamp) if stamp.is_folder() => reopen(path, &stamp),
        _ => remove(path).and_then(|()| fs::create_dir_all(path).at("create", path)),
    }
}

/// Makes a folder, and those that lead to it, for their owner alone.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// An absolute path with its links resolved, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let resolve = |part: &Path| {
        Some(part.canonicalize().ok()?.components().chain(path.strip_prefix(part).ok()?.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

/// Shuts other users out of a folder. One that is missing, read-only or another user's stays as it is.
pub fn make_private(folder: &Path) {
    if let Some(mode) = folder.metadata().ok().map(|folder| folder.mode()).filter(|mode| mode & 0o077 != 0) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(mode & !0o077));
    }
}

/// Writes over a file where it lies, which on ext4 is far cheaper than emptying it or making it anew.
pub fn overwrite(path: &Path, bytes: &[u8]) -> Result<()> {
    if Stamp::of(path)?.is_some_and(|old| old.mode() != Some(Mode::File) || old.bits & 0o600 != 0o600) {
        remove(path)?;
    }
    let file = fs::OpenOptions::new().write(true).create(true).truncate(false).open(path);
    let write = |file: File| file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64));
    file.and_then(write).at("write", path)
}

pub fn empty_folder(folder: &Path) -> Result<()> {
    ensure_folder(folder)?;
    children(folder)?.iter().try_for_each(|path| remove(path))
}

/// Removes whatever is at `path`, however deep it goes and whatever its permissions.
pub fn remove(path: &Path) -> Result<()> {
    let Err(cause) = if_present(fs::remove_file(path)) else { return Ok(()) };
    match Stamp::of(path)? {
        Some(stamp) if stamp.is_folder() => remove_folder(path, &stamp),
        _ => Err(cause).at("remove", path),
    }
}

fn remove_folder(top: &Path, stamp: &Stamp) -> Result<()> {
    /// Folders this far below `top` are moved up, so that no path outgrows what the system accepts.
    const REACH: usize = 256;
    reopen(top, stamp)?;
    let mut folders = vec![top.to_owned()];
    let mut next = 0;
    while let Some(folder) = folders.get(next) {
        next += 1;
        for mut path in children(folder)? {
            let Err(cause) = if_present(fs::remove_file(&path)) else { continue };
            let stamp = Stamp::of(&path)?.filter(Stamp::is_folder).ok_or(cause).at("remove", &path)?;
            reopen(&path, &stamp)?;
            if path.as_os_str().len() > top.as_os_str().len() + REACH {
                let nearer = top.join(unique_name());
                fs::rename(&path, &nearer).at("remove", &path)?;
                path = nearer;
            }
            folders.push(path);
        }
    }
    folders.iter().rev().try_for_each(|folder| if_present(fs::remove_dir(folder)).map(drop).at("remove", folder))
}

pub fn unique_name() -> String {
    format!("{:016x}", rand::random::<u64>())
}

/// Replaces a file in one step, so that no reader finds half of it.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_private(folder).at("create", folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder).at("write", path)?;
    draft.write_all(bytes).at("write", path)?;
    draft.persist(path).map(drop).at("write", path)
}

/// Like [`fs::copy`], and a program can be run as soon as it returns.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let permissions = from.metadata()?.permissions();
    if permissions.mode() & 0o111 == 0 {
        return fs::copy(from, to).map(drop);
    }
    let mut copy = File::create(to)?;
    copy.set_permissions(permissions)?;
    io::copy(&mut File::open(from)?, &mut copy)?;
    close_program(copy, to);
    Ok(())
}

/// Closes a program that has been written, and waits until it is closed everywhere. A child that another thread is
/// just starting shares each open file, and Linux runs none that is open for writing ("Text file busy").
pub fn close_program(written: File, path: &Path) {
    // The lock lasts as long as any process has the file open. Not every file system can lock.
    if written.lock().is_ok() {
        drop(written);
        let _ = File::open(path).and_then(|file| file.lock_shared());
    }
}

/// Renames, and makes the folders that `to` needs.
pub fn relocate(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to)).at("write", to)
}

/// Whether `file` is still the one at `path`. A lock on a file that has been moved away guards nothing.
pub fn is_at(file: &File, path: &Path) -> Result<bool> {
    let inode = file.metadata().at("read", path)?.ino();
    Ok(Stamp::of(path)?.is_some_and(|stamp| stamp.inode == inode))
}

/// The entry that a file on disk would have, without storing it.
pub(crate) fn read_entry(path: &Path, mode: Mode) -> Result<Entry> {
    let hash = if mode == Mode::Link { Hash::of(&content(path, mode)?) } else { Hash::of_file(path)? };
    Ok(Entry { mode, hash })
}

/// Makes a file or link where there is none, and returns the file still open.
pub(crate) fn write_stored(path: &Path, entry: Entry, blobs: &dyn Blobs) -> Result<Option<File>> {
    if entry.mode == Mode::Link {
        return symlink(OsStr::from_bytes(&blobs.get(entry.hash)?), path).at("write", path).map(|()| None);
    }
    let permissions = if entry.mode == Mode::Executable { 0o777 } else { 0o666 };
    let mut file = File::options().write(true).create_new(true).mode(permissions).open(path).at("write", path)?;
    std::io::copy(&mut blobs.open(entry.hash)?.1, &mut file).at("write", path)?;
    Ok(Some(file))
}
