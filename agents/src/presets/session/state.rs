//! What an agent's events add up to, in terms that are the same for all agents.

use std::time::Duration;

use pipe_engine::agent::{Event, Failure, Usage};
use pipe_host::process::Capture;
use serde_json::Value;

use super::provider_error;
use crate::prices::{Prices, Tokens};

/// A request failed, and the agent will make it again.
pub struct Retry {
    pub cause: Failure,
    pub pause: Duration,
}

/// How far the agent has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Open,
    /// It has given its result, and should exit.
    Closed,
    /// It would not exit by itself.
    Over,
}

#[derive(Default)]
pub struct SessionState {
    /// Those that the driver has not taken yet.
    pub events: Vec<Event>,
    pub retrying: Option<Retry>,
    /// Whether the model has answered since the driver last looked.
    pub advanced: bool,
    /// Whether it has answered at all.
    pub answered: bool,
    /// For the user, and not only for the record.
    pub warnings: Vec<&'static str>,
    /// What is to be written to the agent.
    pub outgoing: Vec<u8>,
    /// The last message, if no tool call came after it.
    pub reply: String,
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    pub phase: Phase,
    verdict: Option<Result<(), Failure>>,
    /// A message, or else reasoning, that is coming in pieces.
    pieces: Option<(bool, Capture)>,
}

impl SessionState {
    pub fn add(&mut self, event: Event) {
        self.end_pieces();
        self.events.push(event);
    }

    pub fn notice(&mut self, text: &str) {
        if !text.is_empty() {
            self.add(Event::Notice { text: text.into() });
        }
    }

    pub fn say(&mut self, text: &str) {
        self.end_pieces();
        self.say_more(text);
        self.end_pieces();
    }

    pub fn think(&mut self, text: &str) {
        self.think_more(text);
        self.end_pieces();
    }

    pub fn say_more(&mut self, piece: &str) {
        self.add_piece(true, piece);
    }

    pub fn think_more(&mut self, piece: &str) {
        self.add_piece(false, piece);
    }

    fn add_piece(&mut self, spoken: bool, piece: &str) {
        if self.pieces.as_ref().is_some_and(|(kind, _)| *kind != spoken) {
            self.end_pieces();
        }
        self.advance();
        self.pieces.get_or_insert_with(|| (spoken, Capture::default())).1.push(piece.as_bytes());
    }

    pub fn end_pieces(&mut self) {
        let Some((spoken, pieces)) = self.pieces.take() else { return };
        let text = pieces.into_text();
        if spoken {
            self.reply.clone_from(&text);
        }
        if !text.trim().is_empty() {
            self.events.push(if spoken { Event::Message { text } } else { Event::Reasoning { text } });
        }
    }

    pub fn call_tool(&mut self, id: &str, name: &str, input: Value) {
        self.advance();
        self.add(Event::ToolCall { id: label(id), name: label(name), input });
        self.reply.clear();
    }

    pub fn end_tool(&mut self, id: &str, output: String, failed: bool) {
        self.add(Event::ToolResult { id: label(id), output, failed });
    }

    /// The event that was lost may have been the reply, and an earlier message must not pass for it.
    pub fn miss_an_event(&mut self) {
        if self.verdict.is_none() {
            self.end_pieces();
            self.reply.clear();
        }
    }

    pub fn add_tokens(&mut self, tokens: Tokens) {
        self.advanced = true;
        self.answered |= tokens.output > 0;
        self.tokens = Some(self.tokens.unwrap_or_default().plus(tokens));
    }

    pub fn retry(&mut self, cause: Failure, pause: Duration) {
        self.notice(&format!("retrying: {cause}"));
        self.retrying = Some(Retry { cause, pause });
    }

    pub fn send(&mut self, message: &Value) {
        self.outgoing.extend(format!("{message}\n").bytes());
    }

    fn advance(&mut self) {
        (self.advanced, self.answered) = (true, true);
        if self.verdict.is_some() {
            self.reopen();
        }
    }

    /// The agent goes on after what looked like its end.
    pub fn reopen(&mut self) {
        if self.phase != Phase::Over {
            (self.phase, self.verdict) = (Phase::Open, None);
            self.reply.clear();
        }
    }

    /// How the call has gone, if nothing more comes.
    pub fn settle(&mut self, verdict: Result<(), Failure>) {
        if self.phase != Phase::Over {
            self.end_pieces();
            // A reply that was billed is an answer, however empty.
            self.answered |= verdict.is_ok() && self.tokens.is_some_and(|tokens| tokens.input > 0);
            self.verdict = Some(verdict);
        }
    }

    /// The agent's result.
    pub fn close(&mut self, verdict: Result<(), Failure>) {
        if self.phase != Phase::Over {
            self.settle(verdict);
            self.phase = Phase::Closed;
        }
    }

    /// A result that nothing can change, after which the agent is ended.
    pub fn end(&mut self, verdict: Result<(), Failure>) {
        self.settle(verdict);
        self.phase = Phase::Over;
    }

    pub fn is_settled(&self) -> bool {
        self.verdict.is_some()
    }

    /// The reply, or why there is none. `None` if the agent has not said.
    pub fn outcome(&mut self) -> Option<Result<String, Failure>> {
        self.end_pieces();
        Some(self.verdict.clone()?.and_then(|()| match self.reply.trim() {
            "" => Err(Failure::Attempt("the agent's reply was empty".into())),
            _ => Ok(self.reply.clone()),
        }))
    }

    /// A failure before the model has answered is never the attempt's, whatever its words.
    pub fn blame(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Attempt(reason) if !self.answered => provider_error::unanswered(reason),
            other => other,
        }
    }

    pub fn usage(&self, prices: Option<Prices>) -> Usage {
        Usage {
            cost_usd: self.cost_usd.or(prices.zip(self.tokens).map(|(prices, tokens)| prices.of(tokens))),
            input_tokens: self.tokens.map(|tokens| tokens.input),
            output_tokens: self.tokens.map(|tokens| tokens.output),
        }
    }
}

/// An id or a name, of a length that the record can afford.
pub fn label(text: &str) -> String {
    text[..text.floor_char_boundary(200)].into()
}
