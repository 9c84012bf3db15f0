//! `pipe diff` and `pipe apply`.

use std::io::IsTerminal;

use console::style;
use pipe_engine::delivery::{self, Delivery};
use pipe_engine::record::{Report, Status};
use pipe_engine::run::Pending;
use pipe_host::{OrRefused, text};
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

#[derive(clap::Args)]
pub struct Diff {
    /// Its id, a prefix of that, its task's id, or `last`
    run: String,
}

#[derive(clap::Args)]
pub struct Apply {
    /// Its id, a prefix of that, its task's id, or `last`
    run: String,
    /// Commit it to a new branch, and leave your files as they are
    #[arg(long, value_name = "NAME")]
    branch: Option<Option<String>>,
    /// Also push that branch, and open a pull request through `gh`
    #[arg(long)]
    pr: bool,
    /// Though it is not verified, and without running the gates again
    #[arg(long)]
    force: bool,
}

impl Diff {
    pub fn run(self, app: &App) -> Ended {
        let record = app.record()?;
        let run = record.runs().named(&self.run)?;
        let (diff, patch) = match Pending::of(&record, &run)? {
            Some(pending) => (pending.hold.diff(&*record)?, pending.hold.patch),
            None => (pipe_host::files::diff(&run.artifact, &*record)?, run.artifact),
        };
        if app.json {
            app.emit(
                "diff",
                &json!({"run": run.report.id, "changed": patch.paths(), "patch": String::from_utf8_lossy(&diff)}),
            );
        } else if diff.is_empty() {
            app.screen.note(&format!("run {} changed no file", run.report.id));
        } else if std::io::stdout().is_terminal() {
            app.print(&text::printable(&String::from_utf8_lossy(&diff)).lines().map(coloured).collect::<String>());
        } else {
            // Byte for byte, for `git apply`.
            app.write(&diff);
        }
        Ok(exit::OK)
    }
}

pub fn coloured(line: &str) -> String {
    let styled = match line.as_bytes().first() {
        Some(b'+') => style(line).green(),
        Some(b'-') => style(line).red(),
        Some(b'@') => style(line).cyan(),
        Some(b' ') => style(line),
        _ => style(line).bold(),
    };
    format!("{styled}\n")
}

impl Apply {
    pub fn run(self, app: &App) -> Ended {
        let mut run = app.record()?.runs().named(&self.run)?;
        let id = run.report.id.clone();
        let refuse = |reason: String| {
            terminal::complain(&format!("{reason}\nNothing was changed."));
            Ok(exit::REFUSED)
        };
        if let Some(objection) = run.objection_to_applying().filter(|_| !self.force) {
            let advice = match run.report.status {
                Status::Waiting if run.report.question.is_none() => {
                    format!("`{}` lets it go on", app.command(&format!("approve {id}")))
                }
                _ => "--force applies it all the same".to_owned(),
            };
            return refuse(format!("{objection}; {advice}."));
        }
        let (runner, is_branch) = (app.runner()?, self.branch.is_some() || self.pr);
        let changed = if is_branch {
            let how = Delivery { branch: self.branch.flatten(), pull_request: self.pr, force: self.force };
            delivery::deliver(&runner, &mut run, &how).map(|()| run.artifact.paths())
        } else {
            pipe_engine::run::apply(&runner, &run, self.force)
        };
        let changed = match changed {
            Ok(changed) => changed,
            Err(OrRefused::Refused(reason)) if is_branch => return refuse(reason),
            Err(OrRefused::Refused(reason)) => {
                let reply = app.command(&format!("reply {id} \"Bring it up to date\""));
                return refuse(format!("{reason}\n`{reply}` hands it back to the agent."));
            }
            Err(OrRefused::Failed(halt)) => return Err(halt),
        };
        let Report { branch, pull_request, .. } = &run.report;
        let said = match (branch.as_ref().filter(|_| is_branch), pull_request) {
            (Some(branch), Some(address)) => format!("run {id} is on the branch {branch}: {address}"),
            (Some(branch), None) => format!("run {id} is on the branch {branch}"),
            _ if run.artifact.is_empty() => format!("run {id} changed no file"),
            _ if changed.is_empty() => format!("your files already have the changes of run {id}"),
            _ => format!("applied run {id}:\n{}", terminal::indented(&changed.join("\n"), 2)),
        };
        let line = json!({"run": id, "changed": changed, "branch": branch, "pull_request": pull_request});
        app.result("applied", &line, || text::printable(&said).into_owned());
        Ok(exit::OK)
    }
}
