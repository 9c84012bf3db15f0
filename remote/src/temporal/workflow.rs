//! The workflow, and all that the server ever sees: versions and hashes.

use std::time::Duration;

use pipe_engine::run::workers::FORMAT;
use pipe_host::files::Hash;
use pipe_host::{Error, Result};
use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{ActivityCancellationType, ActivityOptions, WorkflowContext, WorkflowResult};

use super::worker::Activities;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How many workers may be lost with one assignment.
pub const TRIES: u32 = 3;
/// A worker that is silent for this long is taken to be lost.
const SILENCE: Duration = Duration::from_secs(20);
/// Temporal wants a limit, but runs have their own.
const FOR_EVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// Every version must be able to read every other's, so as to refuse it.
#[derive(Serialize, Deserialize)]
pub struct WorkflowInput {
    version: String,
    format: u32,
    #[serde(default)]
    assignment: serde_json::Value,
}

/// A heartbeat.
#[derive(Default, Serialize, Deserialize)]
pub struct Heartbeat {
    pub checkpoint: Option<Hash>,
}

impl WorkflowInput {
    pub fn new(assignment: Hash) -> Self {
        Self { version: VERSION.to_owned(), format: FORMAT, assignment: assignment.to_string().into() }
    }

    pub fn assignment(&self) -> Result<Hash> {
        let Self { version, format, assignment } = self;
        if (version.as_str(), *format) != (VERSION, FORMAT) {
            return Err(Error::input(format!(
                "it is pipe {VERSION} (format {FORMAT}), and the coordinator is pipe {version} (format {format}): \
                 install the same version on both, or give each version a queue of its own"
            )));
        }
        Hash::deserialize(assignment).map_err(|_| Error::input("the workflow's input names no assignment"))
    }
}

#[workflow]
#[derive(Default)]
pub struct Trial;

#[workflow_methods]
impl Trial {
    /// Gives the receipt.
    #[run(name = "pipe-trial")]
    pub async fn run(context: &mut WorkflowContext<Self>, ticket: WorkflowInput) -> WorkflowResult<Hash> {
        let options = ActivityOptions::with_start_to_close_timeout(FOR_EVER)
            .heartbeat_timeout(SILENCE)
            .retry_policy(RetryPolicy::builder().maximum_attempts(TRIES).build())
            // A run that is called off still sends back its finished steps.
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
            .build();
        Ok(context.execute_activity(Activities::execute, ticket, options).await?)
    }
}
