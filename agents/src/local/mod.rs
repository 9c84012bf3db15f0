//! `local`: a Hugging Face chat model of the Llama architecture, run in this process on the CPU.

mod chat;
mod config;
mod files;
mod hub;
mod llama;
mod model;
mod prefixes;
mod sampler;
#[cfg(test)]
mod tests;
mod weights;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use pipe_engine::agent::{Agent, AgentKind, Call, Failure};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::progress::Activity;
use pipe_host::process::Shell;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use files::Source;
use model::{Model, Request};
use sampler::Sampler;
use weights::Precision;

pub const KINDS: &[AgentKind] = &[AgentKind { name: "local", schema: LocalAgent::json_schema, build }];

const DEFAULT_MAX_TOKENS: usize = 512;
const STAGES: [&str; 7] = ["question", "answer", "understand", "judge", "wiki", "rebuild", "propose"];
const QUEUE_POLL: Duration = Duration::from_millis(5);

type Loaded = Vec<(Source, Precision, Model)>;

/// The models of this process. One call uses every core, so calls take turns, and this lock is the turn.
static LOADED: Mutex<Loaded> = Mutex::new(Vec::new());

/// A language model that runs inside `pipe`, with no key and no server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct LocalAgent {
    /// `owner/name` on the Hugging Face hub, or a folder.
    model: String,
    /// The branch, tag or commit of a model on the hub.
    revision: String,
    precision: Precision,
    /// The system message; absent, that of the model's chat template.
    system: Option<String>,
    /// How the reply begins. The model goes on from there.
    prefill: String,
    /// The reply ends before the first of these that the model writes.
    stop: Vec<String>,
    /// The most tokens that the model writes.
    max_tokens: usize,
    /// The stages that `system`, `prefill`, `stop` and `max_tokens` apply to.
    stages: Vec<String>,
    /// Of a first attempt; 0 always takes the likeliest token.
    temperature: f64,
    /// Of later attempts, which gain nothing by repeating the first.
    retry_temperature: f64,
    /// Draws from the likeliest tokens that together have this probability.
    top_p: f64,
}

impl Default for LocalAgent {
    fn default() -> Self {
        Self {
            model: "HuggingFaceTB/SmolLM2-360M-Instruct".into(),
            revision: "main".into(),
            precision: Precision::default(),
            system: None,
            prefill: String::new(),
            stop: Vec::new(),
            max_tokens: DEFAULT_MAX_TOKENS,
            stages: vec!["answer".into(), "rebuild".into()],
            temperature: 0.2,
            retry_temperature: 0.8,
            top_p: 0.95,
        }
    }
}

impl LocalAgent {
    fn check(&self) -> Result<(), ConfigError> {
        for (key, value) in [("temperature", self.temperature), ("retry_temperature", self.retry_temperature)] {
            if !(0.0..=10.0).contains(&value) {
                return Err(ConfigError::at(key, "a temperature lies between 0 and 10"));
            }
        }
        if self.top_p <= 0.0 || self.top_p > 1.0 {
            return Err(ConfigError::at("top_p", "top_p is above 0 and at most 1"));
        }
        if self.max_tokens == 0 {
            return Err(ConfigError::at("max_tokens", "max_tokens is at least 1"));
        }
        if let Some(index) = self.stop.iter().position(String::is_empty) {
            return Err(ConfigError::at(
                &format!("stop.{index}"),
                "an empty stop string would end every reply at once",
            ));
        }
        match self.stages.iter().enumerate().find(|(_, stage)| !STAGES.contains(&stage.as_str())) {
            Some((index, stage)) => Err(ConfigError::at(
                &format!("stages.{index}"),
                format!("there is no stage `{stage}`; the stages are {}", STAGES.join(", ")),
            )),
            None => Ok(()),
        }
    }

    /// A judge that has to begin with `SELECT` could never say `PASS`, so other stages get a plain request.
    fn request<'a>(&'a self, call: &Call<'a>) -> Request<'a> {
        if !self.stages.iter().any(|stage| stage == call.stage) {
            return Request {
                system: None,
                prompt: call.prompt,
                prefill: "",
                stop: &[],
                max_tokens: DEFAULT_MAX_TOKENS,
            };
        }
        let Self { system, prefill, stop, max_tokens, .. } = self;
        Request { system: system.as_deref(), prompt: call.prompt, prefill, stop, max_tokens: *max_tokens }
    }

    fn sampler(&self, call: &Call<'_>) -> Sampler {
        let temperature = if call.attempt > 1 { self.retry_temperature } else { self.temperature };
        Sampler::new(call.seed, call.attempt, temperature, self.top_p)
    }
}

struct Local {
    settings: LocalAgent,
    source: Source,
}

fn build(settings: &Value, harness_dir: &Path) -> Result<Arc<dyn Agent>, ConfigError> {
    let settings: LocalAgent = settings::read(settings)?;
    settings.check()?;
    let source = Source::named(&settings.model, &settings.revision, harness_dir)?;
    Ok(Arc::new(Local { settings, source }))
}

impl Agent for Local {
    fn call(&self, call: &Call<'_>) -> Result<String, Failure> {
        call.check_allowance()?;
        let began = Instant::now();
        let turn = lock_model(call).and_then(|mut loaded| Ok((self.load(&mut loaded, call)?, loaded)));
        call.waited(began.elapsed());
        let (index, mut loaded) = turn?;
        let (_, _, model) = &mut loaded[index];
        call.show(Activity::Doing("the model reads the prompt"));
        // Outside candle's pool, every small parallel operation would be a hand-over between threads.
        candle_core::utils::with_threadpool(|| {
            model.reply(&self.settings.request(call), self.settings.sampler(call), call)
        })
    }

    fn has_tools(&self) -> bool {
        false
    }

    fn reports_cost(&self) -> Option<bool> {
        Some(false)
    }

    fn problems(&self, _: &Shell) -> Vec<String> {
        self.source.problem().into_iter().collect()
    }
}

impl Local {
    /// Where this agent's model is among the loaded ones.
    fn load(&self, loaded: &mut Loaded, call: &Call<'_>) -> Result<usize, Failure> {
        let precision = self.settings.precision;
        if let Some(index) = loaded.iter().position(|(source, held, _)| (source, *held) == (&self.source, precision)) {
            return Ok(index);
        }
        let files = self.source.files(call)?;
        call.show(Activity::Doing(&format!("loading {}", self.settings.model)));
        loaded.push((self.source.clone(), precision, Model::load(&files, precision, &call.shell.cancel)?));
        Ok(loaded.len() - 1)
    }
}

fn lock_model(call: &Call<'_>) -> Result<MutexGuard<'static, Loaded>, Failure> {
    let mut told = false;
    loop {
        match LOADED.try_lock() {
            Ok(loaded) => return Ok(loaded),
            Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) if told => call.shell.cancel.sleep(QUEUE_POLL)?,
            Err(TryLockError::WouldBlock) => {
                call.show(Activity::Doing("waiting for the model"));
                told = true;
            }
        }
    }
}
