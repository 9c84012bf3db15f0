//! The supervisor: a copy of this program that runs one command at a time and outlives `pipe`.
//!
//! It adopts every orphan of its command, detached ones too, and kills them when the command exits. When its socket
//! closes, because of a deadline or because `pipe` died, it ends the command first.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};

use super::Exit;
use super::wire::{self, Control, Request};
use crate::sandbox::{Confined, Confinement, Confiner, Refusal};

const ROLE: &str = "PIPE_AS_SUPERVISOR";
/// How long a command has to tidy up between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);

// Before `main`, so that every program that links the engine, a test or a user's own, can be its own supervisor.
#[ctor::ctor(unsafe)]
fn take_over_if_asked() {
    if std::env::var_os(ROLE).is_some() {
        std::process::exit(i32::from(serve().is_err()));
    }
}

pub fn launch() -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    // This path still holds when the binary has been replaced on disk.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0("supervisor").env_clear().envs(crate::secrets::inherited(&[])).env(ROLE, "1").current_dir("/");
    let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok((child, ours))
}

fn serve() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Out of the terminal's reach, and of a signal to `pipe`'s process group.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (mut confiner, mut latest) = (None, None);
    while let Ok((request, mut files)) = wire::receive::<Request>(&socket) {
        let order = match request {
            Request::Run(order) => order,
            Request::Confine(confinement) => {
                confiner = Some(confine(confinement, &files, &socket)?);
                continue;
            }
        };
        let (reply, lease) = (socket.try_clone()?, files.split_off(files.len().min(3)).pop());
        match start(order, files, confiner.as_mut()) {
            Ok(pid) => latest = Some((pid, watch(pid, lease, reply, confiner.as_ref().map(Confiner::refusals)))),
            Err(cause) => drop(wire::send(&reply, &(Exit::NotStarted(cause.to_string()), [(); 0]), &[])),
        }
    }
    if let Some((pid, (over, watcher))) = latest {
        end(pid, &over);
        let _answered = watcher.join();
    }
    Ok(())
}

/// A supervisor that fails here ends, and so runs nothing unconfined.
fn confine(confinement: Confinement, files: &[OwnedFd], socket: &UnixStream) -> io::Result<Confiner> {
    match Confiner::enter(confinement, files) {
        Ok((confiner, confined, files)) => {
            wire::send(socket, &Ok::<_, String>(confined), &Vec::from_iter(files.iter().map(AsFd::as_fd)))?;
            Ok(confiner)
        }
        Err(cause) => wire::send(socket, &Err::<Confined, _>(cause.to_string()), &[]).and(Err(cause)),
    }
}

fn start(order: Control, files: Vec<OwnedFd>, confiner: Option<&mut Confiner>) -> io::Result<Pid> {
    let [stdin, stdout, stderr] =
        <[OwnedFd; 3]>::try_from(files).map_err(|_| io::Error::other("too many open files"))?;
    let env = order.env.into_iter().map(|(name, value)| (OsString::from(name), OsString::from(value)));
    let mut command =
        confiner.as_ref().map_or_else(|| Ok(Command::new(&order.program)), |it| it.command(&order.program))?;
    command.args(order.args).env_clear().envs(env).current_dir(order.dir).process_group(0);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let child = match confiner {
        Some(confiner) => confiner.spawn(&mut command)?,
        None => command.spawn()?,
    };
    Ok(Pid::from_child(&child))
}

/// Reports the command's exit once nothing of it is left. The channel closes when that is done.
fn watch(
    pid: Pid,
    lease: Option<OwnedFd>,
    reply: UnixStream,
    refusals: Option<impl FnOnce() -> Vec<Refusal> + Send + 'static>,
) -> (Receiver<()>, JoinHandle<()>) {
    let (done, over) = mpsc::channel();
    let watcher = std::thread::spawn(move || {
        let exit = wait_for(pid);
        sweep(pid);
        drop((lease, done));
        // `pipe` may be gone, and then nobody is left to tell.
        drop(wire::send(&reply, &(exit, refusals.map(|refusals| refusals()).unwrap_or_default()), &[]));
    });
    (over, watcher)
}

fn wait_for(pid: Pid) -> Exit {
    loop {
        match retry_on_intr(|| wait(WaitOptions::empty())) {
            Ok(Some((ended, status))) if ended == pid => {
                return status.exit_status().map_or(Exit::Signal(status.terminating_signal().unwrap_or(0)), Exit::Code);
            }
            Ok(_) => {}
            Err(cause) => return Exit::NotStarted(cause.to_string()),
        }
    }
}

fn end(pid: Pid, over: &Receiver<()>) {
    for (patience, signal) in [(Duration::ZERO, Signal::TERM), (GRACE, Signal::KILL)] {
        if over.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
            // The command may have left its group, and either may be gone already.
            let _ = (kill_process_group(pid, signal), kill_process(pid, signal));
        }
    }
    let _closed = over.recv();
}

/// Kills what the command left behind. Each death hands its children to this process, so it goes round until none is left.
fn sweep(group: Pid) {
    if !cfg!(target_os = "linux") {
        let _gone = kill_process_group(group, Signal::KILL);
        return;
    }
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Err(_) => return,
            Ok(None) => {
                let _gone = kill_process_group(group, Signal::KILL);
                // A child that runs as another user cannot be killed, and must not hold up the run.
                let killed = children().filter(|child| kill_process(*child, Signal::KILL).is_ok()).count();
                if killed == 0 {
                    return;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let this = std::process::id().to_string();
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // "pid (name) state parent ...", where the name may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        (stat.rsplit_once(')')?.1.split_whitespace().nth(1)? == this).then_some(pid)
    })
}
