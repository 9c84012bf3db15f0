//! `pipe serve`. Axum takes the requests; all that reads or runs anything is done on a thread of its own.

mod actions;
mod connections;
mod guard;
mod routes;
mod webhook;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use pipe_engine::harness::Harness;
use pipe_engine::record::{Record, Report};
use pipe_engine::run::Runner;
use pipe_host::cancel::Cancel;
use pipe_host::{Context, Error, Halt, Result, lock};
use tokio::sync::oneshot;

use super::Findings;
use guard::Tokens;

const SCHEDULES_EVERY: Duration = Duration::from_secs(20);
const QUEUE_EVERY: Duration = Duration::from_millis(250);
/// How long the queue rests when a run could not be started.
const QUEUE_RETRY: Duration = Duration::from_secs(3);

/// What only the command line knows, or can do.
pub trait Host: Sync {
    /// The harness as it is on the disk now.
    fn harness(&self) -> Result<Harness>;
    /// A runner that sees the project's files as they are now.
    fn runner(&self) -> Result<Runner>;
    fn findings(&self, record: &Record) -> Result<Findings>;
    /// Does what the schedules say is due.
    fn tick(&self) -> Result<(), Halt>;
    /// Tells of a run that the server has taken as far as it goes.
    fn ran(&self, report: &Report);
    fn warn(&self, warning: &str);
}

pub struct Server {
    listener: TcpListener,
    pub port: u16,
    tokens: Tokens,
}

/// What the tasks of requests work with.
struct Backend<'a> {
    host: &'a dyn Host,
    /// No run writes through this connection, so it sees each of their writes as a change.
    record: &'a Record,
    project: &'a str,
    /// What keeps the schedules, and the webhook's queue, from going on.
    troubles: [Mutex<Option<String>>; 2],
}

type Task = Box<dyn FnOnce(&Backend<'_>) + Send>;

/// Takes tasks from the async side to the backend.
#[derive(Clone)]
struct BackendHandle(mpsc::Sender<Task>);

impl BackendHandle {
    /// The task starts at once, and goes on whether or not its answer is awaited.
    fn send<T: Send + 'static>(&self, task: impl FnOnce(&Backend<'_>) -> T + Send + 'static) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        // If the backend has closed, `reply` is dropped, which the receiver sees.
        let _ = self.0.send(Box::new(move |backend| drop(reply.send(task(backend)))));
        answer
    }
}

impl Server {
    /// Listens on loopback. Port 0 takes any that is free.
    pub fn bind(port: u16) -> Result<Self> {
        let tokens = Tokens::new()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|cause| {
            Error::input(format!("cannot listen on port {port}: {cause}. Name another with --port; 0 takes a free one"))
        })?;
        let port = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).doing("listen")?.port();
        Ok(Self { listener, port, tokens })
    }

    pub fn token(&self) -> &str {
        &self.tokens.full
    }

    /// Serves until `cancel` ends, and then waits for the work in hand to end too.
    pub fn run(self, host: &dyn Host, record: &Record, project: &str, cancel: &Cancel) -> Result<()> {
        let backend = &Backend { host, record, project, troubles: Default::default() };
        let (handle, tasks) = mpsc::channel::<Task>();
        std::thread::scope(|threads| {
            threads.spawn(|| backend.repeat(0, [SCHEDULES_EVERY; 2], cancel, || host.tick()));
            threads
                .spawn(|| backend.repeat(1, [QUEUE_EVERY, QUEUE_RETRY], cancel, || webhook::work_off(backend, cancel)));
            threads.spawn(move || {
                for task in tasks {
                    threads.spawn(move || task(backend));
                }
            });
            let served = self.listen(BackendHandle(handle), cancel).doing("serve the dashboard");
            cancel.end(Halt::Interrupted);
            served
        })
    }

    fn listen(self, handle: BackendHandle, cancel: &Cancel) -> std::io::Result<()> {
        let routes = routes::all(handle, self.tokens);
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            // Connections are dropped, not drained: one that idles must not hold up Ctrl-C.
            tokio::select! {
                () = connections::serve(listener, routes) => Ok(()),
                _ = cancel.ended() => Ok(()),
            }
        })
    }
}

impl Backend<'_> {
    /// Does a duty until the end, with one pause after it went well and another after it did not.
    fn repeat(&self, slot: usize, [rest, retry]: [Duration; 2], cancel: &Cancel, duty: impl Fn() -> Result<(), Halt>) {
        let name = ["the schedules wait", "the webhook's signals wait"][slot];
        loop {
            let trouble = duty().err().filter(|_| cancel.check().is_ok()).map(|halt| format!("{name}: {halt}"));
            let before = std::mem::replace(&mut *lock(&self.troubles[slot]), trouble.clone());
            trouble.iter().filter(|trouble| before.as_ref() != Some(trouble)).for_each(|new| self.host.warn(new));
            if cancel.sleep(if trouble.is_some() { retry } else { rest }).is_err() {
                return;
            }
        }
    }

    fn findings(&self) -> Result<Findings> {
        let mut findings = self.host.findings(self.record)?;
        let troubles = self.troubles.iter().filter_map(|trouble| lock(trouble).clone());
        let fresh = troubles.filter(|trouble| !findings.warnings.iter().any(|known| trouble.ends_with(known)));
        findings.warnings.extend(Vec::from_iter(fresh));
        Ok(findings)
    }
}
