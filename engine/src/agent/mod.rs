//! What the engine asks of an agent.

mod access;
pub(crate) mod local_files;
mod transcript;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pipe_host::process::Shell;
use pipe_host::{Halt, lock};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::ConfigError;
pub use crate::event::Event;
use crate::progress::Activity;
pub use access::{Access, LocalPath, Login, User};
pub use transcript::Transcript;

/// Something that answers a prompt, and may change the files of a workspace on the way.
pub trait Agent: Send + Sync {
    /// Makes one call and gives the final reply. It returns by [`Call::deadline`], and soon after `call.shell.cancel`.
    fn call(&self, call: &Call<'_>) -> Result<String, Failure>;

    /// The variables that usually hold its key. Their values are kept out of the record.
    fn credentials(&self) -> Vec<String> {
        Vec::new()
    }

    /// What its calls need of this user's, as they have set it up. It reads files, and spends nothing.
    fn access(&self, user: &User) -> Access {
        Access { keys: user.variables(self.credentials()), ..Access::default() }
    }

    /// What it gets from the user's own folder, where git ignores it.
    fn local_paths(&self) -> Vec<LocalPath> {
        Vec::new()
    }

    /// The shell lines that it runs, so that their scripts can be copied into the workspace and protected.
    fn commands(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Which of the workspace's instruction files and skill folders this agent loads by itself.
    /// `exists` tells whether the workspace has a path.
    fn loads_itself(&self, _exists: &dyn Fn(&str) -> bool) -> Vec<String> {
        Vec::new()
    }

    /// Whether it can read and write the workspace. One that cannot knows only its prompt.
    fn has_tools(&self) -> bool {
        true
    }

    /// Whether it can go on from the middle of an earlier call, given as [`Call::replay`].
    fn replays_events(&self) -> bool {
        false
    }

    /// Whether its calls come with a cost; `None` where only a call can tell.
    fn reports_cost(&self) -> Option<bool> {
        None
    }

    /// What would stop it on this machine, such as a missing program. Spends nothing.
    fn problems(&self, _shell: &Shell) -> Vec<String> {
        Vec::new()
    }
}

/// Builds an agent from its settings, less `kind`, and the folder of the harness file. Building is cheap.
pub type BuildAgent = fn(&Value, &Path) -> Result<Arc<dyn Agent>, ConfigError>;

/// One value of `agent.kind`.
#[derive(Clone, Copy)]
pub struct AgentKind {
    pub name: &'static str,
    /// The schema of its settings.
    pub schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema,
    pub build: BuildAgent,
}

/// What an agent CLI printed in one call.
#[derive(Debug)]
pub struct SavedCall {
    /// `claude`, `codex`, `gemini`, `opencode`, or `acp` for any of them over that protocol.
    pub agent: &'static str,
    pub events: Vec<Event>,
    pub usage: Usage,
    /// The final reply, or why there is none.
    pub outcome: Result<String, Failure>,
}

/// Why a call gave no reply.
#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    /// This attempt's own: it is used, and the text goes to the next one.
    Attempt(String),
    /// A rate limit or an outage: the call is made again later, and uses no attempt.
    Passing {
        reason: String,
        retry_after: Option<Duration>,
    },
    /// No key, no program: the run ends, and so does its batch or study.
    Hard(String),
    Halted(Halt),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Attempt(reason) | Self::Passing { reason, .. } | Self::Hard(reason) => formatter.write_str(reason),
            Self::Halted(halt) => halt.fmt(formatter),
        }
    }
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

impl From<pipe_host::Error> for Failure {
    fn from(error: pipe_host::Error) -> Self {
        Self::Halted(error.into())
    }
}

/// What calls have used. `None` is unknown, which is not 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub cost_usd: Option<f64>,
    /// Cached tokens included.
    pub input_tokens: Option<u64>,
    /// Reasoning included.
    pub output_tokens: Option<u64>,
}

impl Usage {
    pub fn tokens(&self) -> Option<u64> {
        sum(self.input_tokens, self.output_tokens, u64::saturating_add)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost_usd = sum(self.cost_usd, other.cost_usd, |left, right| left + right);
        self.input_tokens = sum(self.input_tokens, other.input_tokens, u64::saturating_add);
        self.output_tokens = sum(self.output_tokens, other.output_tokens, u64::saturating_add);
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        let mut total = Self::default();
        usages.for_each(|usage| total += usage);
        total
    }
}

fn sum<T: Copy>(left: Option<T>, right: Option<T>, add: fn(T, T) -> T) -> Option<T> {
    left.into_iter().chain(right).reduce(add)
}

/// What a run may still spend.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Allowance {
    pub cost_usd: f64,
    pub tokens: u64,
    /// How long it may still wait for its provider.
    pub wait: Duration,
}

/// One call of an agent: what it is given, and where it reports as it goes, so that a failed call is accounted for too.
pub struct Call<'a> {
    pub prompt: &'a str,
    /// `question`, `answer`, `judge`, `wiki` and so on.
    pub stage: &'a str,
    /// Counts from 1.
    pub attempt: u32,
    /// The same through a run's attempts.
    pub seed: u32,
    /// Runs commands in the workspace, contained, with the agent's credentials set.
    pub shell: Shell,
    /// What `shell` has been granted.
    pub access: Access,
    /// The user's folder that the workspace stands for.
    pub project: Option<PathBuf>,
    /// An empty folder that commands can write, also their TMPDIR. It is cleared after the call.
    pub scratch: &'a Path,
    pub allowance: Allowance,
    /// How long the call may work.
    pub limit: Duration,
    /// The start of an earlier call, to go on from. Empty but in a replay.
    pub replay: &'a [Event],
    began: Instant,
    progress: &'a (dyn Fn(Activity<'_>) + Sync),
    transcript: Mutex<Transcript>,
}

impl<'a> Call<'a> {
    /// A first attempt at an answer, with nothing to limit it but `limit`.
    pub fn new(prompt: &'a str, shell: Shell, scratch: &'a Path, limit: Duration) -> Self {
        let allowance = Allowance { cost_usd: f64::MAX, tokens: u64::MAX, wait: limit };
        let (began, transcript) = (Instant::now(), Mutex::default());
        Self {
            prompt,
            stage: "answer",
            attempt: 1,
            seed: 0,
            shell,
            access: Access::default(),
            project: None,
            scratch,
            allowance,
            limit,
            replay: &[],
            began,
            progress: &|_| {},
            transcript,
        }
    }

    pub fn watched_by(mut self, progress: &'a (dyn Fn(Activity<'_>) + Sync)) -> Self {
        self.progress = progress;
        self
    }

    /// Moves back by the time that the call has waited.
    pub fn deadline(&self) -> Instant {
        self.began + self.limit + lock(&self.transcript).waited
    }

    pub fn time_left(&self) -> Duration {
        self.deadline().saturating_duration_since(Instant::now())
    }

    /// The failure of a call that reached its deadline.
    pub fn out_of_time(&self) -> Failure {
        Failure::Attempt(format!("the agent {}", pipe_host::process::Exit::TimedOut(self.limit)))
    }

    /// Counts time as waiting and not as work: loading a model, queueing for it.
    pub fn waited(&self, length: Duration) {
        lock(&self.transcript).waited += length;
    }

    /// Like [`Self::waited`], for time lost to the provider, which `limits.wait` bounds.
    pub fn backed_off(&self, length: Duration) {
        self.waited(length);
        lock(&self.transcript).backed_off += length;
    }

    /// How much longer it may back off.
    pub fn wait_left(&self) -> Duration {
        self.allowance.wait.saturating_sub(lock(&self.transcript).backed_off)
    }

    /// Adds to what this call has used.
    pub fn used(&self, usage: Usage) {
        let mut total = lock(&self.transcript).usage;
        total += usage;
        self.used_in_all(total);
    }

    /// Replaces what this call has used, for agents that give a total at the end.
    pub fn used_in_all(&self, usage: Usage) {
        lock(&self.transcript).usage = usage;
        self.show(Activity::Used { cost_usd: usage.cost_usd, tokens: usage.tokens() });
    }

    /// Fails once the call has used all that the run may spend. An agent that loops asks before each request.
    pub fn check_allowance(&self) -> Result<(), Failure> {
        let usage = lock(&self.transcript).usage;
        let limit = if usage.cost_usd.is_some_and(|cost| cost >= self.allowance.cost_usd) {
            "cost"
        } else if usage.tokens().is_some_and(|tokens| tokens >= self.allowance.tokens) {
            "tokens"
        } else {
            return Ok(());
        };
        Err(Halt::Stopped(format!("the agent reached limits.{limit}")).into())
    }

    /// Shows a person what is happening, without recording it.
    pub fn show(&self, activity: Activity<'_>) {
        (self.progress)(activity);
    }

    /// Records an event, in bounded memory, and shows it.
    pub fn report(&self, event: Event) {
        self.show(Activity::Agent(&event));
        lock(&self.transcript).push(event);
    }

    pub fn finish(self) -> Transcript {
        std::mem::take(&mut lock(&self.transcript))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_usage_stays_unknown_until_something_is_reported() {
        let mut usage = Usage::default();
        usage += Usage { input_tokens: Some(3), ..Usage::default() };
        usage += Usage::default();
        assert_eq!((usage.cost_usd, usage.tokens()), (None, Some(3)));
    }
}
