//! `pipe diff` and `pipe apply`.

use std::io::IsTerminal;

use console::style;
use pipe_engine::record::Status;
use pipe_engine::run::Pending;
use pipe_host::files::Applied;
use pipe_host::text;
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

#[derive(clap::Args)]
pub struct Diff {
    /// Its id, a prefix of that, or `last`
    run: String,
}

#[derive(clap::Args)]
pub struct Apply {
    /// Its id, a prefix of that, or `last`
    run: String,
    /// Apply it though it is not verified
    #[arg(long)]
    force: bool,
}

impl Diff {
    pub fn run(self, app: &App) -> Ended {
        let record = app.record()?;
        let run = record.runs().get(&self.run)?;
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
        let run = app.record()?.runs().get(&self.run)?;
        let id = &run.report.id;
        let refuse = |reason: String| {
            terminal::complain(&format!("{reason}. Nothing was changed."));
            Ok(exit::REFUSED)
        };
        if let Some(objection) = run.objection_to_applying().filter(|_| !self.force) {
            let advice = match run.report.status {
                Status::Waiting => format!("`{}` lets it go on", app.command(&format!("approve {id}"))),
                _ => "--force applies it all the same".to_owned(),
            };
            return refuse(format!("{objection}; {advice}"));
        }
        let (changed, said) = match app.runner()?.apply(&run)? {
            Applied::Conflict(paths) => {
                return refuse(format!("run {id} conflicts with your own changes to {}", paths.join(", ")));
            }
            _ if run.artifact.is_empty() => (Vec::new(), format!("run {id} changed no file")),
            Applied::Already => (Vec::new(), format!("your files already have the changes of run {id}")),
            Applied::Done(paths) => {
                (paths.clone(), format!("applied run {id}:\n{}", terminal::indented(&paths.join("\n"), 2)))
            }
        };
        app.result("applied", &json!({"run": id, "changed": changed}), || said);
        Ok(exit::OK)
    }
}
