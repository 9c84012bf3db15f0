//! Deciding each connection that a command makes.
//!
//! The supervisor makes an allowed connection itself, on the command's socket, so that the command cannot change the
//! address after the check. Where the network is the machine's own, it also makes the command's sockets: it then knows
//! the command's own servers, and the kernel keeps TCP on loopback and UDP from sending.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};

use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::net::SocketType;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::super::network::is_localhost;
use super::super::rules::{Access, Rules};
use super::super::{Confinement, Host, Network, Refusal, Refusals, Refused};
use super::{filter, sys};
use crate::lock;

const DNS: u16 = 53;
/// The size of `sockaddr_storage`.
const ADDRESS_BYTES: u64 = 128;
/// The C library asks these on its own, and does without them.
const ASKED_UNBIDDEN: [&str; 5] = ["/run/nscd", "/var/run/nscd", "/run/systemd", "/var/lib/sss", "/dev/log"];

pub struct Guard {
    rules: Rules,
    private: Vec<PathBuf>,
    network: Network,
    /// Containers forbid taking a socket from another process. The command then connects by itself, after the check.
    pub connects: bool,
    /// The inodes of the command's sockets.
    own: Mutex<HashSet<u64>>,
    refused: Refusals,
    /// Ports of its own loopback that answered, if not at the first try.
    reached: Mutex<BTreeSet<String>>,
}

fn errno(code: i32) -> io::Error {
    io::Error::from_raw_os_error(code)
}

impl Guard {
    /// Puts the calling thread, and all that it starts, under the filter.
    pub fn start(confinement: &Confinement) -> io::Result<Arc<Self>> {
        let Confinement { rules, private, network, .. } = confinement.clone();
        if fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.trim() > "1") {
            return Err(io::Error::other("kernel.yama.ptrace_scope is above 1"));
        }
        let mut filter = filter::build(network != Network::Own).ok_or(io::ErrorKind::Unsupported)?;
        let (connects, (own, refused, reached)) = (take_file(getpid(), 0).is_ok(), Default::default());
        let guard = Arc::new(Self { rules, private, network, connects, own, refused, reached });
        // Started first, so that its own calls are not filtered.
        let ((hand_over, handed), serving) = (mpsc::channel(), guard.clone());
        std::thread::Builder::new().spawn(move || handed.recv().map(|listener| serving.serve(&Arc::new(listener))))?;
        sys::limit_capabilities(super::CAPABILITIES)?;
        hand_over.send(sys::install_filter(&mut filter)?).map_err(io::Error::other)?;
        Ok(guard)
    }

    pub fn end_command(&self) -> Vec<Refusal> {
        let reached = std::mem::take(&mut *lock(&self.reached));
        lock(&self.own).clear();
        self.refused.take().into_iter().filter(|refusal| !reached.contains(&refusal.target)).collect()
    }

    fn serve(self: Arc<Self>, listener: &Arc<OwnedFd>) {
        loop {
            // It fails where the caller has just been killed.
            let Ok(call) = sys::next_call(listener) else { continue };
            let answer = move |listener: &OwnedFd, outcome: io::Result<u32>| {
                let (flags, error) =
                    outcome.map_or_else(|it| (0, -it.raw_os_error().unwrap_or(libc::EACCES)), |it| (it, 0));
                let _gone = sys::answer(listener, libc::seccomp_notif_resp { id: call.id, val: 0, error, flags });
            };
            if i64::from(call.data.nr) == libc::SYS_socket {
                if let Err(cause) = self.make_socket(listener, &call) {
                    answer(listener, Err(cause));
                }
                continue;
            }
            // A connection can block.
            let (guard, own) = (self.clone(), listener.clone());
            if let Err(cause) = std::thread::Builder::new().spawn(move || answer(&own, guard.connect(&own, &call))) {
                answer(listener, Err(cause));
            }
        }
    }

    fn make_socket(&self, listener: &OwnedFd, call: &libc::seccomp_notif) -> io::Result<()> {
        let [family, kind, protocol, ..] = call.data.args.map(|argument| argument as i32);
        let socket = sys::socket(family, kind, protocol)?;
        if family != libc::AF_UNIX && self.network != Network::Open {
            match (kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK), protocol) {
                (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => sys::tie_to_loopback(&socket)?,
                // Programs need one to list the interfaces. This works although it reports that there is no connection.
                (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => {
                    let _not_connected = rustix::net::shutdown(&socket, rustix::net::Shutdown::Write);
                }
                _ => return Err(errno(libc::EPROTONOSUPPORT)),
            }
        }
        lock(&self.own).insert(rustix::fs::fstat(&socket)?.st_ino);
        sys::answer_with(listener, call.id, &socket, kind & libc::SOCK_CLOEXEC != 0)
    }

    /// Gives the flags of the answer.
    fn connect(&self, listener: &OwnedFd, call: &libc::seccomp_notif) -> io::Result<u32> {
        let ([file, place, length, ..], caller) = (call.data.args, PathBuf::from(format!("/proc/{}", call.pid)));
        let mut address = vec![0; u64::from(length as u32).min(ADDRESS_BYTES) as usize];
        File::open(caller.join("mem"))?.read_exact_at(&mut address, place).map_err(|_| errno(libc::EFAULT))?;
        let socket = self.connects.then(|| take_file(process_of(&caller)?, file as i32)).transpose()?;
        if !sys::is_waiting(listener, call.id) {
            return Err(errno(libc::ESRCH));
        }
        let (family, rest) = address.split_first_chunk().ok_or(errno(libc::EINVAL))?;
        let (family, internet) = (i32::from(u16::from_ne_bytes(*family)), internet_address(&address));
        let is_stream =
            socket.as_ref().is_none_or(|it| rustix::net::sockopt::socket_type(it) == Ok(SocketType::STREAM));
        let mut target = None;
        match (family, rest) {
            (libc::AF_UNIX, [0, name @ ..]) => self.check_abstract(name)?,
            (libc::AF_UNIX, path) => target = Some(self.open_socket(&caller, path)?),
            (libc::AF_INET | libc::AF_INET6, _) => {
                self.check_address(internet.ok_or(errno(libc::EINVAL))?, is_stream)?
            }
            _ => {}
        }
        let Some(socket) = socket else { return Ok(libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32) };
        if let Some(target) = &target {
            address.splice(2.., format!("/proc/self/fd/{}", target.as_raw_fd()).into_bytes());
        }
        let outcome = sys::connect(&socket, &address);
        if let Some(address) = internet.filter(|_| is_stream && self.network == Network::Own) {
            // On loopback the answer has come by now, also to a socket that does not block.
            if rustix::net::getpeername(&socket).is_ok() {
                lock(&self.reached).insert(Host::of(address));
            } else {
                self.refused.add(Refusal::new(Refused::Host, Host::of(address)));
            }
        }
        outcome.map(|()| 0)
    }

    fn check_address(&self, address: SocketAddr, is_stream: bool) -> io::Result<()> {
        let (ip, port) = (address.ip(), address.port());
        let refuse = |kind, code| {
            self.refused.add(Refusal::new(kind, Host::of(address)));
            Err(errno(code))
        };
        let is_named = |named: &SocketAddr| {
            *named == address || named.port() == port && is_localhost(ip) && is_localhost(named.ip())
        };
        match &self.network {
            Network::Open => Ok(()),
            _ if port == DNS => refuse(Refused::Lookup, libc::ENETUNREACH),
            Network::Own => Ok(()),
            // It sends nothing, and programs find their own address so.
            Network::Shared(_) if !is_stream => Ok(()),
            Network::Shared(named) if named.iter().any(is_named) => Ok(()),
            Network::Shared(_) if !ip.is_loopback() && !ip.is_unspecified() => refuse(Refused::Host, libc::ENETUNREACH),
            Network::Shared(_) => match listening_on(port) {
                servers if servers.is_empty() => Err(errno(libc::ECONNREFUSED)),
                servers if servers.iter().all(|inode| lock(&self.own).contains(inode)) => Ok(()),
                _ => refuse(Refused::Host, libc::ECONNREFUSED),
            },
        }
    }

    /// A network namespace has abstract sockets of its own.
    fn check_abstract(&self, name: &[u8]) -> io::Result<()> {
        if self.network == Network::Own {
            return Ok(());
        }
        let (table, name) =
            (fs::read("/proc/net/unix")?, format!(" @{}", String::from_utf8_lossy(name).replace('\0', "@")));
        let table = String::from_utf8_lossy(&table);
        let inodes = table.lines().filter_map(|line| line.strip_suffix(&name)?.rsplit(' ').next()?.parse().ok());
        // A connection that a server has accepted has its name too.
        if inodes.into_iter().any(|inode| lock(&self.own).contains(&inode)) {
            Ok(())
        } else {
            Err(errno(libc::ECONNREFUSED))
        }
    }

    /// The socket file that `caller` names, if it is open to the command.
    fn open_socket(&self, caller: &Path, path: &[u8]) -> io::Result<OwnedFd> {
        let path = Path::new(OsStr::from_bytes(path.split(|byte| *byte == 0).next().unwrap_or_default()));
        let whole =
            path.strip_prefix("/proc/self").map_or_else(|_| caller.join("cwd").join(path), |own| caller.join(own));
        let file = rustix::fs::open(whole, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let real = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let is_private = self.private.iter().any(|private| real.starts_with(private))
            && !rustix::fs::fstatvfs(&file)?.f_flag.contains(StatVfsMountFlags::RDONLY);
        if is_private || self.rules.at(&real) >= Access::Read {
            return Ok(file);
        }
        if !ASKED_UNBIDDEN.iter().any(|usual| path.starts_with(usual)) {
            self.refused.add(Refusal::new(Refused::Socket, real.display()));
        }
        Err(errno(libc::EACCES))
    }
}

fn take_file(process: Pid, file: i32) -> io::Result<OwnedFd> {
    Ok(pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, file, PidfdGetfdFlags::empty())?)
}

/// The process of the thread with this folder in `/proc`.
fn process_of(thread: &Path) -> io::Result<Pid> {
    let status = fs::read(thread.join("status"))?;
    let status = String::from_utf8_lossy(&status);
    let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
    id.and_then(Pid::from_raw).ok_or(errno(libc::ESRCH))
}

fn internet_address(address: &[u8]) -> Option<SocketAddr> {
    let (&[low, high, port @ ..], rest) = address.split_first_chunk::<4>()?;
    let ip = match i32::from(u16::from_ne_bytes([low, high])) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(port)))
}

/// The inodes of the sockets that listen on `port`, in this process's network.
fn listening_on(port: u16) -> Vec<u64> {
    const LISTENING: &str = "0A";
    let (mut inodes, port) = (Vec::new(), format!(":{port:04X}"));
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].iter().flat_map(File::open) {
        for line in BufReader::new(table).lines().skip(1).map_while(Result::ok) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => {
                    inodes.extend(inode.parse::<u64>().ok().filter(|_| local.ends_with(&port)));
                }
                // The listeners come first.
                _ => break,
            }
        }
    }
    inodes
}

/// False for a port of `localhost` on which this machine has nothing either.
pub fn is_of_a_service(refusal: &Refusal) -> bool {
    let port = refusal.target.strip_prefix("localhost:").filter(|_| refusal.kind == Refused::Host);
    port.and_then(|port| port.parse().ok()).is_none_or(|port| !listening_on(port).is_empty())
}
