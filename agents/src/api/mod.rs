//! `api`: `pipe`'s own loop over a model's endpoint. The model reasons, calls tools, sees their results and goes on.

mod conversation;
mod extras;
mod files;
mod hooks;
mod local_server;
mod mcp;
mod model;
mod protocol;
mod provider_error;
mod replay;
mod settings;
mod tools;
mod waiter;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pipe_engine::agent::{Access, Agent, AgentKind, Call, Event, Failure, Login, User};
use pipe_engine::config::ConfigError;
use pipe_host::process::Shell;
use pipe_host::text;
use schemars::JsonSchema;
use serde_json::Value;

use crate::presets::session::provider_error::bad_prompt;
use conversation::Conversation;
use model::{Model, Outcome};
use settings::{Provider, Settings};
use tools::Toolbox;
use waiter::Waiter;

pub const KINDS: &[AgentKind] = &[AgentKind { name: "api", schema: Settings::json_schema, build }];

struct ApiAgent {
    settings: Settings,
    provider: Provider,
    /// The folder of the harness file.
    home: PathBuf,
}

fn build(settings: &Value, home: &Path) -> Result<Arc<dyn Agent>, ConfigError> {
    let settings = Settings::read(settings)?;
    Ok(Arc::new(ApiAgent { provider: settings.provider()?, settings, home: home.to_owned() }))
}

impl Agent for ApiAgent {
    fn call(&self, call: &Call<'_>) -> Result<String, Failure> {
        let waiter = Waiter::new(call)?;
        let model = Model::new(self, call, &waiter)?;
        let mut tools = Toolbox::open(self, call, &waiter)?;
        let mut conversation = Conversation::new(&self.settings, call, tools.offered());
        let replayed = replay::restore(call, self.provider, &mut conversation, &mut tools)?;
        let mut stumbled = false;

        for step in replayed..self.settings.max_steps as usize {
            let outcome = conversation.ask(&model)?;
            let has_called = matches!(&outcome, Outcome::Reply(reply) if reply.content.contains_tool_call());
            if step == 0 && self.settings.tools && !has_called {
                model.check_tools()?;
            }
            let mut reply = match outcome {
                Outcome::Reply(reply) => reply,
                Outcome::Overflow(reason) if step == 0 => return Err(bad_prompt(&reason)),
                Outcome::Unusable(reason) if self.settings.tools && !stumbled => {
                    conversation.tell(&format!("That did not work: {reason}. Go on, in smaller steps."));
                    call.report(Event::Notice { text: reason });
                    stumbled = true;
                    continue;
                }
                Outcome::Overflow(reason) | Outcome::Unusable(reason) => return Err(Failure::Attempt(reason)),
            };
            stumbled = false;
            let uses = conversation.hear(&mut reply);
            if uses.is_empty() {
                return Ok(reply.text());
            }
            for tool_use in &uses {
                conversation.answer(tool_use, tools.run(tool_use)?);
            }
        }
        let steps = text::count(self.settings.max_steps as usize, "step");
        Err(Failure::Attempt(format!("the agent had not finished after {steps} (agent.max_steps)")))
    }

    fn credentials(&self) -> Vec<String> {
        vec![self.key_name().to_owned()]
    }

    /// Its requests are `pipe`'s own, so its tools need no host.
    fn access(&self, user: &User) -> Access {
        let keys = user.variables([self.key_name()]);
        let login = (!keys.is_empty()).then(|| Login::metered(format!("the key in {}", self.key_name())));
        Access { login, keys, ..Access::default() }
    }

    fn commands(&self) -> Vec<&str> {
        let Settings { hooks, mcp, .. } = &self.settings;
        let hooks = hooks.before.iter().chain(&hooks.after).map(|hook| hook.run.as_str());
        hooks.chain(mcp.values().map(|server| server.run.as_str())).collect()
    }

    fn has_tools(&self) -> bool {
        self.settings.tools
    }

    fn replays_events(&self) -> bool {
        true
    }

    fn reports_cost(&self) -> Option<bool> {
        Some(self.settings.prices.is_some())
    }

    fn problems(&self, shell: &Shell) -> Vec<String> {
        self.key(shell).err().into_iter().collect()
    }
}

impl ApiAgent {
    fn key_name(&self) -> &str {
        self.settings.key_env.as_deref().unwrap_or(self.provider.key_name())
    }

    /// A server of the user's own may do without a key.
    fn key(&self, shell: &Shell) -> Result<Option<String>, String> {
        let name = self.key_name();
        let key = shell.get(name).map(|key| key.to_string_lossy().trim().to_owned()).filter(|key| !key.is_empty());
        match key {
            None if self.settings.url.is_some() && self.settings.key_env.is_none() => Ok(None),
            None => Err(format!("{name} is not set: export it, or name the key's variable in agent.key_env")),
            Some(key) if key.chars().all(|letter| letter.is_ascii_graphic()) => Ok(Some(key)),
            Some(_) => Err(format!("{name} holds spaces or other characters that no key has: copy the key again")),
        }
    }
}

fn pattern(source: &'static str) -> regex::Regex {
    regex::Regex::new(source).expect("a fixed pattern is valid")
}
