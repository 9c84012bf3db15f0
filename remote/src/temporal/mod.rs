//! Temporal as the queue: a workflow for each assignment, whose one activity a worker carries out.

mod coordinator;
mod worker;
mod workflow;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use pipe_engine::harness::Harness;
use pipe_engine::run::workers::{KEY, Queue, Store};
use pipe_host::secrets::Secrets;
use pipe_host::{Context, Error, Result, text};
use temporalio_client::errors::ClientConnectError;
use temporalio_client::tonic::{Code, Request, Status};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, RetryOptions};
use temporalio_common::envconfig::{ClientConfigProfile, DataSource, load_client_config_profile};
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueType;
use temporalio_common::protos::temporal::api::taskqueue::v1::{PollerInfo, TaskQueue};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;
use tokio::runtime::Runtime;

use crate::settings::{Endpoint, WorkerSettings};
use crate::store::Objects;
pub use worker::serve;

/// How long a server or a store gets to answer at first.
pub const ANSWER_WITHIN: Duration = Duration::from_secs(5);

/// Reaches the server and the store that a harness names.
pub fn connect(harness: &Harness) -> Result<(Box<dyn Queue>, Arc<dyn Store>)> {
    let settings = WorkerSettings::of(harness)?.ok_or_else(|| Error::input("the harness names no workers"))?;
    let endpoint = settings.endpoint().map_err(|error| harness.locate(&error.under(KEY)))?;
    let server = Server::reach(&endpoint, &identity())?;
    Ok((Box::new(server), Objects::open(&endpoint.store)?))
}

/// All that is asynchronous here runs on it.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        // It fails only where one has been chosen already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()
    });
    RUNTIME.as_ref().doing("start threads")
}

/// An error and what led to it, on one line and with no secret in it.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut said = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let words = cause.downcast_ref::<Status>().map_or_else(|| cause.to_string(), |it| it.message().to_owned());
        if !said.contains(&words) {
            said = if said.is_empty() { words } else { format!("{said}: {words}") };
        }
    }
    let said = Secrets::from_environment(&[]).redact(&said).into_owned();
    text::headline(&said.split_whitespace().collect::<Vec<_>>().join(" "), 600)
}

fn identity() -> String {
    format!("{}@{}", std::process::id(), gethostname::gethostname().to_string_lossy())
}

struct Server {
    client: Client,
    endpoint: Endpoint,
    namespace: String,
    /// The file of the key that proves who this is, if there is one.
    key_file: Option<PathBuf>,
}

impl Server {
    /// TLS and an API key come from Temporal's own variables and `temporal.toml`.
    fn reach(endpoint: &Endpoint, identity: &str) -> Result<Self> {
        let misconfigured = |cause| Error::input(format!("cannot use Temporal's settings: {}", causes(&cause)));
        let mut profile: ClientConfigProfile =
            load_client_config_profile(Default::default(), None).map_err(misconfigured)?;
        profile.address = Some(endpoint.address.clone());
        let namespace = endpoint.namespace.clone().or(profile.namespace.clone()).unwrap_or_else(|| "default".into());
        let key_file = match profile.tls.as_ref().and_then(|tls| tls.client_key.as_ref()) {
            Some(DataSource::Path(path)) => std::path::absolute(path).ok(),
            _ => None,
        };
        let mut options = ConnectionOptions::try_from(profile).map_err(misconfigured)?;
        options.identity = identity.to_owned();
        options.retry_options = RetryOptions::builder().max_elapsed_time(Some(ANSWER_WITHIN / 2)).build();
        let connecting = async {
            let connection = Connection::connect(options).await.map_err(|cause| match cause {
                ClientConnectError::TonicTransportError(cause) => unreachable(endpoint, &causes(&cause)),
                ClientConnectError::SystemInfoCallError(cause) => unreachable(endpoint, &causes(&cause)),
                cause => unreachable(endpoint, &causes(&cause)),
            })?;
            let client =
                Client::new(connection, ClientOptions::new(&namespace).build()).doing("make a Temporal client")?;
            let server = Self { client, endpoint: endpoint.clone(), namespace, key_file };
            // This also tries the namespace, and the right to use it.
            server.pollers().await.map(|_| server)
        };
        let connected = runtime()?.block_on(async { tokio::time::timeout(ANSWER_WITHIN, connecting).await });
        connected.map_err(|_| unreachable(endpoint, "it does not answer"))?
    }

    /// The workers that have lately asked the queue for work.
    async fn pollers(&self) -> Result<Vec<PollerInfo>> {
        let request = DescribeTaskQueueRequest {
            namespace: self.namespace.clone(),
            task_queue: Some(TaskQueue { name: self.endpoint.queue.clone(), ..TaskQueue::default() }),
            task_queue_type: TaskQueueType::Workflow.into(),
            ..DescribeTaskQueueRequest::default()
        };
        match self.client.connection().workflow_service().describe_task_queue(Request::new(request)).await {
            Ok(answer) => Ok(answer.into_inner().pollers),
            Err(status) if status.code() == Code::NotFound => Err(Error::input(format!(
                "the Temporal server at {} has no namespace `{}`",
                self.endpoint.address, self.namespace
            ))),
            Err(status) => Err(unreachable(&self.endpoint, &causes(&status))),
        }
    }
}

fn unreachable(endpoint: &Endpoint, cause: &str) -> Error {
    Error::machine(format!("cannot reach the Temporal server at {}: {cause}", endpoint.address))
}
