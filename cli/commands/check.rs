//! `pipe check` and `pipe schema`, and the flags that change a harness for one command.

use std::collections::BTreeSet;
use std::sync::Arc;

use console::style;
use pipe_engine::gate;
use pipe_engine::harness::{self, Harness, Overrides};
use pipe_engine::run::{self, RunRequest};
use pipe_engine::tasks::Task;
use pipe_host::process::Shell;
use pipe_host::{Context, Result, sandbox, secrets, text};
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};

#[derive(clap::Args, Default)]
pub struct Changes {
    /// Switch a block on
    #[arg(long, value_name = "BLOCK", value_delimiter = ',')]
    with: Vec<String>,
    /// Switch a block off
    #[arg(long, value_name = "BLOCK", value_delimiter = ',')]
    without: Vec<String>,
    /// Change a setting, such as stages.answer.attempts=5
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Let the agent change these checks or protected paths
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
}

impl Changes {
    pub fn overrides(&self) -> Result<Overrides> {
        let set = self.set.iter().map(|argument| Overrides::parse_set(argument)).collect::<Result<_>>()?;
        Ok(Overrides {
            with: self.with.clone(),
            without: self.without.clone(),
            set,
            allow: self.allow.clone(),
            ..Overrides::default()
        })
    }
}

#[derive(clap::Args)]
pub struct Check {
    /// Also try `workspace.setup` and the gates on your files, with no agent
    #[arg(long)]
    run: bool,
    #[command(flatten)]
    changes: Changes,
}

impl Check {
    pub fn run(self, app: &App) -> Ended {
        let harness = app.harness(&self.changes.overrides()?)?;
        let mut shell = Shell::trusted(&harness.dir);
        harness.spec.env.iter().for_each(|(name, value)| shell.set(name, value));
        let mut problems: BTreeSet<String> = harness.agents().flat_map(|agent| agent.problems(&shell)).collect();
        let is_sandboxed = run::is_sandboxed(&harness).map_err(|error| problems.insert(error.to_string()));
        let sandbox = sandbox::enforcement().ok().filter(|_| is_sandboxed == Ok(true));
        let withheld = secrets::withheld(&harness.spec.secrets);
        problems.iter().for_each(|problem| app.screen.warn(problem));
        if self.run {
            return try_baseline(app, harness, &problems);
        }
        let (blocks, mut effective) = (harness.blocks_on(), harness.effective());
        harness.secrets().redact_json(&mut effective);
        let yaml = serde_yaml::to_string(&effective).doing("write the harness as YAML")?;
        let warnings: Vec<&String> = harness.warnings.iter().chain(&problems).collect();
        let logins: Vec<String> = harness.logins().into_iter().map(|login| login.name).collect();
        app.result(
            "harness",
            &json!({"blocks": blocks, "logins": logins, "sandbox": sandbox, "withheld": withheld,
                "harness": effective, "warnings": warnings}),
            || {
                let on = if blocks.is_empty() { "none".to_owned() } else { blocks.join(", ") };
                let billing: String = harness.billing().iter().map(|line| format!("# {line}\n")).collect();
                let contained = sandbox::describe(sandbox, &withheld);
                text::printable(&format!("# The harness is valid. Blocks on: {on}\n{contained}{billing}{yaml}"))
                    .into_owned()
            },
        );
        Ok(exit::OK)
    }
}

/// Exits 0 where the gates can run, whether or not they pass.
fn try_baseline(app: &App, harness: Arc<Harness>, problems: &BTreeSet<String>) -> Ended {
    let (runner, task) = (app.runner()?, Task::from_signal("pipe check --run"));
    runner.validate(&harness, [])?;
    let checks = runner.try_baseline(RunRequest::new(harness, task))?;
    let result = |check: &gate::Check| json!({"name": check.name, "passed": check.passed, "output": check.output});
    app.result("baseline", &json!({"gates": Vec::from_iter(checks.iter().map(result)), "warnings": problems}), || {
        let line = |check: &gate::Check| match check.passed {
            true => format!("{} {}\n", style("passed").green(), text::headline(&check.name, 100)),
            false => format!(
                "{} {}: {}\n",
                style("failed").red(),
                text::headline(&check.name, 100),
                text::headline(check.cause(), 200)
            ),
        };
        let advice = match checks.iter().all(|check| check.passed) {
            _ if checks.is_empty() => "The workspace is ready. No gate runs a command on the starting files.",
            true => "The gates can run, and they pass. A change is verified when it adds a test that fails without it.",
            false => {
                "The gates can run. A change is verified when it makes them all pass. \
                      List tests that may go on failing under `known_failures`."
            }
        };
        checks.iter().map(line).collect::<String>() + advice
    });
    Ok(exit::OK)
}

pub fn schema(app: &App) -> Ended {
    let schema = harness::schema(&app.registry);
    app.result("schema", &json!({"schema": schema}), || format!("{schema:#}"));
    Ok(exit::OK)
}
