//! `pipe worker`: doing the runs that other machines send.

use pipe_engine::harness::{ConfigError, Harness, Overrides};
use pipe_host::text::{self, count};
use pipe_host::{Error, Result};
use pipe_remote::{DEFAULT_QUEUE, Endpoint, WorkerEvent, WorkerSettings};
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{self, verdict};

#[derive(clap::Args)]
#[command(after_help = "It needs no harness. If this folder has one, its `workers` gives what the flags leave out.")]
pub struct Worker {
    /// The Temporal server
    #[arg(long, value_name = "HOST:PORT")]
    temporal: Option<String>,
    /// Where files travel: a shared folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "STORE")]
    store: Option<String>,
    /// Temporal's namespace [default: $TEMPORAL_NAMESPACE, or else default]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// The task queue to take from [default: pipe]
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// How many runs or pairs it takes at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// What coordinators call it [default: PID@HOST]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
}

impl Worker {
    pub fn run(self, app: &App) -> Ended {
        pipe_remote::require()?;
        let harness = app.file.exists().then(|| app.harness(&Overrides::default())).transpose()?;
        let (endpoint, jobs) = (self.endpoint(harness.as_deref())?, usize::from(self.jobs));
        app.listen_for_signals()?;
        let worker = pipe_remote::WorkerConfig {
            endpoint: endpoint.clone(),
            name: self.name,
            jobs,
            project: harness,
            registry: app.registry.clone(),
        };
        pipe_remote::serve(worker, &app.cancel, &|event| match event {
            WorkerEvent::Ready { name, namespace } => {
                let Endpoint { address, queue, store, .. } = &endpoint;
                let ready = json!({
                    "name": name, "temporal": address, "namespace": namespace, "queue": queue,
                    "store": store.to_string(), "jobs": jobs,
                });
                let takes = count(jobs, "run");
                app.result("worker", &ready, || {
                    format!("worker {name} takes {takes} at a time from `{queue}` at {address}")
                });
            }
            WorkerEvent::Taken(run) => {
                let (report, job) = (&run.report, run.parent.as_ref().map(|parent| &parent.id));
                app.result("taken", &json!({"run": report.id, "job": job, "task": report.task}), || {
                    let task = text::headline(report.task.as_deref().unwrap_or(&report.title), 40);
                    format!("taken       {}  {task}", report.id)
                });
            }
            WorkerEvent::Ended(report) => app.result("run", report, || verdict::line(report)),
            WorkerEvent::Failed(why) => terminal::complain(why),
            WorkerEvent::Leaving => {
                app.screen.note("finishing the runs in hand; another Ctrl-C leaves them to other workers")
            }
        })?;
        Ok(exit::OK)
    }

    fn endpoint(&self, harness: Option<&Harness>) -> Result<Endpoint> {
        let written = harness.map(WorkerSettings::of).transpose()?.flatten();
        let either = |flag: &Option<String>, key: fn(&WorkerSettings) -> Option<&String>| {
            flag.as_ref().or(written.as_ref().and_then(key)).cloned()
        };
        let missing =
            || Error::input("a worker needs --temporal HOST:PORT and --store STORE, or a harness with `workers`");
        let settings = WorkerSettings {
            temporal: either(&self.temporal, |it| Some(&it.temporal)).ok_or_else(missing)?,
            namespace: either(&self.namespace, |it| it.namespace.as_ref()),
            queue: either(&self.queue, |it| Some(&it.queue)).unwrap_or_else(|| DEFAULT_QUEUE.to_owned()),
            store: either(&self.store, |it| Some(&it.store)).ok_or_else(missing)?,
        };
        settings
            .endpoint()
            .map_err(|ConfigError { path, message, .. }| Error::input(format!("--{}: {message}", path.concat())))
    }
}
