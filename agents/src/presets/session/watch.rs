//! Deciding when an agent that is still running has to end.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use pipe_engine::agent::{Call, Event, Failure};
use pipe_host::text;
use regex::Regex;

use super::state::{Phase, Retry, SessionState};
use super::{pattern, provider_error};

/// How long an agent may take to exit after its result.
const GRACE: Duration = Duration::from_secs(5);
/// One refusal may only mean that a login is due to be refreshed.
const MOST_REFUSALS: u32 = 3;
/// More than any of the CLIs makes when it has a limit at all.
const MOST_RETRIES: u32 = 12;
/// An agent is in a loop once this many tool calls in a row, with their results, each repeat one of the last few.
const MOST_REPEATS: u32 = 25;
/// A tool call that takes this long is waiting for something. Only `limits.attempt` ends that.
const POLL: Duration = Duration::from_secs(2);
const LONGEST_CYCLE: usize = 4;
const MOST_OPEN_TOOLS: usize = 1000;

pub struct Watch<'a> {
    call: &'a Call<'a>,
    silence: Duration,
    heard: Instant,
    open_tools: HashMap<String, OpenTool>,
    recent: VecDeque<u64>,
    repeats: u32,
    back_off: Option<BackOff>,
}

struct OpenTool {
    hash: u64,
    began: Instant,
    /// Some CLIs report a call only once it is over, so its words tell too.
    waits: bool,
}

/// Retries with no answer from the model between them.
struct BackOff {
    cause: Failure,
    retries: u32,
    /// The time up to here has been counted as waiting.
    counted: Instant,
    until: Instant,
    /// Whether the run may wait that long.
    affordable: bool,
}

impl<'a> Watch<'a> {
    pub fn new(call: &'a Call<'a>, silence: Duration) -> Self {
        let (open_tools, recent) = Default::default();
        Self { call, silence, heard: Instant::now(), open_tools, recent, repeats: 0, back_off: None }
    }

    pub fn heard(&mut self) {
        self.heard = Instant::now();
    }

    /// The model has answered.
    pub fn advanced(&mut self) {
        self.count_pause();
        self.back_off = None;
    }

    pub fn retrying(&mut self, Retry { cause, pause }: Retry) {
        let now = Instant::now();
        self.count_wait(now);
        let affordable = pause <= self.call.wait_left();
        let retries = self.back_off.as_ref().map_or(1, |earlier| earlier.retries.saturating_add(1));
        let (cause, until) = match now.checked_add(pause).filter(|_| affordable) {
            Some(until) => (cause, until),
            None => (provider_error::after(cause, Some(pause)), now),
        };
        self.back_off = Some(BackOff { cause, retries, counted: now, until, affordable });
    }

    /// Counts the time up to `end` as waiting, if the agent is backing off.
    pub fn count_wait(&mut self, end: Instant) {
        if let Some(back_off) = self.back_off.as_mut().filter(|back_off| back_off.counted < end) {
            self.call.backed_off(end - std::mem::replace(&mut back_off.counted, end));
        }
    }

    fn count_pause(&mut self) {
        if let Some(back_off) = &self.back_off {
            self.count_wait(back_off.until.min(Instant::now()));
        }
    }

    pub fn saw(&mut self, event: &Event) {
        match event {
            Event::ToolCall { id, name, input } if self.open_tools.len() < MOST_OPEN_TOOLS => {
                let input = input.to_string();
                let tool = OpenTool { hash: hash((name, &input)), began: Instant::now(), waits: waits(name, &input) };
                self.open_tools.insert(id.clone(), tool);
            }
            Event::ToolResult { id, output, .. } => {
                let tool = self.open_tools.remove(id);
                let polls = tool.as_ref().is_some_and(|tool| tool.waits || tool.began.elapsed() >= POLL);
                let step = hash((tool.map(|tool| tool.hash), output));
                self.repeats = if self.recent.contains(&step) && !polls { self.repeats.saturating_add(1) } else { 0 };
                self.recent.push_front(step);
                self.recent.truncate(LONGEST_CYCLE);
            }
            // The model speaks, so it is not waiting for what it left running.
            Event::Message { .. } => self.open_tools.clear(),
            _ => {}
        }
    }

    /// Whether the agent has said all that it will. Fails if it has to be ended before that.
    pub fn is_over(&mut self, state: &SessionState) -> Result<bool, Failure> {
        self.count_pause();
        let quiet = self.back_off.as_ref().map_or(self.heard, |back_off| back_off.until.max(self.heard)).elapsed();
        if state.is_settled() {
            let patience = match state.phase {
                Phase::Open => self.silence,
                Phase::Closed => self.silence.min(GRACE),
                Phase::Over => Duration::ZERO,
            };
            return Ok(quiet >= patience || self.call.time_left().is_zero());
        }
        self.call.check_allowance()?;
        let silent = quiet >= self.silence && self.open_tools.is_empty();
        let late = self.call.time_left().is_zero();
        match &self.back_off {
            Some(BackOff { cause: cause @ Failure::Hard(_), retries: MOST_REFUSALS.., .. }) => Err(cause.clone()),
            Some(back_off) if silent || late || !back_off.affordable || back_off.retries > MOST_RETRIES => {
                Err(provider_error::passing(back_off.cause.clone()))
            }
            _ if (late || silent) && !state.answered => {
                let after = text::seconds(if late { self.call.limit } else { self.silence }.as_secs_f64());
                Err(Failure::Passing { reason: format!("the model had not answered after {after}"), retry_after: None })
            }
            _ if late => Err(self.call.out_of_time()),
            _ if silent => Err(Failure::Attempt(format!(
                "the agent printed nothing for {} and was ended (its `silence` sets how long it may)",
                text::seconds(self.silence.as_secs_f64())
            ))),
            _ if self.repeats >= MOST_REPEATS => Err(Failure::Attempt(format!(
                "the agent was ended in a loop: {MOST_REPEATS} tool calls in a row repeated earlier ones, with the same results"
            ))),
            _ => Ok(false),
        }
    }
}

/// Whether a tool call says that it waits, or looks in on something that runs in the background.
fn waits(name: &str, input: &str) -> bool {
    static TOOL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)(bash|task|background)_?output|wait|sleep|poll|monitor|write_stdin|background_process")
    });
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\b|\\n)(?:sleep|wait|watch)[ (]"));
    TOOL.is_match(name) || COMMAND.is_match(input)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
