//! `pipe trace export` and `pipe trace import`.

use std::path::PathBuf;

use pipe_host::{Error, Result, text};
use pipe_report::trace::batch::Results;
use pipe_report::trace::imports::Import;
use pipe_report::trace::{self, Trace};
use serde_json::json;

use super::read_stream;
use crate::app::App;
use crate::exit::{self, Ended};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// ATIF v1.8, one JSON document
    Atif,
    /// ATIF v2.0, JSON Lines
    Atif2,
    /// OpenTelemetry spans with the GenAI conventions, as OTLP JSON
    Otlp,
    /// Messages for fine-tuning, a line for each verified run
    Chat,
    /// A batch as JUnit XML
    Junit,
    /// A batch as CSV
    Csv,
}

#[derive(clap::Args)]
pub struct Export {
    /// A run, an imported trace or a file; for junit and csv, a batch. With none, chat takes every verified run
    #[arg(value_name = "RUN|FILE|BATCH")]
    trace: Option<String>,
    #[arg(long, value_enum, ignore_case = true, default_value = "atif")]
    format: Format,
    /// Export one of its subagents
    #[arg(long, value_name = "ID", requires = "trace")]
    subagent: Option<String>,
}

#[derive(clap::Args)]
pub struct ImportFiles {
    /// ATIF v1 or v2, or the JSON output of an agent CLI; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Export {
    pub fn run(self, app: &App) -> Ended {
        let name = match &self.trace {
            Some(name) => name,
            None if self.format == Format::Chat => return self.all_verified(app),
            None => return Err(Error::input("name what to export, such as `last`").into()),
        };
        let format = match self.format {
            Format::Junit => return self.print(app, &Results::find(&*app.record()?, name)?.junit()),
            Format::Csv => return self.print(app, &Results::find(&*app.record()?, name)?.csv()?),
            Format::Atif => trace::Format::Atif,
            Format::Atif2 => trace::Format::Atif2,
            Format::Otlp => trace::Format::Otlp,
            Format::Chat => trace::Format::Chat,
        };
        let trace = super::narrow(super::find(app, name)?.0, self.subagent.as_deref())?;
        if let Some(status) =
            trace.status().filter(|it| self.format == Format::Chat && trace.is_run() && *it != "verified")
        {
            app.screen
                .warn(&format!("nothing is exported: this run is {status}, and only a verified one is an example"));
            return Ok(exit::OK);
        }
        self.print(app, &trace::export(&trace, format)?)
    }

    /// One at a time: there may be very many.
    fn all_verified(&self, app: &App) -> Ended {
        let record = app.record()?;
        let ids = record.runs().verified_ids()?;
        let mut trimmed = 0;
        for id in &ids {
            if record.runs().trimmed(id)?.is_some() {
                trimmed += 1;
            } else {
                self.print(
                    app,
                    &trace::export(&trace::of_run(&record, &record.runs().get(id)?)?, trace::Format::Chat)?,
                )?;
            }
        }
        if trimmed > 0 {
            app.screen.warn(&format!("left out {} that `pipe gc` has trimmed", text::count(trimmed, "run")));
        }
        app.screen.note(&format!("exported {}", text::count(ids.len() - trimmed, "verified run")));
        Ok(exit::OK)
    }

    fn print(&self, app: &App, exported: &str) -> Ended {
        app.result("export", &json!({"format": self.format, "text": exported}), || exported.to_owned());
        Ok(exit::OK)
    }
}

impl ImportFiles {
    /// Stores all of them or, where one cannot be read, none.
    pub fn run(self, app: &App) -> Ended {
        let read = |path: &PathBuf| -> Result<(Import, Trace)> {
            let import = Import { file: path.display().to_string(), text: trace::load(path)? };
            trace::parse(&import.file, &import.text, read_stream).map(|trace| (import, trace))
        };
        for (import, trace) in self.files.iter().map(read).collect::<Result<Vec<_>>>()? {
            let (id, steps) = (import.store(&*app.own_record()?)?, trace.steps.len());
            app.result(
                "import",
                &json!({"id": id, "file": import.file, "agent": trace.agent_name(), "steps": steps}),
                || {
                    let (file, agent) = (text::headline(&import.file, 200), text::headline(trace.agent_name(), 60));
                    format!("{id}  {file}: {} by {agent}", text::count(steps, "step"))
                },
            );
        }
        Ok(exit::OK)
    }
}
