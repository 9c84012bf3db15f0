//! The agent CLIs that `pipe` knows by name. Each is a [`Preset`], and one driver runs them all.

pub(crate) mod accounts;
mod claude;
mod codex;
mod gemini;
mod opencode;
pub(crate) mod private;
pub(crate) mod session;

use std::path::Path;
use std::sync::Arc;

use pipe_engine::agent::{Access, Agent, AgentKind, Call, Failure, LocalPath, SavedCall, User};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::time::Span;
use pipe_host::process::{Command, Shell};
use pipe_host::text;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::accounts::Choice;
use self::private::{Folder, Private};
use self::session::{Dialect, Listener, Session};
use crate::acp::saved::Saved;
use crate::prices::Prices;

pub const KINDS: &[AgentKind] = &[kind::<0>(), kind::<1>(), kind::<2>(), kind::<3>()];
pub(crate) const PRESETS: [&Preset; 4] = [&claude::PRESET, &codex::PRESET, &gemini::PRESET, &opencode::PRESET];

/// All that sets one CLI apart from the others.
pub(crate) struct Preset {
    /// The agent's kind, and the name of its program.
    pub name: &'static str,
    /// Its makers' npm package.
    package: &'static str,
    /// Adds to the command line and the environment of a call.
    launch: fn(&mut Launch<'_>),
    /// The variables that usually hold its key, given the model.
    pub credentials: fn(Option<&str>) -> Vec<String>,
    pub access: fn(&User, Choice<'_>) -> Access,
    folders: &'static [Folder],
    /// Fits the private copy of those folders to a call.
    prepare: fn(&mut Private, &Call<'_>) -> Result<(), Failure>,
    pub local_paths: &'static [LocalPath],
    /// Where in its private configuration it logs a session as it goes.
    session_log: Option<&'static str>,
    /// Of each list, it loads the first that the workspace has.
    loads: &'static [&'static [&'static str]],
    reports_cost: Option<bool>,
    /// Whether only this CLI prints such an event.
    recognises: fn(&Value) -> bool,
    dialect: fn() -> Box<dyn Dialect>,
}

/// A call that is being put together.
struct Launch<'a> {
    args: Vec<String>,
    prompt: String,
    shell: &'a mut Shell,
    own_args: &'a [String],
    call: &'a Call<'a>,
}

impl Launch<'_> {
    fn add(&mut self, args: &[&str]) {
        self.args.extend(args.iter().map(|arg| arg.to_string()));
    }

    /// Adds an option, unless the harness gives it or one of its `rivals`: some CLIs refuse it twice.
    fn prefer(&mut self, option: &str, value: &str, rivals: &[&str]) {
        let mut given = self.own_args.iter().filter_map(|arg| arg.split('=').next());
        if !given.any(|given| given == option || rivals.contains(&given)) {
            self.add(&[option, value]);
        }
    }
}

/// An agent CLI.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CliSettings {
    /// As the CLI names it. Absent: the one that it is set up to use.
    model: Option<String>,
    /// A name on PATH, or a path.
    program: Option<String>,
    /// Added to its command line, one word each.
    #[serde(default)]
    args: Vec<String>,
    /// How long it may print nothing while no tool runs.
    #[serde(default = "session::default_silence")]
    silence: Span,
    /// Gives a cost to calls for which the CLI reports only tokens.
    prices: Option<Prices>,
}

struct Cli {
    preset: &'static Preset,
    program: String,
    settings: CliSettings,
}

const fn kind<const INDEX: usize>() -> AgentKind {
    AgentKind {
        name: PRESETS[INDEX].name,
        schema: CliSettings::json_schema,
        build: |settings, dir| build(PRESETS[INDEX], settings, dir),
    }
}

fn build(preset: &'static Preset, settings: &Value, dir: &Path) -> Result<Arc<dyn Agent>, ConfigError> {
    let settings: CliSettings = settings::read(settings)?;
    for (key, value) in [("model", &settings.model), ("program", &settings.program)] {
        if value.as_ref().is_some_and(|value| value.trim().is_empty()) {
            return Err(ConfigError::at(key, format!("the {key} is empty; name one, or leave the key out")));
        }
    }
    settings.prices.iter().try_for_each(Prices::check)?;
    let program = match settings.program.as_deref().unwrap_or(preset.name) {
        path if path.contains('/') && !path.starts_with("~/") => dir.join(path).to_string_lossy().into_owned(),
        name => name.to_owned(),
    };
    Ok(Arc::new(Cli { preset, program, settings }))
}

impl Cli {
    fn find(&self, shell: &Shell) -> Result<std::path::PathBuf, String> {
        let (Preset { name, package, .. }, program) = (self.preset, &self.program);
        shell.which(&private::from_home(shell, program).to_string_lossy()).ok_or_else(|| {
            if self.settings.program.is_some() {
                format!("the agent's `program`, {program}, is missing or cannot be run")
            } else {
                format!("`{name}` is not on PATH: install it (npm install -g {package}), or set the agent's `program`")
            }
        })
    }

    fn command(&self, program: &Path, call: &Call<'_>, shell: &mut Shell) -> Command {
        let CliSettings { model, args: own_args, .. } = &self.settings;
        let mut launch = Launch { args: Vec::new(), prompt: as_text(call.prompt), shell, own_args, call };
        (self.preset.launch)(&mut launch);
        if let Some(model) = model {
            launch.prefer("--model", model, &["-m"]);
        }
        Command::new(program).args(launch.args).args(own_args).stdin(launch.prompt)
    }
}

impl Agent for Cli {
    fn call(&self, call: &Call<'_>) -> Result<String, Failure> {
        let program = self.find(&call.shell).map_err(Failure::Hard)?;
        let mut private = Private::new(call)?;
        self.preset.configure(&mut private, call)?;
        if let (Some(policy), Ok(file)) = (&mut private.shell.sandbox, program.canonicalize()) {
            // The CLI may be installed in the project, which is closed.
            policy.readable.push(program.clone());
            policy.readable.push(file.ancestors().find(|path| path.ends_with("node_modules")).unwrap_or(&file).into());
        }
        let command = self.command(&program, call, &mut private.shell);
        let running = private.shell.stream(command)?;
        let session = Session {
            name: self.preset.name,
            dialect: (self.preset.dialect)(),
            session_log: self.preset.session_log.map(|path| private.root().join(path)),
            silence: self.settings.silence.0,
            prices: self.settings.prices,
        };
        session.follow(call, running, private)
    }

    fn credentials(&self) -> Vec<String> {
        (self.preset.credentials)(self.settings.model.as_deref())
    }

    fn access(&self, user: &User) -> Access {
        (self.preset.access)(user, Choice { model: self.settings.model.as_deref(), args: &self.settings.args })
    }

    fn local_paths(&self) -> Vec<LocalPath> {
        self.preset.local_paths.into()
    }

    fn loads_itself(&self, exists: &dyn Fn(&str) -> bool) -> Vec<String> {
        self.preset.loads_itself(exists)
    }

    fn reports_cost(&self) -> Option<bool> {
        self.settings.prices.map(|_| true).or(self.preset.reports_cost)
    }

    fn problems(&self, shell: &Shell) -> Vec<String> {
        self.find(shell).err().into_iter().collect()
    }
}

impl Preset {
    /// Gives a call its private copy of the CLI's configuration.
    pub fn configure(&self, private: &mut Private, call: &Call<'_>) -> Result<(), Failure> {
        self.folders.iter().try_for_each(|folder| private.add(folder, call))?;
        (self.prepare)(private, call)
    }

    pub fn loads_itself(&self, exists: &dyn Fn(&str) -> bool) -> Vec<String> {
        self.loads
            .iter()
            .filter_map(|paths| paths.iter().find(|path| exists(path)))
            .map(|path| path.to_string())
            .collect()
    }
}

/// Puts a line before a prompt that a CLI could take for a command of its own, such as `/usage` or `!ls`.
pub(crate) fn as_text(prompt: &str) -> String {
    if prompt.trim_start().starts_with(|first: char| first.is_alphanumeric() || first == '#') {
        prompt.into()
    } else {
        format!("The task:\n\n{prompt}")
    }
}

fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

/// Reads the saved JSON Lines output of any of the CLIs. `None` if it is none of theirs.
pub fn read_stream(saved: &[u8]) -> Option<SavedCall> {
    let saved = text::decode(saved);
    let recognise = |event: Value| match PRESETS.into_iter().find(|preset| (preset.recognises)(&event)) {
        Some(preset) => Some((preset.name, (preset.dialect)())),
        None => Saved::recognises(&event).then(|| ("acp", Box::<Saved>::default() as Box<dyn Dialect>)),
    };
    let (agent, dialect) = saved.lines().filter_map(session::parse_event).find_map(recognise)?;
    let mut listener = Listener::new(dialect);
    saved.lines().for_each(|line| listener.hear(Ok(line)));
    let mut state = listener.state;
    let outcome = state.outcome().unwrap_or_else(|| Err(Failure::Attempt("the stream ends before its result".into())));
    let outcome = outcome.map_err(|failure| state.blame(failure));
    Some(SavedCall { agent, usage: state.usage(None), events: state.events, outcome })
}
