//! `pipe phoenix`: the test, its report, and accepting what it proposes.

pub mod render;

use std::path::{Path, PathBuf};

use pipe_engine::block::rebuild::Durability;
use pipe_engine::harness::{self, Overrides};
use pipe_engine::record::{Job, Record};
use pipe_evolve::phoenix::{self, PhoenixOptions, PhoenixResult, PhoenixTest, PreparedPhoenixTest};
use pipe_host::{Context, Error, Halt, Result, text};
use serde_json::json;

use super::check::Changes;
use crate::app::App;
use crate::exit::{self, Ended};
pub use render::comparison;

/// How many rebuilds run at once where `-j` does not say.
const WIDEST: u16 = 8;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Rebuild the project from its Seed in scratch workspaces, and see what comes back
    Phoenix(Phoenix),
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Phoenix {
    #[command(subcommand)]
    sequel: Option<Action>,
    /// How many times to rebuild; most of them decide
    #[arg(long, value_name = "N", default_value_t = phoenix::REBUILDS, value_parser = clap::value_parser!(u32).range(1..=100))]
    rebuilds: u32,
    /// How many rebuilds run at once
    #[arg(short, long, value_name = "N", default_value_t = WIDEST, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Also write the report as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    changes: Changes,
    /// Make the rebuilds' seeds repeatable
    #[arg(long, value_name = "N")]
    rng_seed: Option<u64>,
    /// Show the cost, the warnings and the prompt, and spend nothing
    #[arg(long, conflicts_with = "html")]
    dry_run: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the report of an earlier test
    Report {
        /// Its id, a prefix of that, or `last`
        #[arg(default_value = "last")]
        test: String,
        /// Also write it as one HTML file
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Append what a test proposes for a lost artifact to the Seed
    Accept {
        /// Its name, as the report gives it
        artifact: String,
        /// The test: its id, a prefix of that, or `last`
        #[arg(long, default_value = "last")]
        test: String,
        /// Your own words, in place of the proposal
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        text: Option<String>,
    },
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        let Self::Phoenix(command) = self;
        match &command.sequel {
            None => command.test(app),
            Some(Action::Report { test, html }) => {
                html.as_deref().map(validate_target).transpose()?;
                report(app, &find(&*app.record()?, test)?, html.as_deref()).map(|()| exit::OK).map_err(Halt::from)
            }
            Some(Action::Accept { artifact, test, text }) => accept(app, test, artifact, text.as_deref()),
        }
    }
}

impl Phoenix {
    fn test(&self, app: &App) -> Ended {
        self.html.as_deref().map(validate_target).transpose()?;
        let harness = app.harness(&self.changes.overrides()?)?;
        let seed = self.rng_seed.unwrap_or_else(rand::random);
        let options = PhoenixOptions { rebuilds: self.rebuilds, jobs: self.jobs.into(), seed };
        let prepared = PreparedPhoenixTest::new(&app.runner()?, harness, options)?;
        prepared.preflight.warnings.iter().for_each(|warning| app.screen.warn(warning));
        if self.dry_run {
            let (preflight, prompt) = (&prepared.preflight, prepared.prompt()?);
            let tokens = text::tokens(&prompt);
            app.result("phoenix_plan", preflight, || render::preflight(preflight));
            let line = json!({"task": null, "stage": "rebuild", "prompt": prompt, "tokens": tokens});
            app.result("prompt", &line, || render::prompt(&prompt));
            return Ok(exit::OK);
        }
        app.screen.note(&render::preflight(&prepared.preflight));
        conduct(app, &prepared.start()?, self.html.as_deref())
    }
}

pub fn resume(app: &App, job: &Job) -> Ended {
    conduct(app, &PhoenixTest::resume(&app.runner()?, job)?, None)
}

fn conduct(app: &App, test: &PhoenixTest, html: Option<&Path>) -> Ended {
    app.screen.note(&format!("phoenix test {}", test.id));
    app.screen.start_count("rebuilds", 0, test.rebuilds() as usize, false);
    let findings = test.run(&mut || app.screen.count());
    app.screen.end_count();
    if matches!(findings, Err(Halt::Interrupted | Halt::Error(_))) {
        app.screen.note(&app.next([format!("resume {}", test.id)]));
    }
    let findings = findings?;
    report(app, &findings, html)?;
    Ok(exit_code(&findings))
}

pub fn exit_code(findings: &PhoenixResult) -> u8 {
    match findings.with_verdict(Durability::Lost).next() {
        _ if !findings.is_complete() => exit::ERROR,
        Some(_) => exit::REFUSED,
        None => exit::OK,
    }
}

/// Prints a test's report.
pub fn print(app: &App, findings: &PhoenixResult) {
    app.result("phoenix", findings, || render::report(app, findings));
    if app.json {
        render::shortfalls(findings).iter().for_each(|line| app.screen.warn(line));
    }
}

fn report(app: &App, findings: &PhoenixResult, html: Option<&Path>) -> Result<()> {
    print(app, findings);
    let Some(file) = html else { return Ok(()) };
    let project = app.project().file_name().unwrap_or_default().to_string_lossy();
    let accept: Vec<String> = findings.artifacts.iter().map(|it| render::accept(app, findings, &it.name)).collect();
    let page = pipe_report::phoenix::page(&json!({"project": project, "test": findings, "accept": accept}))?;
    std::fs::write(file, page).at("write", file)?;
    app.screen.note(&format!("wrote {}", text::printable(&file.to_string_lossy())));
    Ok(())
}

/// A slip in the report's path should not show only once the rebuilds are paid for.
fn validate_target(file: &Path) -> Result<()> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let error = match folder.is_dir() {
        true if file.is_dir() => "it is a folder; name a file in it".to_owned(),
        true => return Ok(()),
        false => format!("there is no folder {}", folder.display()),
    };
    Err(Error::input(format!("--html {}: {error}", file.display())))
}

/// `last` is the latest test that finished.
fn find(record: &Record, name: &str) -> Result<PhoenixResult> {
    if name == "last" {
        let none = || Error::input("no phoenix test has finished here yet: start one with `pipe phoenix`");
        return phoenix::finished(record, 1)?.pop().ok_or_else(none);
    }
    let job = record.jobs().get(phoenix::KIND, name)?;
    PhoenixResult::of(&job)?.ok_or_else(|| Error::input(format!("phoenix test {} has not finished", job.id)))
}

fn accept(app: &App, test: &str, name: &str, own_words: Option<&str>) -> Ended {
    let findings = find(&*app.record()?, test)?;
    let names = findings.artifacts.iter().map(|artifact| artifact.name.as_str());
    let artifact = findings.artifacts.iter().find(|artifact| artifact.name == name);
    let artifact = artifact.ok_or_else(|| Error::input(harness::settings::unknown("artifact", name, names)))?;
    let addition = own_words.or(artifact.proposal.as_deref()).ok_or_else(|| {
        Error::input(format!("test {} proposes nothing for `{name}`, as it was not lost", findings.id))
    })?;
    let harness = app.harness(&Overrides::default())?;
    let accepted = phoenix::accept(&*app.own_record()?, &harness, &findings.id, name, addition)?;
    app.result("seed_addition", &accepted, || render::accepted(app, &accepted));
    Ok(exit::OK)
}
