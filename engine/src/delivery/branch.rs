//! A run's artifact as a branch, and a pull request. Each step can be repeated after a kill.

use pipe_host::files::rebase;
use pipe_host::git::{Forge, Repository, snapshot_at};
use pipe_host::{Error, Halt, OrRefused, Refusable, Result, text};
use serde::{Deserialize, Serialize};

use super::description::Description;
use crate::harness::Harness;
use crate::record::{Report, Status, StoredRun, Topic};
use crate::run::{Runner, recheck};
use crate::tasks::Task;

const DELIVERIES: Topic<Delivery> = Topic::new("branch");

/// How an artifact is to leave `pipe`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// `None`: a name made of the task and the run.
    pub branch: Option<String>,
    pub pull_request: bool,
    /// Whether to skip the gates.
    pub force: bool,
}

/// Finds what would stop a delivery, before anything is spent.
pub fn check_delivery(harness: &Harness, delivery: &Delivery) -> Result<()> {
    let from =
        harness.from_dir().ok_or_else(|| Error::input("a branch needs a repository, and workspace.from is `none`"))?;
    let repository = Repository::around(&from)?;
    if delivery.pull_request {
        Forge::of(&repository)?.pull_request_of("pipe")?;
    }
    Ok(())
}

/// For runs that nobody watches: what goes wrong is put in the report, and ends no other run.
pub fn deliver_if_verified(runner: &Runner, report: Report, delivery: &Delivery) -> Result<Report, Halt> {
    let is_there = report.branch.is_some() && (report.pull_request.is_some() || !delivery.pull_request);
    if report.status != Status::Verified || report.changed.is_empty() || is_there {
        return Ok(report);
    }
    let mut run = runner.record().runs().get(&report.id)?;
    run.report.undelivered = Some(match deliver(runner, &mut run, delivery) {
        Ok(()) => return Ok(run.report),
        Err(OrRefused::Refused(reason)) => reason,
        Err(OrRefused::Failed(Halt::Error(error))) => error.to_string(),
        Err(OrRefused::Failed(halt)) => return Err(halt),
    });
    runner.record().runs().amend(&run, DELIVERIES, delivery)?;
    Ok(run.report)
}

/// Notes the branch and the pull request in `run`, and in the record.
pub fn deliver(runner: &Runner, run: &mut StoredRun, delivery: &Delivery) -> Result<(), OrRefused<String, Halt>> {
    let (record, id) = (runner.record(), run.report.id.clone());
    record.check_in_place()?;
    let (Some(from), Some(base)) = (&run.inputs.from, run.report.base.clone()) else {
        return Err(
            Error::input(format!("run {id} did not start from a commit, so there is none to branch from")).into()
        );
    };
    if run.artifact.is_empty() {
        return Err(OrRefused::Refused(format!("run {id} changed no file")));
    }
    let (from, task) =
        (pipe_host::files::real_path(&runner.project().join(from)), record.sealed().redacted(run.inputs.task)?);
    let repository = Repository::around(&from)?;
    let forge = delivery.pull_request.then(|| Forge::of(&repository)).transpose()?;
    let name = delivery.branch.clone().or(run.report.branch.clone()).unwrap_or_else(|| name_for(&task, &run.report));
    repository.check_branch_name(&name)?;
    let (tip, description) = (repository.tip(&name)?, Description::of(run, &task, delivery.force));
    if tip.is_none() || run.report.branch.as_ref() != Some(&name) {
        let closed = Vec::from_iter(run.inputs.closed.iter().map(|path| runner.project().join(path)));
        let files = snapshot_at(&from, &base, &closed, record)?;
        let (patch, conflicts) = rebase(&run.artifact, &files, record)?;
        if !conflicts.is_empty() {
            let paths = conflicts.paths().join(", ");
            return Err(OrRefused::Refused(format!("run {id} builds on changes to {paths} that were not committed")));
        }
        let refused = |said| Err(OrRefused::<String, Halt>::Refused(said));
        let tree = repository.write_tree(&base, &patch, record).on_refusal(refused)?;
        match tip {
            Some(tip) if repository.is_commit_of(&tip, &base, &tree)? => {}
            Some(_) => {
                return Err(OrRefused::Refused(format!("the branch {name} exists; name another with --branch NAME")));
            }
            None => {
                if !delivery.force {
                    let why = |cause| format!("without your uncommitted files, run {id} does not pass: {cause}");
                    recheck(runner, run, &files, &patch).on_refusal(|cause| Err(OrRefused::Refused(why(cause))))?;
                }
                let added = repository.add_branch(&name, &base, &tree, &description.commit_message());
                added.on_refusal(|said| Err(OrRefused::<String, Halt>::Refused(said)))?;
            }
        }
        (run.report.branch, run.report.pull_request, run.report.undelivered) = (Some(name.clone()), None, None);
        record.runs().amend(run, DELIVERIES, delivery)?;
    }
    if let Some(forge) = forge.filter(|_| run.report.pull_request.is_none()) {
        if let commits @ 1.. = forge.unpushed(&base)? {
            runner.warn(&format!(
                "the branch starts from {} of yours that the remote lacks",
                text::count(commits, "commit")
            ));
        }
        let address = forge.open(&name, &base, &description.title, &description.markdown())?;
        (run.report.pull_request, run.report.undelivered) = (Some(address), None);
        record.runs().amend(run, DELIVERIES, delivery)?;
    }
    Ok(())
}

/// Such as `pipe/7-add-is-wrong-83d9ea`.
fn name_for(task: &Task, report: &Report) -> String {
    let issue = crate::tasks::issue(task).and(task.id.as_deref()).unwrap_or_default();
    let said = format!("{issue} {}", task.signal.trim().lines().next().unwrap_or_default()).to_lowercase();
    let words =
        said.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| (1..=20).contains(&word.len()));
    format!("pipe/{}", Vec::from_iter(words.take(6).chain(report.id.get(..6))).join("-"))
}
