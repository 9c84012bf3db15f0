//! Taking assignments from the queue.

use std::sync::Arc;
use std::time::Duration;

use pipe_engine::record::{Report, StoredRun};
use pipe_engine::run::workers::{Worker, WorkerSession};
use pipe_host::cancel::Cancel;
use pipe_host::files::Hash;
use pipe_host::secrets::Secrets;
use pipe_host::{Context, Error, Halt, Result};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{ApplicationFailure, Runtime, WorkerOptions};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::workflow::{Heartbeat, Trial, WorkflowInput};
use super::{Server, causes, identity, runtime};
use crate::settings::Location;
use crate::store::Objects;
use crate::{WorkerConfig, WorkerEvent};

/// How often a worker says that it is alive, saves what it has finished, and hears whether it should stop.
const BEAT: Duration = Duration::from_secs(1);
/// How long it goes on with workflows after its last activity, since that one's workflow has yet to end.
const LINGER: Duration = Duration::from_secs(1);
const WORKFLOW_SLOTS: usize = 32;

/// What an activity has to tell, on its way to the thread that serves.
enum ActivityEvent {
    Taken(Box<StoredRun>),
    Ended(Box<Report>),
    Failed(String),
}

pub struct Activities {
    name: String,
    worker: Arc<Worker>,
    tell: UnboundedSender<ActivityEvent>,
}

/// Works until `leave` is ended, and then finishes what it has.
pub fn serve(worker: WorkerConfig, leave: &Cancel, watch: &(dyn Fn(WorkerEvent<'_>) + Sync)) -> Result<()> {
    let WorkerConfig { endpoint, name, jobs, project, registry } = worker;
    let name = name.unwrap_or_else(identity);
    let (server, store) = (Server::reach(&endpoint, &name)?, Objects::open(&endpoint.store)?);
    let mut closed = Vec::from_iter(server.key_file.clone());
    if let Location::Folder(folder) = &endpoint.store {
        closed.push(folder.clone());
    }
    let (worker, (tell, mut told)) =
        (Arc::new(Worker::new(&name, registry, store, closed, project.as_deref())), unbounded_channel());
    let show = |told: ActivityEvent| match told {
        ActivityEvent::Taken(run) => watch(WorkerEvent::Taken(&run)),
        ActivityEvent::Ended(report) => watch(WorkerEvent::Ended(&report)),
        ActivityEvent::Failed(why) => watch(WorkerEvent::Failed(&why)),
    };
    runtime()?.block_on(async {
        let (mut activities, mut clerk) = workers(&server, Activities { name: name.clone(), worker, tell }, jobs)?;
        let (end_hands, end_clerk) = (activities.shutdown_handle(), clerk.shutdown_handle());
        let working = async {
            let ended = activities.run().await;
            tokio::time::sleep(LINGER).await;
            end_clerk();
            ended
        };
        let leaving = async {
            leave.ended().await;
            watch(WorkerEvent::Leaving);
            end_hands();
            std::future::pending::<()>().await
        };
        let showing = async {
            while let Some(told) = told.recv().await {
                show(told);
            }
        };
        watch(WorkerEvent::Ready { name: &name, namespace: &server.namespace });
        tokio::select! {
            ended = async { tokio::try_join!(working, clerk.run()) } => {
                ended.map(drop).map_err(|cause| causes(&cause)).doing("go on as a worker")
            }
            _ = async { tokio::join!(leaving, showing) } => Ok(()),
        }
    })
}

/// One for activities and one for workflows, so that the second can outlast the first.
fn workers(
    server: &Server,
    activities: Activities,
    jobs: usize,
) -> Result<(temporalio_sdk::Worker, temporalio_sdk::Worker)> {
    const STARTING: &str = "start a worker";
    let options = || {
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(jobs))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        // A cached workflow would wait for the worker that has it, dead or alive.
        WorkerOptions::new(&server.endpoint.queue)
            .tuner(tuner.build())
            .max_cached_workflows(0)
            .max_heartbeat_throttle_interval(BEAT)
    };
    let runtime = Runtime::from_current_tokio(Default::default()).doing(STARTING)?;
    let start = |options| temporalio_sdk::Worker::new(&runtime, server.client.clone(), options).doing(STARTING);
    let clerk = options().register_workflow::<Trial>().doing(STARTING)?;
    Ok((start(options().register_activities(activities).build())?, start(clerk.build())?))
}

#[activities]
impl Activities {
    /// Gives the receipt, also for runs that were called off.
    #[activity(name = "pipe-run")]
    pub async fn execute(
        self: Arc<Self>,
        context: ActivityContext,
        ticket: WorkflowInput,
    ) -> Result<Hash, ActivityError> {
        let earlier =
            context.heartbeat_details().deserialize::<Heartbeat>().ok().flatten().unwrap_or_default().checkpoint;
        let (cancel, (save, saved)) = (Cancel::default(), watch::channel(earlier));
        let mut work = spawn_blocking({
            let (activities, cancel) = (self.clone(), cancel.clone());
            move || activities.sit(&ticket, &save, &cancel)
        });
        let done = loop {
            let checkpoint = *saved.borrow();
            context.record_heartbeat(Heartbeat { checkpoint }).await?;
            tokio::select! {
                done = &mut work => break done.doing("finish a run").flatten(),
                () = context.cancelled(), if cancel.check().is_ok() => cancel.end(Halt::Interrupted),
                () = tokio::time::sleep(BEAT) => {}
            }
        };
        done.map_err(|error| self.failure(&error))
    }
}

impl Activities {
    fn sit(&self, ticket: &WorkflowInput, save: &watch::Sender<Option<Hash>>, cancel: &Cancel) -> Result<Hash> {
        let earlier = *save.borrow();
        let session = WorkerSession::open(&self.worker, ticket.assignment()?, earlier, cancel)?;
        session.runs()?.into_iter().for_each(|run| self.tell(ActivityEvent::Taken(run.into())));
        let (working, ended) = std::sync::mpsc::channel::<()>();
        std::thread::scope(|threads| {
            let session = &session;
            threads.spawn(move || {
                while ended.recv_timeout(BEAT) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                    // One that cannot be saved now is tried again at the next beat.
                    if let Ok(Some(checkpoint)) = session.checkpoint() {
                        save.send_replace(Some(checkpoint));
                    }
                }
            });
            let _working = working;
            session.work(cancel, &|report| self.tell(ActivityEvent::Ended(report.clone().into())))
        })
    }

    /// Another try is of use only where this machine is at fault.
    fn failure(&self, error: &Error) -> ActivityError {
        let why = Secrets::from_environment(&[]).redact(&error.to_string()).into_owned();
        let said = format!("the worker {} cannot do its work: {why}", self.name);
        self.tell(ActivityEvent::Failed(why));
        ActivityError::application(match error {
            Error::Input(_) => ApplicationFailure::non_retryable(said),
            _ => ApplicationFailure::new(said),
        })
    }

    fn tell(&self, told: ActivityEvent) {
        // Nobody listens once the worker has ended.
        let _ = self.tell.send(told);
    }
}
