//! Runs on other machines. To go there is to be resumed there.
//!
//! The coordinator records a run and packs it into an assignment. A worker unpacks that into a scratch record, goes on
//! with the run, and packs what came of it into a receipt. How the two travel is behind [`Queue`] and [`Store`].

mod assignment;
mod bundle;
mod dispatch;
mod exchange;
mod scratch;
mod session;
mod shipments;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use pipe_host::cancel::Cancel;
use pipe_host::files::{Blobs, Hash, Tree};
use pipe_host::sandbox::Policy;
use pipe_host::secrets::Environment;
use pipe_host::{Result, lock};

use self::exchange::Exchange;
use super::{RunRequest, Runner};
use crate::harness::Harness;
use crate::record::Kind;
pub(super) use dispatch::run_on_worker;
pub use dispatch::{cancel_shipment, run_together};
pub use scratch::Worker;
pub use session::WorkerSession;
pub use shipments::Shipments;

/// The key of a harness that sends its jobs' runs to workers.
pub const KEY: &str = "workers";
/// Of assignments and receipts.
pub const FORMAT: u32 = 1;

/// Contents by hash, where the coordinator and all workers can reach them.
pub trait Store: Send + Sync {
    fn send(&self, hashes: &[Hash], from: &dyn Blobs) -> Result<()>;
    /// Verifies each. One that is missing or damaged is an [`Error::Input`](pipe_host::Error): asking again is of no use.
    fn fetch(&self, hashes: &[Hash], into: &dyn Blobs) -> Result<()>;
}

/// Gets an assignment to one worker.
pub trait Queue: Send + Sync {
    /// Given the same `id` again, it waits for the same work. It fails only where the work may still be going on.
    fn execute(
        &self,
        id: &str,
        assignment: Hash,
        cancel: &Cancel,
        watch: &dyn Fn(QueueEvent<'_>),
    ) -> Result<QueueResult>;
    /// Ends the work under `id`, if there is any.
    fn abandon(&self, id: &str) -> Result<()>;
}

pub enum QueueEvent<'a> {
    /// The worker of this name has it.
    Taken(&'a str),
    Warning(&'a str),
}

/// What came of an assignment.
#[derive(Default)]
pub struct QueueResult {
    /// After a failure, the last that was heard.
    pub receipt: Option<Hash>,
    pub failure: Option<String>,
}

/// Reaches what a harness's [`KEY`] names, or says why it cannot.
pub type Connect = fn(&Harness) -> Result<(Box<dyn Queue>, Arc<dyn Store>)>;

struct Connection {
    queue: Box<dyn Queue>,
    exchange: Exchange,
}

/// A runner's part in all this: that of a coordinator, that of a worker, or none.
#[derive(Default)]
pub(super) struct WorkerRole {
    pub connect: OnceLock<Connect>,
    /// By the value of the key. A failure is kept too, or each run in flight would wait for its own.
    connections: Mutex<HashMap<String, Result<Arc<Connection>>>>,
    mirror: OnceLock<Mirror>,
}

/// A worker's copy of the coordinator's folders.
struct Mirror {
    /// Stands for the coordinator's `/`.
    root: PathBuf,
    trees: HashMap<PathBuf, Tree>,
    /// The `workspace.from` of the project that the worker was started in.
    checkout: Option<PathBuf>,
}

fn has_workers(harness: &Harness) -> bool {
    harness.section(KEY).is_some_and(|workers| workers.is_object())
}

/// The folder that its workers share, unless their store is a URL.
pub fn store_folder(harness: &Harness) -> Option<PathBuf> {
    let store = harness.section(KEY)?.get("store")?.as_str()?;
    (!store.contains("://")).then(|| harness.resolve(store)).map(|folder| folder.canonicalize().unwrap_or(folder))
}

/// Finds what would keep a job from its workers, before it starts. `jobs` is its `-j`, where that counts.
pub fn reach_workers(runner: &Runner, harness: &Harness, closed: &[PathBuf], jobs: Option<usize>) -> Result<()> {
    let Some(connection) = connection_of(runner, harness)? else { return Ok(()) };
    assignment::send_folders(runner, &connection.exchange, &[harness], closed)?;
    if jobs == Some(1) {
        runner.warn("runs go to the workers one at a time; `-j N` keeps N of them busy");
    }
    Ok(())
}

fn connection_of(runner: &Runner, harness: &Harness) -> Result<Option<Arc<Connection>>> {
    let Some(connect) = runner.0.role.connect.get().filter(|_| has_workers(harness)) else { return Ok(None) };
    let (mut connections, key) = (lock(&runner.0.role.connections), harness.document()[KEY].to_string());
    let connection = |(queue, store)| Arc::new(Connection { queue, exchange: Exchange::new(store) });
    connections.entry(key).or_insert_with(|| connect(harness).map(connection)).clone().map(Some)
}

pub(super) fn is_for_workers(runner: &Runner, request: &RunRequest) -> Result<bool> {
    let travels = runner.0.role.connect.get().is_some()
        && has_workers(&request.harness)
        && matches!(request.kind, Kind::Real | Kind::Trial | Kind::Rebuild | Kind::Proposal);
    let Some(parent) = request.parent.as_ref().filter(|_| travels) else { return Ok(false) };
    Ok(runner.record().jobs().find(&parent.id)?.is_some())
}

pub(super) fn is_worker(runner: &Runner) -> bool {
    runner.0.role.mirror.get().is_some()
}

/// On a worker, the files of `folder` as the coordinator saw them.
pub(super) fn mirrored(runner: &Runner, folder: &Path) -> Option<Tree> {
    runner.0.role.mirror.get()?.trees.get(folder).cloned()
}

/// On a worker, where else this machine has the mirror's `folder`: as the coordinator does, or as a checkout.
pub(super) fn copies_of(runner: &Runner, folder: &Path) -> Vec<PathBuf> {
    let Some(Mirror { root, checkout, .. }) = runner.0.role.mirror.get() else { return Vec::new() };
    let original = folder.strip_prefix(root).ok().and_then(|path| Path::new("/").join(path).canonicalize().ok());
    original.into_iter().chain(checkout.clone()).collect()
}

/// On a worker, lets commands read as much of the mirror as they could of the original. The coordinator's own
/// folders are closed, in case this machine has them too, but for the tools on the worker's PATH.
pub(super) fn open_mirror(runner: &Runner, policy: &mut Policy, env: &Environment) {
    let Some(mirror) = runner.0.role.mirror.get() else { return };
    let is_closed = |tools: &PathBuf| policy.closed.iter().any(|closed| tools.starts_with(closed) && tools != closed);
    let tools = env.get(std::ffi::OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths).filter(is_closed);
    let whole = |tools: PathBuf| match tools.parent() {
        Some(environment) if environment.join("pyvenv.cfg").is_file() => environment.to_owned(),
        _ => tools,
    };
    policy.readable.extend(tools.map(whole).chain([mirror.root.clone()]));
}
