//! `acp`: any agent that speaks the Agent Client Protocol.

mod client;
pub(crate) mod saved;
mod updates;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use pipe_engine::agent::{Access, Agent, AgentKind, Call, Failure, LocalPath, User};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::time::Span;
use pipe_host::process::{Command, Shell};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::client::Client;
use crate::access::reaching;
use crate::presets::accounts::Choice;
use crate::presets::private::{self, Private};
use crate::presets::session::{self, Session};
use crate::presets::{self, PRESETS, Preset};
use crate::prices::Prices;

pub const KINDS: &[AgentKind] = &[AgentKind { name: "acp", schema: AcpAgent::json_schema, build }];

/// An agent that speaks the Agent Client Protocol on its standard input and output.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AcpAgent {
    /// Goes to `sh -c`, in the workspace.
    run: String,
    /// The id of one of the agent's session modes.
    mode: Option<String>,
    /// What it writes under HOME, such as `~/.qwen`. Each call gets a copy.
    #[serde(default)]
    config: Vec<String>,
    /// How long it may send nothing while no tool runs.
    #[serde(default = "session::default_silence")]
    silence: Span,
    /// Gives a cost to calls for which the agent reports only tokens.
    prices: Option<Prices>,
}

fn build(settings: &Value, _: &Path) -> Result<Arc<dyn Agent>, ConfigError> {
    let agent: AcpAgent = settings::read(settings)?;
    if agent.run.trim().is_empty() {
        return Err(ConfigError::at("run", "the command is empty"));
    }
    if let Some(position) = agent.config.iter().position(|path| under_home(path).is_none()) {
        return Err(ConfigError::at(
            &format!("config.{position}"),
            "this has to be a path under HOME, such as ~/.qwen",
        ));
    }
    agent.prices.iter().try_for_each(Prices::check)?;
    Ok(Arc::new(agent))
}

fn under_home(path: &str) -> Option<PathBuf> {
    let parts = Path::new(path.strip_prefix("~/").filter(|rest| !rest.is_empty())?).components();
    parts.clone().all(|part| matches!(part, Component::Normal(_))).then(|| parts.collect())
}

impl AcpAgent {
    /// The CLIs that the command names, as `gemini --acp` and `npx @agentclientprotocol/codex-acp` do.
    fn presets(&self) -> Vec<&'static Preset> {
        let programs = self.run.split_whitespace().filter_map(|word| word.rsplit('/').next());
        let words: Vec<_> = programs.flat_map(|name| name.split(|letter: char| !letter.is_alphanumeric())).collect();
        PRESETS.into_iter().filter(|preset| words.contains(&preset.name)).collect()
    }

    /// A script that names none could start any of them.
    fn possible_presets(&self) -> Vec<&'static Preset> {
        Some(self.presets()).filter(|named| !named.is_empty() || !self.config.is_empty()).unwrap_or(PRESETS.into())
    }
}

impl Agent for AcpAgent {
    fn call(&self, call: &Call<'_>) -> Result<String, Failure> {
        let mut private = Private::new(call)?;
        if !self.config.is_empty() {
            private.replace_home(&Vec::from_iter(self.config.iter().filter_map(|path| under_home(path))))?;
        }
        self.possible_presets().iter().try_for_each(|preset| preset.configure(&mut private, call))?;
        let running = private.shell.converse(Command::shell(&self.run))?;
        let client = Client::new(&call.shell, presets::as_text(call.prompt), self.mode.clone());
        let session = Session {
            name: "the ACP agent",
            dialect: Box::new(client),
            session_log: None,
            silence: self.silence.0,
            prices: self.prices,
        };
        session.follow(call, running, private)
    }

    fn credentials(&self) -> Vec<String> {
        self.presets().iter().flat_map(|preset| (preset.credentials)(None)).collect()
    }

    fn access(&self, user: &User) -> Access {
        let each = self.possible_presets().into_iter().map(|preset| (preset.access)(user, Choice::default()));
        let all = each.fold(crate::access::common(user), Access::join);
        // Credentials go only to a CLI that is named.
        if self.presets().is_empty() { crate::access::common(user).join(reaching(all.hosts)) } else { all }
    }

    fn local_paths(&self) -> Vec<LocalPath> {
        self.presets().iter().flat_map(|preset| preset.local_paths).copied().collect()
    }

    fn commands(&self) -> Vec<&str> {
        vec![&self.run]
    }

    fn loads_itself(&self, exists: &dyn Fn(&str) -> bool) -> Vec<String> {
        self.presets().iter().flat_map(|preset| preset.loads_itself(exists)).collect()
    }

    fn reports_cost(&self) -> Option<bool> {
        self.prices.map(|_| true)
    }

    fn problems(&self, shell: &Shell) -> Vec<String> {
        let program = self.run.split_whitespace().next().unwrap_or_default();
        // Anything else takes a shell to understand.
        let plain = program.chars().all(|letter| letter.is_alphanumeric() || "~/._-".contains(letter));
        let built_in = ["cd", "exec", "export", "."].contains(&program);
        let missing =
            plain && !built_in && shell.which(&private::from_home(shell, program).to_string_lossy()).is_none();
        Vec::from_iter(
            missing.then(|| format!("the agent's `run` starts `{program}`, which is missing or cannot be run")),
        )
    }
}
