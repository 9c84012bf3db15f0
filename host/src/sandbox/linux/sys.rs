//! The system calls that no safe crate here offers. Every pointer passed is to a live value of the size that the call takes.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{c_int, c_long, syscall};

const OPEN_TREE_CLONE: c_int = 1;
const MOVE_MOUNT_F_EMPTY_PATH: c_int = 4;
const FSCONFIG_SET_FLAG: c_int = 0;
const FSCONFIG_SET_STRING: c_int = 1;
const FSCONFIG_CMD_CREATE: c_int = 6;
/// Of `fsopen` and `fsmount`.
const CLOEXEC: c_int = 1;
pub const READ_ONLY: u64 = 1;
pub const NO_DEVICES: u64 = 4;

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    Some(result.into()).filter(|result| *result >= 0).ok_or_else(io::Error::last_os_error)
}

fn new_file(result: c_long) -> io::Result<OwnedFd> {
    // SAFETY: the call has just made it, so nothing else owns it.
    checked(result).map(|file| unsafe { OwnedFd::from_raw_fd(file as c_int) })
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

pub fn unshare(namespaces: c_int) -> io::Result<()> {
    checked(unsafe { libc::unshare(namespaces) }).map(drop)
}

pub fn join(namespace: &OwnedFd) -> io::Result<()> {
    checked(unsafe { libc::setns(namespace.as_raw_fd(), 0) }).map(drop)
}

/// Keeps this namespace's mounts from every other.
pub fn detach_mounts() -> io::Result<()> {
    let (none, flags) = (std::ptr::null(), libc::MS_REC | libc::MS_PRIVATE);
    checked(unsafe { libc::mount(none, c"/".as_ptr(), none, flags, none.cast()) }).map(drop)
}

/// A copy of the mounts at `path`, attached nowhere.
pub fn clone_tree(path: &Path) -> io::Result<OwnedFd> {
    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW;
    new_file(unsafe { syscall(libc::SYS_open_tree, libc::AT_FDCWD, c_path(path)?.as_ptr(), flags) })
}

/// A new file system, attached nowhere. An option with no value is a flag.
pub fn new_mount(kind: &CStr, options: &[(&CStr, &str)]) -> io::Result<OwnedFd> {
    let (context, none) =
        (new_file(unsafe { syscall(libc::SYS_fsopen, kind.as_ptr(), CLOEXEC) })?, std::ptr::null::<u8>());
    let file = context.as_raw_fd();
    for (key, value) in options {
        let text = CString::new(*value)?;
        let (command, value) =
            if value.is_empty() { (FSCONFIG_SET_FLAG, none) } else { (FSCONFIG_SET_STRING, text.as_ptr().cast()) };
        checked(unsafe { syscall(libc::SYS_fsconfig, file, command, key.as_ptr(), value, 0) })?;
    }
    checked(unsafe { syscall(libc::SYS_fsconfig, file, FSCONFIG_CMD_CREATE, none, none, 0) })?;
    new_file(unsafe { syscall(libc::SYS_fsmount, file, CLOEXEC, 0) })
}

pub fn attach(mount: &OwnedFd, at: &Path) -> io::Result<()> {
    let (from, at) = (mount.as_raw_fd(), c_path(at)?);
    checked(unsafe {
        syscall(libc::SYS_move_mount, from, c"".as_ptr(), libc::AT_FDCWD, at.as_ptr(), MOVE_MOUNT_F_EMPTY_PATH)
    })
    .map(drop)
}

pub fn restrict_mount(mount: &OwnedFd, attributes: u64, with_inner: bool) -> io::Result<()> {
    let (change, flags) =
        ([attributes, 0, 0, 0], libc::AT_EMPTY_PATH | if with_inner { libc::AT_RECURSIVE } else { 0 });
    let (file, size) = (mount.as_raw_fd(), size_of_val(&change));
    checked(unsafe { syscall(libc::SYS_mount_setattr, file, c"".as_ptr(), flags, change.as_ptr(), size) }).map(drop)
}

pub fn raise_loopback(socket: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// Leaves this thread, and all that it starts, no capability but those among the first 32 whose bits are in `kept`.
pub fn limit_capabilities(kept: u32) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
    checked(unsafe { syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) })?;
    let sets = [sets[0] & kept, sets[1] & kept, 0, 0, 0, 0];
    checked(unsafe { syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    checked(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1 as c_long, 0 as c_long, 0 as c_long, 0 as c_long) })
        .map(drop)
}

pub fn landlock_version() -> u8 {
    checked(unsafe { syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) }).map_or(0, |version| version as u8)
}

/// Puts this thread under a seccomp filter. Gives the file that the filter's notifications come through.
pub fn install_filter(filter: &mut [libc::sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // A signal must not restart a call that the supervisor is already making.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    new_file(unsafe { syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
}

pub fn next_call(listener: &OwnedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: all zeros is a valid notification, and what the kernel asks for.
    let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }).map(|_| call)
}

/// Whether the caller still waits, and so its process id is still its own.
pub fn is_waiting(listener: &OwnedFd, id: u64) -> bool {
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) }).is_ok()
}

pub fn answer(listener: &OwnedFd, mut answer: libc::seccomp_notif_resp) -> io::Result<()> {
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) }).map(drop)
}

/// Ends the call with `file` as its result.
pub fn answer_with(listener: &OwnedFd, id: u64, file: &OwnedFd, closes_on_exec: bool) -> io::Result<()> {
    let (flags, srcfd) = (libc::SECCOMP_ADDFD_FLAG_SEND as u32, file.as_raw_fd() as u32);
    let newfd_flags = if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
    let added = libc::seccomp_notif_addfd { id, flags, srcfd, newfd: 0, newfd_flags };
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &added) }).map(drop)
}

pub fn socket(family: c_int, kind: c_int, protocol: c_int) -> io::Result<OwnedFd> {
    new_file(unsafe { libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol) }.into())
}

/// Only a process with CAP_NET_RAW can undo it.
pub fn tie_to_loopback(socket: &OwnedFd) -> io::Result<()> {
    let (file, name) = (socket.as_raw_fd(), c"lo".as_ptr().cast());
    checked(unsafe { libc::setsockopt(file, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, name, 3) }).map(drop)
}

/// `address` is a `sockaddr` of any family.
pub fn connect(socket: &OwnedFd, address: &[u8]) -> io::Result<()> {
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) }).map(drop)
}
