//! `pipe check` and `pipe schema`, and the flags that change a harness for one command.

use std::collections::BTreeSet;

use pipe_engine::harness::spec::SandboxMode;
use pipe_engine::harness::{self, Overrides};
use pipe_engine::process::{Shell, sandbox};
use pipe_engine::{Context, Result, text};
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
    /// Keep the agent's changes to these protected paths
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
}

impl Changes {
    pub fn overrides(&self) -> Result<Overrides> {
        let set = self.set.iter().map(|argument| Overrides::parse_set(argument)).collect::<Result<_>>()?;
        Ok(Overrides { with: self.with.clone(), without: self.without.clone(), set, allow: self.allow.clone() })
    }
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    changes: Changes,
}

impl Check {
    pub fn run(self, app: &App) -> Ended {
        let harness = app.harness(&self.changes.overrides()?)?;
        let mut shell = Shell::trusted(&harness.dir);
        harness.spec.env.iter().for_each(|(name, value)| shell.set(name, value));
        let mut problems: BTreeSet<String> = harness.agents().flat_map(|agent| agent.problems(&shell)).collect();
        problems.extend(
            sandbox::unavailable().filter(|_| harness.spec.workspace.sandbox != SandboxMode::Off).map(String::from),
        );
        problems.iter().for_each(|problem| app.screen.warn(problem));
        let (blocks, mut effective) = (harness.blocks_on(), harness.effective());
        harness.secrets().strike_json(&mut effective);
        let yaml = serde_yaml::to_string(&effective).doing("write the harness as YAML")?;
        let warnings: Vec<&String> = harness.warnings.iter().chain(&problems).collect();
        let logins: Vec<String> = harness.logins().into_iter().map(|login| login.name).collect();
        app.result(
            "harness",
            &json!({"blocks": blocks, "logins": logins, "harness": effective, "warnings": warnings}),
            || {
                let on = if blocks.is_empty() { "none".to_owned() } else { blocks.join(", ") };
                let billing: String = harness.billing().iter().map(|line| format!("# {line}\n")).collect();
                text::printable(&format!("# The harness is valid. Blocks on: {on}\n{billing}{yaml}")).into_owned()
            },
        );
        Ok(exit::OK)
    }
}

pub fn schema(app: &App) -> Ended {
    let schema = harness::schema(&app.registry);
    app.result("schema", &json!({"schema": schema}), || format!("{schema:#}"));
    Ok(exit::OK)
}
