//! Asking the model: one streamed request, sent again while its trouble is passing.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{CacheControl, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, MessageContent};
use genai::chat::{ReasoningEffort, StopReason, StreamEnd};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use pipe_engine::agent::{Call, Event, Failure};
use pipe_engine::progress::Activity;
use pipe_engine::{Context, text};

use super::ApiAgent;
use super::settings::{Effort, Provider, Settings};
use super::trouble::{Kind, Trouble};
use super::waiter::Waiter;

/// Many times what any model writes at once.
const REPLY_BYTES: usize = 4 << 20;
const LONGEST_BACK_OFF_S: u64 = 60;
const CUT_TEXT_BYTES: usize = 1000;

pub struct Model<'a> {
    agent: &'a ApiAgent,
    call: &'a Call<'a>,
    waiter: &'a Waiter<'a>,
    client: Client,
    target: ServiceTarget,
    options: ChatOptions,
    has_key: bool,
    has_answered: Cell<bool>,
    waited: Cell<Duration>,
}

pub enum Outcome {
    Reply(Reply),
    /// The request is longer than the model's context.
    Overflow(String),
    /// The reply is empty or unfinished.
    Unusable(String),
}

/// A whole reply, with text or tool calls.
#[derive(Default)]
pub struct Reply {
    /// As it goes back to the provider, with the signatures of its reasoning.
    pub content: MessageContent,
    pub reasoning: String,
    /// The request's and the reply's together, where the provider says.
    pub tokens: Option<u64>,
}

impl Reply {
    pub fn text(&self) -> String {
        self.content.texts().concat().trim().to_owned()
    }
}

impl<'a> Model<'a> {
    pub fn new(agent: &'a ApiAgent, call: &'a Call<'a>, waiter: &'a Waiter<'a>) -> Result<Self, Failure> {
        let key = agent.key(&call.shell).map_err(Failure::Hard)?;
        let adapter = match agent.provider {
            Provider::Anthropic => AdapterKind::Anthropic,
            Provider::OpenAi => AdapterKind::OpenAI,
            Provider::Gemini => AdapterKind::Gemini,
        };
        // A whole target leaves genai nothing to infer from the model's name or this process's environment.
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(agent.provider.base(agent.settings.url.as_deref())),
            auth: AuthData::from_single(key.as_deref().unwrap_or("none")),
            model: ModelIden::new(adapter, agent.settings.model.trim()),
        };
        Ok(Self {
            agent,
            call,
            waiter,
            client: Client::builder().build().doing("set up the connection to the provider")?,
            target,
            options: options(&agent.settings, agent.provider, call.seed),
            has_key: key.is_some(),
            has_answered: Cell::default(),
            waited: Cell::default(),
        })
    }

    pub fn ask(&self, mut request: ChatRequest) -> Result<Outcome, Failure> {
        if self.agent.provider == Provider::Anthropic && request.tools.is_some() {
            mark_for_caching(&mut request);
        }
        let mut failures = 0;
        loop {
            self.call.check_allowance()?;
            let began = Instant::now();
            let Trouble { kind, what } = match self.waiter.wait(self.stream(request.clone()))? {
                Ok(outcome) => return Ok(outcome),
                Err(trouble) => trouble,
            };
            let reason = format!("{} {what}", self.host());
            let named = match kind {
                Kind::Passing(named) => named,
                Kind::Overflow => return Ok(Outcome::Overflow(reason)),
                Kind::Key => {
                    let advice = if self.has_key { "check" } else { "set" };
                    return Err(Failure::Hard(format!("{reason} ({advice} {})", self.agent.key_name())));
                }
                // Settings that have worked once are not at fault.
                Kind::Invalid if self.has_answered.get() => return Err(Failure::Attempt(reason)),
                Kind::Filtered => return Err(Failure::Attempt(reason)),
                Kind::Invalid | Kind::Hard => {
                    return Err(Failure::Hard(format!("{reason} (check agent.model, agent.url and your account)")));
                }
            };
            self.count_as_waiting(began.elapsed());
            self.back_off(reason, named, failures)?;
            failures += 1;
        }
    }

    /// Waiting here keeps the conversation. The engine's own retry would start it over.
    fn back_off(&self, reason: String, named: Option<Duration>, failures: u32) -> Result<(), Failure> {
        let doubling = Duration::from_secs(2u64.saturating_pow(failures).min(LONGEST_BACK_OFF_S));
        // The jitter keeps parallel runs from coming back all at once.
        let pause = named.unwrap_or_default().max(doubling.mul_f64(rand::random_range(0.75..1.0)));
        let out_of_tries = named.is_none() && failures >= self.agent.settings.retries;
        if out_of_tries || self.waited.get() + pause > self.call.allowance.wait {
            return Err(Failure::Passing { reason, retry_after: named });
        }
        let text = format!("{reason} (asking again in {})", text::seconds(pause.as_secs_f64()));
        self.call.report(Event::Notice { text });
        let began = Instant::now();
        let slept = self.call.shell.cancel.sleep(pause);
        self.count_as_waiting(began.elapsed());
        Ok(slept?)
    }

    fn count_as_waiting(&self, length: Duration) {
        self.waited.set(self.waited.get() + length);
        self.call.waited(length);
    }

    async fn stream(&self, request: ChatRequest) -> Result<Outcome, Trouble> {
        let opened = self.client.exec_chat_stream(self.target.clone(), request, Some(&self.options)).await;
        let mut stream = opened.map_err(|error| Trouble::of(&error))?.stream;
        let (mut written, mut thought, mut arguments) = (String::new(), 0, 0);
        let silence = self.agent.settings.silence;
        while written.len() + thought + arguments <= REPLY_BYTES {
            let next = tokio::time::timeout(silence.0, stream.next()).await;
            let event = next.map_err(|_| Trouble::passing(format!("sent nothing for {silence} (agent.silence)")))?;
            match event.ok_or_else(cut)?.map_err(|error| Trouble::of(&error))? {
                ChatStreamEvent::Chunk(chunk) => {
                    written.push_str(&chunk.content);
                    self.call.show(Activity::Writing(&written));
                }
                ChatStreamEvent::ReasoningChunk(chunk) => thought += chunk.content.len(),
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    arguments = chunk.tool_call.fn_arguments.as_str().map_or(0, str::len);
                }
                ChatStreamEvent::End(end) => return self.conclude(end),
                _ => {}
            }
        }
        Ok(Outcome::Unusable(format!("the model's reply went on past {} MiB", REPLY_BYTES >> 20)))
    }

    fn conclude(&self, end: StreamEnd) -> Result<Outcome, Trouble> {
        let usage = self.agent.settings.usage(&end.captured_usage.unwrap_or_default());
        self.call.used(usage);
        // genai ends a Gemini stream in good order wherever it was cut.
        let stop = end.captured_stop_reason.ok_or_else(cut)?;
        self.has_answered.set(true);
        let mut reply = Reply {
            content: end.captured_content.unwrap_or_default(),
            reasoning: end.captured_reasoning_content.unwrap_or_default(),
            tokens: usage.tokens(),
        };
        if self.agent.provider == Provider::OpenAi {
            tidy_reasoning(&mut reply);
        }
        let flaw = match &stop {
            StopReason::MaxTokens(_) => "was cut off at its limit of tokens".into(),
            StopReason::ContentFilter(why) => {
                return Err(Trouble { kind: Kind::Filtered, what: format!("withheld the reply ({why})") });
            }
            StopReason::Other(why) if !why.starts_with("eos") => format!("ended early ({why})"),
            _ if reply.text().is_empty() && !reply.content.contains_tool_call() => "was empty".into(),
            _ => return Ok(Outcome::Reply(reply)),
        };
        if !reply.text().is_empty() {
            let text = format!("an unfinished reply: {}", text::excerpt(&reply.text(), CUT_TEXT_BYTES));
            self.call.report(Event::Notice { text });
        }
        Ok(Outcome::Unusable(format!("the model's reply {flaw}")))
    }

    /// Without a password or query that the URL may hold.
    fn host(&self) -> &str {
        let authority = self.target.endpoint.base_url().split('/').nth(2).unwrap_or_default();
        authority.rsplit('@').next().unwrap_or_default()
    }
}

fn cut() -> Trouble {
    Trouble::passing("cut its reply short")
}

fn options(settings: &Settings, provider: Provider, seed: u32) -> ChatOptions {
    let mut options = ChatOptions::default()
        .with_capture_usage(true)
        .with_capture_content(true)
        .with_capture_tool_calls(true)
        // With Gemini this asks for thoughts, which a model that has none takes as an error.
        .with_capture_reasoning_content(provider != Provider::Gemini || settings.reasoning.is_some())
        .with_extra_body(settings.extra_body.clone().into());
    options.max_tokens = settings.max_tokens;
    options.temperature = settings.temperature;
    options.reasoning_effort = settings.reasoning.map(|effort| match effort {
        Effort::None if provider == Provider::Gemini => ReasoningEffort::Budget(0),
        Effort::None => ReasoningEffort::Zero,
        Effort::Minimal => ReasoningEffort::Minimal,
        Effort::Low => ReasoningEffort::Low,
        Effort::Medium => ReasoningEffort::Medium,
        Effort::High => ReasoningEffort::High,
        Effort::XHigh => ReasoningEffort::XHigh,
        Effort::Max => ReasoningEffort::Max,
    });
    if provider == Provider::OpenAi {
        // A budget sends nothing here. With no effort at all, genai would take one off a name such as `qwen-max`.
        options.reasoning_effort.get_or_insert(ReasoningEffort::Budget(0));
        // Without a key genai switches the cache of newer GPT models off. Other servers may refuse the field.
        options.prompt_cache_key = settings.is_openai_model().then(|| format!("pipe-{seed}"));
    }
    options
}

/// The first mark serves every call of this agent, and the last one the next step of this call.
fn mark_for_caching(request: &mut ChatRequest) {
    let last = request.messages.len().saturating_sub(1);
    for (index, message) in request.messages.iter_mut().enumerate() {
        if index == 0 || index == last {
            message.options = Some(CacheControl::Ephemeral.into());
        }
    }
}

/// Servers that send reasoning apart want it back beside tool calls. Others leave it in the text, between tags.
fn tidy_reasoning(reply: &mut Reply) {
    if !reply.reasoning.is_empty() {
        return reply.content.push(ContentPart::ReasoningContent(reply.reasoning.clone()));
    }
    for part in reply.content.iter_mut() {
        if let ContentPart::Text(text) = part
            && let Some(rest) = text.trim_start().strip_prefix("<think>")
        {
            let (thought, said) = rest.split_once("</think>").unwrap_or((rest, ""));
            (reply.reasoning, *text) = (thought.trim().to_owned(), said.trim().to_owned());
        }
    }
}
