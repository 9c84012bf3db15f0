//! Stops `pipe` at a chosen system call. Unlike a delay, that reaches every part of a short command on any machine.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

use crate::rig::{Project, Ran};

/// The calls before which there is a moment: those that change a file, or start, feed or await a command.
const MOMENTS: &[libc::c_long] = &[
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_pwrite64,
    libc::SYS_copy_file_range,
    libc::SYS_ftruncate,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_flock,
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_unlinkat,
    libc::SYS_mkdirat,
    libc::SYS_sendmsg,
    libc::SYS_ppoll,
];
#[cfg(target_arch = "x86_64")]
const OLDER_MOMENTS: &[libc::c_long] =
    &[libc::SYS_rename, libc::SYS_renameat, libc::SYS_unlink, libc::SYS_mkdir, libc::SYS_rmdir];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_MOMENTS: &[libc::c_long] = &[];

/// Waits to be traced. Every process that descends from it holds descriptor 9, which so closes when the last has gone.
const LAUNCH: &str = r#"echo; read go; exec "$@" 9>&1 </dev/null >"$PROBE/out" 2>"$PROBE/err""#;
const AT_A_CALL: i32 = libc::SIGTRAP | 0x80;

pub struct Traced {
    /// Its code is -1 where it was killed.
    pub ran: Ran,
    pub moments: usize,
}

pub fn kill(pipe: Pid) {
    kill_process(pipe, Signal::KILL).unwrap();
}

/// Runs `pipe`, calls `act` while it stands at the moment with that number, and returns when no process of it is left.
pub fn run(project: &Project, args: &[&str], moment: usize, act: impl Fn(Pid)) -> Traced {
    run_within(Duration::from_secs(60), project, args, moment, act)
}

/// `patience` is how long its processes may outlive `pipe`.
pub fn run_within(patience: Duration, project: &Project, args: &[&str], moment: usize, act: impl Fn(Pid)) -> Traced {
    let mut command = project.command("sh");
    command.args(["-c", LAUNCH, "sh", env!("CARGO_BIN_EXE_pipe")]).args(args);
    #[expect(clippy::zombie_processes, reason = "`follow` reaps it")]
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (pipe, mut held) = (Pid::from_child(&child), BufReader::new(child.stdout.take().unwrap()));
    held.skip_until(b'\n').unwrap();
    let options = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_EXITKILL;
    assert!(request(libc::PTRACE_SEIZE, pipe, options), "cannot trace a child: {}", std::io::Error::last_os_error());
    assert!(request(libc::PTRACE_INTERRUPT, pipe, 0));
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    let (code, moments) = follow(pipe, moment, act);
    let (closed, gone) = mpsc::channel();
    std::thread::spawn(move || closed.send(held.skip_until(0)));
    assert!(gone.recv_timeout(patience).is_ok(), "a process has outlived pipe {args:?}");
    let [out, err] = ["out", "err"].map(|name| project.noted(name).join("\n"));
    Traced { ran: Ran { code, out, err }, moments }
}

/// Steps all threads from call to call. Gives the exit code, and how many moments there were.
fn follow(pipe: Pid, moment: usize, act: impl Fn(Pid)) -> (i32, usize) {
    let (own_threads, mut passed) = (WaitOptions::from_bits_retain((libc::__WALL | libc::__WNOTHREAD) as u32), 0);
    loop {
        let (thread, status) = rustix::io::retry_on_intr(|| wait(own_threads)).unwrap().unwrap();
        let pending = match status.stopping_signal() {
            None if thread == pipe => return (status.exit_status().unwrap_or(-1), passed),
            None => continue,
            Some(AT_A_CALL) if entering(thread).is_some_and(is_moment) => {
                passed += 1;
                if passed == moment {
                    act(pipe);
                }
                0
            }
            Some(AT_A_CALL | libc::SIGTRAP) => 0,
            Some(signal) => signal,
        };
        // It fails for a thread that has been killed meanwhile.
        request(libc::PTRACE_SYSCALL, thread, pending);
    }
}

fn is_moment(call: libc::c_long) -> bool {
    MOMENTS.contains(&call) || OLDER_MOMENTS.contains(&call)
}

#[allow(unsafe_code, reason = "ptrace has no safe binding among the dependencies")]
fn request(what: libc::c_uint, thread: Pid, data: i32) -> bool {
    // SAFETY: the requests that are made here take `data` as a number, and touch no memory.
    unsafe { libc::ptrace(what, thread.as_raw_nonzero().get(), 0_usize, data as usize) == 0 }
}

/// The number of the call that a stopped thread is about to make.
#[allow(unsafe_code, reason = "ptrace has no safe binding among the dependencies")]
fn entering(thread: Pid) -> Option<libc::c_long> {
    // SAFETY: all zeros is a valid value, the kernel writes no more than the size given, and `op` names the variant.
    unsafe {
        let mut call: libc::ptrace_syscall_info = std::mem::zeroed();
        libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, thread.as_raw_nonzero().get(), size_of_val(&call), &raw mut call);
        (call.op == libc::PTRACE_SYSCALL_INFO_ENTRY).then_some(call.u.entry.nr as libc::c_long)
    }
}
