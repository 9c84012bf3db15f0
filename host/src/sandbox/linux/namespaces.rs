//! Making the namespaces of an instance, and its mounts.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getegid, geteuid, getrlimit, setrlimit};

use super::super::Confined;
use super::super::mounts::{Mount, Source};
use super::sys;

/// Moves this process into new namespaces, with a network of its own if there are addresses to forward, even none.
/// Gives the listeners, and then the namespaces in the order to join them.
pub fn make(
    mounts: &[Mount],
    forwarded: Option<&Vec<SocketAddr>>,
    confined: &mut Confined,
) -> io::Result<Vec<OwnedFd>> {
    let mut names = Vec::from_iter(["mnt", "ipc"].into_iter().chain(forwarded.map(|_| "net")));
    let kinds = libc::CLONE_NEWNS | libc::CLONE_NEWIPC | forwarded.map_or(0, |_| libc::CLONE_NEWNET);
    // Root needs no user namespace, and in one it could not reach the files of other users.
    if sys::unshare(kinds).is_err() {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        sys::unshare(kinds | libc::CLONE_NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        names.insert(0, "user");
    }
    let mut files = Vec::new();
    if let Some(forwarded) = forwarded {
        sys::raise_loopback(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?.as_fd())?;
        // One may be named twice, or be of IPv6 where there is none.
        files.extend(forwarded.iter().filter_map(|address| TcpListener::bind(address).ok()).map(OwnedFd::from));
        files.push(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.into());
    }
    confined.listeners = files.len();
    for name in names {
        files.push(File::open(format!("/proc/self/ns/{name}"))?.into());
    }
    // Each mount is an open file until all are made.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    confined.lacks_overlays = !mount_all(mounts)?;
    setrlimit(Resource::Nofile, limit)?;
    Ok(files)
}

/// False where the mounts need overlays and the disk takes none.
fn mount_all(mounts: &[Mount]) -> io::Result<bool> {
    sys::detach_mounts()?;
    // First all are made, while every source can still be seen and written.
    let (mut made, mut overlays, mut failed) = (Vec::new(), 0, 0);
    for Mount { at, source } in mounts {
        let mount = match source {
            Source::Bind { from, writable } => bind(from, if *writable { 0 } else { sys::READ_ONLY }).map(Some),
            Source::Overlay { lower, upper, work, hides } => {
                overlays += 1;
                let instead = |_| {
                    failed += 1;
                    if *hides { bind(upper, 0) } else { bind(at, sys::READ_ONLY) }
                };
                overlay(lower, upper, work).or_else(instead).map(Some)
            }
            Source::Cover => sys::new_mount(c"tmpfs", &[(c"mode", "755")]).map(Some),
            Source::Blocked => bind(Path::new("/dev/null"), sys::READ_ONLY | sys::NO_DEVICES).map(Some),
            Source::Link(_) => Ok(None),
        };
        made.push(unless_gone(mount, at)?.flatten());
    }
    // The user's other terminals stay out of reach.
    let terminals = sys::new_mount(c"devpts", &[(c"ptmxmode", "666"), (c"mode", "620")]);
    sys::restrict_mount(&path_of(Path::new("/"))?, sys::READ_ONLY, true)?;
    let _where_there_are_any = terminals.and_then(|terminals| sys::attach(&terminals, Path::new("/dev/pts")));
    let mut covers: Vec<(&Path, &OwnedFd)> = Vec::new();
    for (Mount { at, source }, mount) in mounts.iter().zip(&made) {
        let is_covered = covers.iter().any(|(cover, _)| at.starts_with(cover)) && at.symlink_metadata().is_err();
        if is_covered {
            unless_gone(make_room(at, source, mount.as_ref()), at)?;
        }
        if let Some(mount) = mount
            && unless_gone(sys::attach(mount, at), at)?.is_some()
            && matches!(source, Source::Cover)
        {
            covers.push((at, mount));
        }
    }
    covers.iter().try_for_each(|(_, cover)| sys::restrict_mount(cover, sys::READ_ONLY, false))?;
    Ok(failed == 0 || failed < overlays)
}

/// What has just been removed, or is out of the user's own reach, a command cannot miss.
fn unless_gone<T>(outcome: io::Result<T>, at: &Path) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound || cause.raw_os_error() == Some(libc::EACCES) => Ok(None),
        Err(cause) => Err(io::Error::other(format!("cannot mount {}: {cause}", at.display()))),
        Ok(value) => Ok(Some(value)),
    }
}

fn make_room(at: &Path, source: &Source, mount: Option<&OwnedFd>) -> io::Result<()> {
    fs::create_dir_all(at.parent().unwrap_or(at))?;
    match (source, mount) {
        (Source::Link(target), _) => symlink(target, at),
        (_, Some(mount)) if rustix::fs::fstat(mount)?.st_mode & libc::S_IFMT == libc::S_IFDIR => fs::create_dir(at),
        (_, Some(_)) => File::create_new(at).map(drop),
        (_, None) => Ok(()),
    }
}

fn path_of(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn bind(from: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let mount = sys::clone_tree(from)?;
    if attributes != 0 {
        sys::restrict_mount(&mount, attributes, true)?;
    }
    Ok(mount)
}

fn overlay(lower: &[PathBuf], upper: &Path, work: &Path) -> io::Result<OwnedFd> {
    // By their files, since a path may be long and hold the commas and colons that part the options.
    let paths = [upper, work].into_iter().chain(lower.iter().map(PathBuf::as_path));
    let folders = paths.map(path_of).collect::<io::Result<Vec<_>>>()?;
    let names: Vec<_> = folders.iter().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd())).collect();
    let lower = names[2..].join(":");
    // `volatile` spares a sync of the whole disk at each unmount.
    let options = [
        (c"upperdir", &*names[0]),
        (c"workdir", &names[1]),
        (c"lowerdir", &lower),
        (c"userxattr", ""),
        (c"volatile", ""),
    ];
    let mount = sys::new_mount(c"overlay", &options)?;
    // The kernel leaves these with no rights, which would keep their owner from removing the cache.
    for inner in ["work", "work/incompat", "work/incompat/volatile", "work/incompat/volatile/dirty"] {
        let _if_there = rustix::fs::chmod(work.join(inner), Mode::RWXU);
    }
    Ok(mount)
}
