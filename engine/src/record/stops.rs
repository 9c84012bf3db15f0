//! `pipe stop`: it asks the process that has a run or a job to end it, and itself ends what no process has.

use std::time::{Duration, Instant};

use pipe_host::{Error, Result};

use super::{Job, JobState, Record, Status, StoredRun, Topic};

const POLL: Duration = Duration::from_millis(25);
/// How long to wait for the process that has the work.
const TIMEOUT: Duration = Duration::from_secs(30);
pub const STOPPED: &str = "stopped by `pipe stop`";

/// Has an entry for each run that was asked to stop, or one of whose sub-pipes was.
const STOPPED_RUNS: Topic<bool> = Topic::new("stopped");

#[derive(Clone, Copy)]
pub struct Stops<'a>(pub(super) &'a Record);

impl Stops<'_> {
    /// Ends a run for good, and gives it as it then stands.
    pub fn stop_run(self, id: &str) -> Result<StoredRun> {
        let runs = self.0.runs();
        self.note(runs.get(id)?)?;
        self.request_and_wait(id, || Ok(runs.get(id)?.report.status == Status::Running))?;
        runs.give_up(runs.get(id)?, STOPPED)
    }

    /// Ends a job and its unfinished runs, and gives it as it then stands.
    pub fn stop_job(self, job: &Job) -> Result<Job> {
        let now = || self.0.jobs().get(&job.kind, &job.id);
        self.0.runs().children(&job.id)?.into_iter().try_for_each(|run| self.note(run))?;
        self.request_and_wait(&job.id, || Ok(now()?.state == JobState::Running))?;
        let job = now()?;
        if job.state == JobState::Interrupted {
            self.0.jobs().claim(&job)?;
            let mut unfinished =
                self.0.runs().children(&job.id)?.into_iter().filter(|run| !run.report.status.is_final());
            unfinished.try_for_each(|run| self.stop_run(&run.report.id).map(drop))?;
            self.0.jobs().end(&job.id, JobState::Stopped, &job.result)?;
        }
        now()
    }

    /// Tells a run that a person stopped from one that reached a limit.
    pub fn was_stopped_by_user(self, run: &str) -> Result<bool> {
        Ok(self.0.entries(STOPPED_RUNS).get(run)?.is_some())
    }

    fn note(self, run: StoredRun) -> Result<()> {
        if run.report.status.is_final() {
            return Ok(());
        }
        self.0.entries(STOPPED_RUNS).add(&self.0.runs().root_of(run)?.report.id, &true)
    }

    /// The ids of the runs and jobs that have been asked to stop.
    pub(crate) fn requested(self) -> Result<Vec<String>> {
        self.0.rows("SELECT id FROM stops", [], |row| row.get(0))
    }

    pub(super) fn withdraw(self, id: &str) -> Result<()> {
        self.0.execute("DELETE FROM stops WHERE id = ?", [id]).map(drop)
    }

    fn request_and_wait(self, id: &str, is_running: impl Fn() -> Result<bool>) -> Result<()> {
        if !is_running()? {
            return Ok(());
        }
        let began = Instant::now();
        self.0.execute("INSERT OR IGNORE INTO stops (id) VALUES (?)", [id])?;
        while is_running()? {
            if began.elapsed() > TIMEOUT {
                return Err(Error::machine(format!(
                    "{id} has been asked to stop, but its process has not answered yet"
                )));
            }
            std::thread::sleep(POLL);
        }
        self.withdraw(id)
    }
}
