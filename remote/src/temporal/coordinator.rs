//! Starting an assignment's workflow, or finding it again, and waiting for it.

use std::time::{Duration, Instant, SystemTime};

use pipe_engine::run::workers::{Queue, QueueEvent, QueueResult};
use pipe_host::Result;
use pipe_host::cancel::Cancel;
use pipe_host::files::Hash;
use temporalio_client::errors::{WorkflowGetResultError, WorkflowInteractionError, WorkflowStartError};
use temporalio_client::{
    Client, UntypedWorkflow, UntypedWorkflowHandle, WorkflowIdConflictPolicy, WorkflowIdReusePolicy,
    WorkflowStartOptions,
};
use temporalio_common::protos::temporal::api::enums::v1::PendingActivityState;
use temporalio_common::protos::temporal::api::failure::v1::Failure;
use temporalio_common::protos::temporal::api::failure::v1::failure::FailureInfo;
use temporalio_common::protos::temporal::api::taskqueue::v1::PollerInfo;
use tokio::time::{sleep, timeout};

use super::workflow::{Heartbeat, TRIES, Trial, WorkflowInput};
use super::{ANSWER_WITHIN, Server, causes, runtime, unreachable};

/// How often the server is asked how an assignment stands.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// How long the server may be out of reach before the job pauses. The workers go on.
const OUTAGE: Duration = Duration::from_secs(10);
/// How long a worker gets to send back a run that is called off.
const WIND_DOWN: Duration = Duration::from_secs(10);
/// A live worker asks for work at least once a minute.
const POLLS_WITHIN: Duration = Duration::from_secs(75);
/// The events of a workflow up to the one that schedules its activity.
const EVENTS_TO_SCHEDULE: usize = 5;

/// How an assignment stood when the server was last asked.
#[derive(Default)]
struct AssignmentState {
    /// Whether any worker has answered, if only to put it in the queue.
    is_noticed: bool,
    is_queued: bool,
    worker: Option<String>,
    tries: i32,
    checkpoint: Option<Hash>,
}

impl Queue for Server {
    fn execute(
        &self,
        id: &str,
        assignment: Hash,
        cancel: &Cancel,
        watch: &dyn Fn(QueueEvent<'_>),
    ) -> Result<QueueResult> {
        runtime()?.block_on(async {
            self.start(id, assignment).await?;
            let mut state = AssignmentState::default();
            let ended = tokio::select! {
                biased;
                ending = self.ending(id) => Some(ending),
                _ = cancel.ended() => None,
                lost = self.follow(id, &mut state, watch) => return Err(lost),
            };
            let ending = match ended {
                Some(ending) => ending,
                None => self.call_off(id, &mut state).await?,
            };
            Ok(QueueResult { receipt: ending.receipt.or(state.checkpoint), ..ending })
        })
    }

    fn abandon(&self, id: &str) -> Result<()> {
        runtime()?.block_on(self.terminate(id))
    }
}

impl Server {
    fn handle(&self, id: &str) -> UntypedWorkflowHandle<Client> {
        self.client.get_workflow_handle::<UntypedWorkflow>(id)
    }

    async fn start(&self, id: &str, assignment: Hash) -> Result<()> {
        let options = WorkflowStartOptions::new(&self.endpoint.queue, id)
            .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
            .build();
        match timeout(OUTAGE, self.client.start_workflow(Trial::run, WorkflowInput::new(assignment), options)).await {
            Ok(Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. })) => Ok(()),
            Ok(Err(WorkflowStartError::Rpc(cause))) => Err(unreachable(&self.endpoint, &causes(&cause))),
            Ok(Err(cause)) => Err(unreachable(&self.endpoint, &causes(&cause))),
            Err(_) => Err(unreachable(&self.endpoint, "it does not answer")),
        }
    }

    /// Waits through any outage: it is for [`Self::follow`] to give up.
    async fn ending(&self, id: &str) -> QueueResult {
        loop {
            let failure = match self.handle(id).get_result(Default::default()).await {
                Ok(result) => match result.payloads.first().and_then(|it| serde_json::from_slice(&it.data).ok()) {
                    Some(receipt) => return QueueResult { receipt: Some(receipt), failure: None },
                    None => format!("the workflow {id} gave no receipt"),
                },
                Err(WorkflowGetResultError::Cancelled { .. } | WorkflowGetResultError::Terminated { .. }) => {
                    return QueueResult::default();
                }
                Err(WorkflowGetResultError::Failed(error)) => explain(id, error.failure()),
                Err(WorkflowGetResultError::Rpc(_)) => {
                    sleep(LOOK_EVERY).await;
                    continue;
                }
                Err(cause) => format!("the workflow {id} has no result: {}", causes(&cause)),
            };
            return QueueResult { receipt: None, failure: Some(failure) };
        }
    }

    /// Tells what becomes of the assignment. It ends only when the server is lost.
    async fn follow(&self, id: &str, state: &mut AssignmentState, watch: &dyn Fn(QueueEvent<'_>)) -> pipe_host::Error {
        let mut heard = Instant::now();
        loop {
            sleep(LOOK_EVERY).await;
            let (worker, tries) = (state.worker.clone(), state.tries);
            match self.look(id, state).await {
                Ok(()) => heard = Instant::now(),
                Err(lost) if heard.elapsed() > OUTAGE => return lost,
                Err(_) => continue,
            }
            if let Some(lost) = worker.as_ref().filter(|_| state.tries > tries) {
                watch(QueueEvent::Warning(&format!(
                    "the worker {lost} did not finish its work, which goes back in the queue"
                )));
            }
            if let Some(taker) = state.worker.as_ref().filter(|_| state.worker != worker) {
                watch(QueueEvent::Taken(taker));
            }
            if !state.is_noticed || state.is_queued && !self.has_workers().await {
                watch(QueueEvent::Warning(&self.no_worker()));
            }
        }
    }

    async fn look(&self, id: &str, state: &mut AssignmentState) -> Result<()> {
        let described = timeout(ANSWER_WITHIN, self.handle(id).describe(Default::default())).await;
        let described = described.map_err(|_| unreachable(&self.endpoint, "it does not answer"))?;
        let described = described.map_err(|cause| self.refusal(&cause))?;
        let activity = described.raw().pending_activities.first();
        let beat = activity.and_then(|activity| activity.heartbeat_details.as_ref()?.payloads.first());
        let beat: Heartbeat = beat.and_then(|beat| serde_json::from_slice(&beat.data).ok()).unwrap_or_default();
        let is_queued = activity.is_some_and(|activity| activity.state() == PendingActivityState::Scheduled);
        *state = AssignmentState {
            is_noticed: described.history_length() >= EVENTS_TO_SCHEDULE,
            is_queued,
            worker: activity.filter(|_| !is_queued).map(|activity| activity.last_worker_identity.clone()),
            tries: activity.map_or(state.tries, |activity| activity.attempt),
            checkpoint: beat.checkpoint.or(state.checkpoint),
        };
        Ok(())
    }

    async fn has_workers(&self) -> bool {
        let is_live = |poller: &PollerInfo| {
            let asked = poller.last_access_time.and_then(|at| SystemTime::try_from(at).ok());
            asked.is_none_or(|asked| asked.elapsed().unwrap_or_default() < POLLS_WITHIN)
        };
        self.pollers().await.map_or(true, |pollers| pollers.iter().any(is_live))
    }

    fn no_worker(&self) -> String {
        let crate::Endpoint { address, queue, store, .. } = &self.endpoint;
        format!(
            "no worker answers on the queue `{queue}`, so the runs wait. Start one with\n  \
             pipe worker --temporal {address} --namespace {} --queue {queue} --store {store}",
            self.namespace
        )
    }

    /// A worker that has it is asked for what it has finished. Where none does, there is nobody to ask.
    async fn call_off(&self, id: &str, state: &mut AssignmentState) -> Result<QueueResult> {
        self.look(id, state).await?;
        if state.is_noticed && !state.is_queued {
            let asking = async {
                // It fails where the workflow has just ended.
                let _ = self.handle(id).cancel(Default::default()).await;
                self.ending(id).await
            };
            if let Ok(ending) = timeout(WIND_DOWN, asking).await {
                return Ok(ending);
            }
        }
        self.terminate(id).await.map(|()| QueueResult::default())
    }

    async fn terminate(&self, id: &str) -> Result<()> {
        match timeout(ANSWER_WITHIN, self.handle(id).terminate(Default::default())).await {
            Ok(Ok(()) | Err(WorkflowInteractionError::NotFound(_))) => Ok(()),
            Ok(Err(cause)) => Err(self.refusal(&cause)),
            Err(_) => Err(unreachable(&self.endpoint, "it does not answer")),
        }
    }

    fn refusal(&self, cause: &WorkflowInteractionError) -> pipe_host::Error {
        match cause {
            WorkflowInteractionError::Rpc(status) => unreachable(&self.endpoint, &causes(status)),
            cause => unreachable(&self.endpoint, &causes(cause)),
        }
    }
}

/// A worker's own words lie at the bottom of a failure.
fn explain(id: &str, failure: &Failure) -> String {
    let chain = || std::iter::successors(Some(failure), |failure| failure.cause.as_deref());
    if chain().any(|failure| matches!(failure.failure_info, Some(FailureInfo::TimeoutFailureInfo(_)))) {
        return format!("the workflow {id} was tried {TRIES} times, and its last worker fell silent");
    }
    chain().last().map(|failure| failure.message.clone()).unwrap_or_default()
}
