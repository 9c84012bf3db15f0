//! `pipe gc`.

use std::time::Duration;

use indicatif::HumanBytes;
use pipe_engine::gc::{self, GcOptions, Trimmed};
use pipe_engine::harness::lock::Lock;
use pipe_engine::time::{Moment, Span};
use pipe_host::{Result, text, workspace};
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};

#[derive(clap::Args)]
pub struct Gc {
    /// Trim the runs that ended this long ago, such as 7d; 0 for all
    #[arg(long, value_name = "AGE", default_value = "30d", value_parser = age)]
    older_than: Duration,
    /// Say what would be freed, and free nothing
    #[arg(long)]
    dry_run: bool,
}

fn age(text: &str) -> Result<Duration, String> {
    let is_zero = text.trim_end_matches(char::is_alphabetic).parse() == Ok(0);
    if is_zero { Ok(Duration::ZERO) } else { Span::parse(text).map(|span| span.0) }
}

impl Gc {
    pub fn run(self, app: &App) -> Ended {
        let studies = Lock::studies(&app.file)?;
        // Workspaces first: on a full disk, trimming the record needs the room.
        let cache = workspace::cache_dir()?;
        let workspaces = if self.dry_run { workspace::garbage(&cache)? } else { workspace::collect_garbage(&cache)? };
        let record = self.trim(app, &studies)?;
        let result = json!({
            "dry_run": self.dry_run, "freed_bytes": workspaces + record.map_or(0, |trimmed| trimmed.bytes),
            "workspace_bytes": workspaces, "record_bytes": record.map(|trimmed| trimmed.bytes),
            "trimmed_runs": record.map(|trimmed| trimmed.runs),
        });
        if record.is_none() {
            app.screen.warn("another pipe is at work in this project, so the record is left as it is");
        }
        app.result("gc", &result, || self.account(workspaces, record));
        Ok(exit::OK)
    }

    fn trim(&self, app: &App, studies: &[String]) -> Result<Option<Trimmed>> {
        let record = app.record()?;
        if !record.dir().exists() {
            return Ok(Some(Trimmed::default()));
        }
        let before = Moment(Moment::now().0 - self.older_than.as_millis() as i64);
        gc::collect(&record, &GcOptions { before, studies, dry_run: self.dry_run, mark_job: pipe_evolve::mark_job })
    }

    fn account(&self, workspaces: u64, record: Option<Trimmed>) -> String {
        let freed = if self.dry_run { "would free" } else { "freed" };
        let mut lines = vec![format!("{freed} {} of idle workspaces", HumanBytes(workspaces))];
        lines.extend(record.map(|Trimmed { runs, bytes }| {
            let age = if self.older_than.is_zero() {
                String::new()
            } else {
                format!(" older than {}", Span(self.older_than))
            };
            format!("{freed} {} of the record, trimming {}{age}", HumanBytes(bytes), text::count(runs, "run"))
        }));
        lines.join("\n")
    }
}
