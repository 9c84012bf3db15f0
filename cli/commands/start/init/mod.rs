//! `pipe init`, the cold start. It reads files and PATH, and runs nothing.

mod domain;
mod draft;
mod folder;
mod phrases;
mod plan;
mod suites;

use std::io::{ErrorKind, Write};
use std::path::Path;

use pipe_engine::harness::Harness;
use pipe_host::{Context, Error, Result, text};
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;
use folder::Folder;
use plan::HarnessPlan;

#[derive(clap::Args)]
pub struct Init {
    /// The work that the harness is for, such as "Nightly dependency updates that nobody reviews"
    description: Vec<String>,
}

impl Init {
    pub fn run(self, app: &App) -> Ended {
        if app.file.symlink_metadata().is_ok() {
            return Err(exists(&app.file).into());
        } else if !app.project().is_dir() {
            return Err(Error::input(format!("there is no folder {}; make it first", app.project().display())).into());
        }
        let description = self.description.join(" ");
        let plan = HarnessPlan::new(&Folder::read(app.project()), &description);
        let yaml = draft::write(&plan, &description);
        let harness = Harness::from_text(&app.file, &yaml, &app.registry)?;
        create(&app.file, &yaml)?;
        plan.warnings.iter().chain(&harness.warnings).for_each(|warning| app.screen.warn(warning));
        let blocks = harness.blocks_on();
        let reasons: Vec<_> = plan.reasons.iter().map(|(choice, why)| json!({"choice": choice, "why": why})).collect();
        let result = json!({
            "file": app.file.to_string_lossy(), "agent": plan.agent, "blocks": blocks, "reasons": reasons,
            "warnings": plan.warnings,
        });
        app.result("init", &result, || account(app, &plan, &blocks));
        Ok(exit::OK)
    }
}

fn exists(file: &Path) -> Error {
    Error::input(format!(
        "{} exists, and is left as it is. Edit it, or write another with `pipe init -f OTHER.yaml`",
        file.display()
    ))
}

/// Never overwrites, even a file that has just appeared, and leaves no half-written one.
fn create(file: &Path, yaml: &str) -> Result<()> {
    let mut created = match std::fs::File::create_new(file) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(exists(file)),
        created => created.at("create", file)?,
    };
    created.write_all(yaml.as_bytes()).inspect_err(|_| drop(std::fs::remove_file(file))).at("write", file)
}

fn account(app: &App, plan: &HarnessPlan, blocks: &[String]) -> String {
    let name = app.file.file_name().unwrap_or_default().to_string_lossy();
    let mut lines = vec![format!("Wrote {name}. Blocks on: {}.\n", blocks.join(", "))];
    lines.extend(plan.reasons.iter().map(|(choice, why)| format!("  {choice}\n      {why}")));
    let check = (!plan.suites.is_empty()).then(|| "check --run".to_owned());
    let suite = plan.suites.first().filter(|_| plan.has_history);
    let mine = suite.map(|suite| format!("tasks mine --test {} > tasks.jsonl", terminal::quoted(&suite.plain)));
    lines.push(format!(
        "\n{}",
        app.next(check.into_iter().chain(["run \"what you want done\"".to_owned()]).chain(mine))
    ));
    text::printable(&lines.join("\n")).into_owned()
}
