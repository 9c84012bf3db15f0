//! Internal to `pipe-harness`, with no stable API: runs on other machines, through Temporal and an object store.
//!
//! What travels, and what is done with it at either end, is the engine's: see [`pipe_engine::run::workers`].

#[cfg(any(feature = "temporal", test))]
mod credentials;
mod settings;
#[cfg(feature = "temporal")]
mod store;
#[cfg(feature = "temporal")]
mod temporal;

use std::sync::Arc;

use pipe_engine::harness::{Harness, Registry};
use pipe_engine::record::{Report, StoredRun};
use pipe_host::{Error, Result};

pub use settings::{DEFAULT_QUEUE, Endpoint, SECTION, WorkerSettings};

#[cfg(feature = "temporal")]
pub use temporal::{connect, serve};
#[cfg(not(feature = "temporal"))]
pub use without_temporal::{connect, serve};

const MISSING: &str =
    "this pipe was built without workers: install it again with `--features temporal` added to `cargo install`";

/// Fails in a build that has no workers.
pub fn require() -> Result<()> {
    if cfg!(feature = "temporal") { Ok(()) } else { Err(Error::input(MISSING)) }
}

/// One `pipe worker`.
pub struct WorkerConfig {
    pub endpoint: Endpoint,
    /// What the server and coordinators know it by. Absent: PID@HOST.
    pub name: Option<String>,
    /// How many runs or pairs it takes at once.
    pub jobs: usize,
    /// The one that it was started in, if any.
    pub project: Option<Arc<Harness>>,
    pub registry: Arc<Registry>,
}

/// What a worker tells whoever is watching.
pub enum WorkerEvent<'a> {
    /// It has reached the server and the store.
    Ready {
        name: &'a str,
        namespace: &'a str,
    },
    Taken(&'a StoredRun),
    Ended(&'a Report),
    /// It could not do an assignment. The coordinator is told too.
    Failed(&'a str),
    /// It takes nothing more, and ends once it has finished what it has.
    Leaving,
}

#[cfg(not(feature = "temporal"))]
mod without_temporal {
    use std::sync::Arc;

    use pipe_engine::harness::Harness;
    use pipe_engine::run::workers::{Queue, Store};
    use pipe_host::cancel::Cancel;
    use pipe_host::{Error, Result};

    use crate::{MISSING, WorkerConfig, WorkerEvent};

    pub fn connect(_: &Harness) -> Result<(Box<dyn Queue>, Arc<dyn Store>)> {
        Err(Error::input(format!("{MISSING}, or take `workers` out of the harness to run here")))
    }

    pub fn serve(_: WorkerConfig, _: &Cancel, _: &(dyn Fn(WorkerEvent<'_>) + Sync)) -> Result<()> {
        crate::require()
    }
}
