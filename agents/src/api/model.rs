//! Asking the model: one streamed request, sent again while its error is temporary.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use genai::chat::{ChatOptions, ChatRequest, ChatStreamEvent, MessageContent, StopReason, StreamEnd};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use pipe_engine::agent::{Call, Event, Failure};
use pipe_engine::progress::Activity;
use pipe_host::{Context, lock, text};
use url::{Position, Url};

use super::ApiAgent;
use super::extras::{self, Extras};
use super::local_server::{self, ALWAYS_FITS, Window};
use super::protocol::{self, Protocol};
use super::provider_error::{Kind, ProviderError};
use super::waiter::Waiter;
use crate::access::is_loopback;
use crate::presets::session::provider_error::bad_prompt;

/// Many times what any model writes at once.
const REPLY_BYTES: usize = 4 << 20;
const LONGEST_BACK_OFF_S: u64 = 60;
const CUT_TEXT_BYTES: usize = 1000;

pub struct Model<'a> {
    agent: &'a ApiAgent,
    call: &'a Call<'a>,
    waiter: &'a Waiter<'a>,
    http: reqwest::Client,
    base: Url,
    key: Option<String>,
    protocol: Cell<Protocol>,
    /// Whether the server has turned down the first choice of protocol.
    has_switched: Cell<bool>,
    refuses_reasoning: Cell<bool>,
    has_answered: Cell<bool>,
    window: Cell<Window>,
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
    pub input_tokens: Option<u64>,
}

impl Reply {
    pub fn text(&self) -> String {
        self.content.texts().concat().trim().to_owned()
    }
}

impl<'a> Model<'a> {
    pub fn new(agent: &'a ApiAgent, call: &'a Call<'a>, waiter: &'a Waiter<'a>) -> Result<Self, Failure> {
        let key = agent.key(&call.shell).map_err(Failure::Hard)?;
        let base = Url::parse(&agent.provider.base(agent.settings.url.as_deref())).doing("read agent.url")?;
        // A proxy cannot reach this machine's loopback, and would see the key.
        let http = if is_loopback(&base) { reqwest::Client::builder().no_proxy() } else { reqwest::Client::builder() };
        let protocol = Protocol::first_choice(&agent.settings, agent.provider);
        Ok(Self {
            agent,
            call,
            waiter,
            http: http.build().doing("set up the connection to the provider")?,
            window: Cell::new(if protocol == Protocol::Chat { Window::of(&base) } else { Window::Enforced }),
            base,
            key,
            protocol: Cell::new(protocol),
            has_switched: Cell::default(),
            refuses_reasoning: Cell::default(),
            has_answered: Cell::default(),
        })
    }

    /// What is known of the server's context. It is asked only once a request of `tokens` could fill that.
    pub fn window(&self, tokens: usize) -> Result<Window, Failure> {
        if self.window.get() == Window::Unasked && tokens > ALWAYS_FITS {
            let model = self.agent.settings.model.trim();
            self.window.set(self.waiter.wait(Window::ask_ollama(&self.http, &self.base, model))?);
        }
        Ok(self.window.get())
    }

    /// For a model that has called no tool: fails if its server never showed it any.
    pub fn check_tools(&self) -> Result<(), Failure> {
        if self.window.get() == Window::Enforced
            || !self.waiter.wait(local_server::drops_tools(&self.http, &self.base))?
        {
            return Ok(());
        }
        Err(Failure::Hard(format!(
            "{} leaves the tools out, as the model's chat template has no place for them: serve a model or a template \
             that has, or set the agent's `tools: false`",
            self.host()
        )))
    }

    pub fn ask(&self, mut request: ChatRequest) -> Result<Outcome, Failure> {
        if self.protocol.get() == Protocol::Anthropic && request.tools.is_some() {
            protocol::mark_for_caching(&mut request);
        }
        let mut failures = 0;
        loop {
            self.call.check_allowance()?;
            let began = Instant::now();
            let ProviderError { kind, what } = match self.waiter.wait(self.send(request.clone())) {
                Ok(Ok(outcome)) => return Ok(outcome),
                Ok(Err(provider_error)) => provider_error,
                Err(Failure::Attempt(_)) if !self.has_answered.get() => {
                    let reason = format!("{} had not answered within limits.attempt", self.host());
                    return Err(Failure::Passing { reason, retry_after: None });
                }
                Err(failure) => return Err(failure),
            };
            let reason = format!("{} {what}", self.host());
            let named = match kind {
                _ if self.adapt(kind) => {
                    self.call.report(Event::Notice { text: format!("{reason} (asking in another form)") });
                    continue;
                }
                Kind::Passing(named) => named,
                Kind::Overflow(size) => {
                    size.into_iter().for_each(|size| self.window.set(Window::Known(size)));
                    return Ok(Outcome::Overflow(reason));
                }
                Kind::Key => {
                    let advice = if self.key.is_some() { "check" } else { "set" };
                    return Err(Failure::Hard(format!("{reason} ({advice} {})", self.agent.key_name())));
                }
                // Settings that have worked once are not at fault.
                Kind::Invalid | Kind::Filtered if self.has_answered.get() => return Err(Failure::Attempt(reason)),
                Kind::Filtered => return Err(bad_prompt(&reason)),
                Kind::Invalid | Kind::Hard | Kind::NotFound | Kind::WantsResponses | Kind::RefusesReasoning => {
                    return Err(Failure::Hard(format!("{reason} (check agent.model, agent.url and your account)")));
                }
            };
            self.call.backed_off(began.elapsed());
            self.back_off(reason, named, failures)?;
            failures += 1;
        }
    }

    /// Changes the form of requests to one that the server may take, each way once. Tells whether it has.
    fn adapt(&self, refusal: Kind) -> bool {
        let settings = &self.agent.settings;
        let other = match (self.protocol.get(), refusal) {
            (Protocol::Chat, Kind::RefusesReasoning) => return !self.refuses_reasoning.replace(true),
            (Protocol::Chat, Kind::WantsResponses) if !settings.names_path("/chat/completions") => Protocol::Responses,
            // Not every gateway to OpenAI's models has it.
            (Protocol::Responses, Kind::NotFound) if settings.url.is_some() && !settings.names_path("/responses") => {
                Protocol::Chat
            }
            _ => return false,
        };
        let may_switch = !self.has_answered.get() && !self.has_switched.replace(true);
        may_switch.then(|| self.protocol.set(other)).is_some()
    }

    /// Waiting here keeps the conversation. The engine's own retry would start it over.
    fn back_off(&self, reason: String, named: Option<Duration>, failures: u32) -> Result<(), Failure> {
        let doubling = Duration::from_secs(2u64.saturating_pow(failures).min(LONGEST_BACK_OFF_S));
        // The jitter keeps parallel runs from coming back all at once.
        let pause = named.unwrap_or_default().max(doubling.mul_f64(rand::random_range(0.75..1.0)));
        let out_of_tries = named.is_none() && failures >= self.agent.settings.retries;
        if out_of_tries || pause > self.call.wait_left() {
            return Err(Failure::Passing { reason, retry_after: named });
        }
        let text = format!("{reason} (asking again in {})", text::seconds(pause.as_secs_f64()));
        self.call.report(Event::Notice { text });
        let began = Instant::now();
        let slept = self.call.shell.cancel.sleep(pause);
        self.call.backed_off(began.elapsed());
        Ok(slept?)
    }

    async fn send(&self, mut request: ChatRequest) -> Result<Outcome, ProviderError> {
        let (protocol, gathered) = (self.protocol.get(), Arc::new(Mutex::new(Extras::default())));
        let mut options = protocol.options(&self.agent.settings, self.call.seed);
        if self.refuses_reasoning.get() {
            extras::drop_reasoning(&mut request);
        }
        if let (Protocol::Chat, Some(body)) = (protocol, &mut options.extra_body) {
            extras::signed_messages(&request).into_iter().for_each(|messages| body["messages"] = messages);
        }
        let sink = Arc::clone(&gathered);
        let options =
            options.with_raw_frame_fn(move |_, frame| frame.json().iter().for_each(|it| lock(&sink).read(it)));
        let ended = self.stream(request, &options).await;
        let extras = std::mem::take(&mut *lock(&gathered));
        match (ended, &extras.failure) {
            (_, Some(body)) => Err(ProviderError::in_stream(body)),
            (Ok(Some(end)), _) => self.conclude(end, extras),
            (Ok(None), _) => Ok(Outcome::Unusable(format!("the model's reply went on past {} MiB", REPLY_BYTES >> 20))),
            (Err(provider_error), _) => Err(provider_error),
        }
    }

    /// `None` for a reply that has no end.
    async fn stream(&self, request: ChatRequest, options: &ChatOptions) -> Result<Option<StreamEnd>, ProviderError> {
        // A whole target leaves genai nothing to infer from the model's name or this process's environment.
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(self.base.to_string()),
            auth: AuthData::from_single(self.key.as_deref().unwrap_or("none")),
            model: ModelIden::new(self.protocol.get().adapter(), self.agent.settings.model.trim()),
        };
        let client =
            Client::builder().with_reqwest(self.http.clone()).build().map_err(|error| ProviderError::of(&error))?;
        let opened = client.exec_chat_stream(target, request, Some(options)).await;
        let mut stream = opened.map_err(|error| ProviderError::of(&error))?.stream;
        let (mut written, mut thought, mut arguments) = (String::new(), 0, 0);
        let silence = self.agent.settings.silence;
        while written.len() + thought + arguments <= REPLY_BYTES {
            let next = tokio::time::timeout(silence.0, stream.next()).await;
            let event =
                next.map_err(|_| ProviderError::passing(format!("sent nothing for {silence} (agent.silence)")))?;
            match event.ok_or_else(cut)?.map_err(|error| ProviderError::of(&error))? {
                ChatStreamEvent::Chunk(chunk) => {
                    written.push_str(&chunk.content);
                    self.call.show(Activity::Writing(&written));
                }
                ChatStreamEvent::ReasoningChunk(chunk) => thought += chunk.content.len(),
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    arguments = chunk.tool_call.fn_arguments.as_str().map_or(0, str::len);
                }
                ChatStreamEvent::End(end) => return Ok(Some(end)),
                _ => continue,
            }
            self.has_answered.set(true);
        }
        Ok(None)
    }

    fn conclude(&self, end: StreamEnd, extras: Extras) -> Result<Outcome, ProviderError> {
        let usage = self.agent.settings.usage(&end.captured_usage.unwrap_or_default());
        self.call.used(usage);
        // genai ends a Gemini stream in good order wherever it was cut.
        let stop = end.captured_stop_reason.ok_or_else(cut)?;
        self.has_answered.set(true);
        let mut reply = Reply {
            content: end.captured_content.unwrap_or_default(),
            reasoning: end.captured_reasoning_content.unwrap_or_default(),
            tokens: usage.tokens(),
            input_tokens: usage.input_tokens,
        };
        if self.protocol.get() == Protocol::Chat {
            extras.complete(&mut reply);
        }
        let flaw = match &stop {
            StopReason::MaxTokens(_) => "was cut off at its limit of tokens".into(),
            StopReason::ContentFilter(why) => {
                return Err(ProviderError { kind: Kind::Filtered, what: format!("withheld the reply ({why})") });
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
        &self.base[Position::BeforeHost..Position::AfterPort]
    }
}

fn cut() -> ProviderError {
    ProviderError::passing("cut its reply short")
}
