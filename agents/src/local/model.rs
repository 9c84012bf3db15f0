//! A loaded model, which reads a prompt and writes a reply.

use std::time::Instant;

use candle_core::Tensor;
use pipe_engine::agent::{Call, Event, Failure, Usage};
use pipe_engine::progress::Activity;
use pipe_host::Context;
use pipe_host::cancel::Cancel;

use super::chat::Chat;
use super::files::Files;
use super::llama::{Llama, Memory};
use super::prefixes::{PIECE, Prefixes};
use super::sampler::Sampler;
use super::weights::{Precision, Weights, plainly};

const PREFIX_CACHE_BYTES: usize = 512 << 20;
/// A prompt with more bytes than this for each token of the context is refused without being tokenised.
const MOST_BYTES_A_TOKEN: usize = 32;
/// Enough of the prompt's end to hold a whole character.
const DECODER_LEAD: usize = 4;

pub struct Request<'a> {
    pub system: Option<&'a str>,
    pub prompt: &'a str,
    pub prefill: &'a str,
    pub stop: &'a [String],
    pub max_tokens: usize,
}

pub struct Model {
    chat: Chat,
    llama: Llama,
    prefixes: Prefixes,
}

/// A reply as it grows.
struct Draft {
    text: String,
    entropies: Vec<(String, f32)>,
}

impl Model {
    pub fn load(files: &Files, precision: Precision, cancel: &Cancel) -> Result<Self, Failure> {
        let chat = Chat::load(files)?;
        let llama = Llama::load(files.config.clone(), &Weights::read(&files.weights)?, precision, cancel);
        cancel.check()?;
        let folder = files.tokenizer.parent().unwrap_or(&files.tokenizer);
        let llama = llama.map_err(plainly).at("load the model in", folder)?;
        Ok(Self { chat, llama, prefixes: Prefixes::new(PREFIX_CACHE_BYTES) })
    }

    pub fn reply(&mut self, request: &Request<'_>, sampler: Sampler, call: &Call<'_>) -> Result<String, Failure> {
        let prompt = self.encode(request)?;
        call.used(Usage { cost_usd: None, input_tokens: Some(prompt.len() as u64), output_tokens: Some(0) });
        let room = request.max_tokens.min(self.llama.config.context - prompt.len());
        let mut memory = ran(self.llama.memory(prompt.len() + room))?;
        let state = self.read(&prompt, &mut memory, call)?;

        let began = Instant::now();
        let mut draft = Draft { text: request.prefill.into(), entropies: Vec::new() };
        let writer = Writer { model: self, request, call, sampler, memory, room };
        let written = writer.write(&prompt, state, &mut draft);
        tracing::debug!(tokens = draft.entropies.len(), seconds = began.elapsed().as_secs_f64(), "the model wrote");
        call.report(Event::Entropy { tokens: draft.entropies });
        if written.is_err() {
            call.report(Event::Message { text: draft.text.clone() });
        }
        written.map(|()| draft.text)
    }

    fn encode(&self, request: &Request<'_>) -> Result<Vec<u32>, Failure> {
        let context = self.llama.config.context;
        let too_long = |size: usize, unit: &str| {
            Failure::Attempt(format!(
                "the prompt has {size} {unit}, and the model's context of {context} tokens must hold it and the reply; \
                 shorten the prompt, or lower the blocks' budgets"
            ))
        };
        if request.prompt.len() > context * MOST_BYTES_A_TOKEN {
            return Err(too_long(request.prompt.len(), "bytes"));
        }
        let prompt = self.chat.encode(request)?;
        if prompt.len() >= context { Err(too_long(prompt.len(), "tokens")) } else { Ok(prompt) }
    }

    /// Fills the memory with a prompt, and gives the state of its last token.
    fn read(&mut self, prompt: &[u32], memory: &mut Memory, call: &Call<'_>) -> Result<Tensor, Failure> {
        let began = Instant::now();
        let known = self.prefixes.recall(prompt);
        known.iter().try_for_each(|piece| ran(memory.append(piece)))?;
        let (cached, mut state) = (known.len() * PIECE, None);
        for first in (cached..prompt.len()).step_by(PIECE) {
            may_go_on(call)?;
            let end = prompt.len().min(first + PIECE);
            state = Some(ran(self.llama.advance(&prompt[first..end], memory))?);
            if end - first == PIECE {
                self.prefixes.keep(&prompt[..end], ran(memory.latest(PIECE))?);
            }
        }
        tracing::debug!(tokens = prompt.len(), cached, seconds = began.elapsed().as_secs_f64(), "the model read");
        state.ok_or_else(|| Failure::Hard("the model's chat template gave an empty prompt".into()))
    }
}

struct Writer<'a> {
    model: &'a Model,
    request: &'a Request<'a>,
    call: &'a Call<'a>,
    sampler: Sampler,
    memory: Memory,
    /// The most tokens to write.
    room: usize,
}

impl Writer<'_> {
    fn write(mut self, prompt: &[u32], mut state: Tensor, draft: &mut Draft) -> Result<(), Failure> {
        let Model { chat, llama, .. } = self.model;
        let mut decoder = chat.tokenizer.decode_stream(true);
        let mut decode = |token: u32| decoder.step(token).doing("turn the model's tokens into text");
        if !self.request.prefill.is_empty() {
            // Some decoders drop the space before a text's first word, which would glue it to the prefill.
            for token in &prompt[prompt.len().saturating_sub(DECODER_LEAD)..] {
                decode(*token)?;
            }
        }
        loop {
            let draw = ran(llama.logits(&state).and_then(|logits| self.sampler.draw(&logits)))?;
            self.call.used(Usage { output_tokens: Some(1), ..Usage::default() });
            if chat.ends.contains(&draw.token) {
                return Ok(());
            }
            if !draft.push(decode(draw.token)?.unwrap_or_default(), draw.entropy, self.request) {
                return Ok(());
            }
            self.call.show(Activity::Writing(&draft.text));
            if draft.entropies.len() == self.room {
                let limit = if self.room == self.request.max_tokens { "max_tokens" } else { "the model's context" };
                self.call.report(Event::Notice { text: format!("{limit} cut the reply at {} tokens", self.room) });
                return Ok(());
            }
            may_go_on(self.call)?;
            state = ran(llama.advance(&[draw.token], &mut self.memory))?;
        }
    }
}

impl Draft {
    /// Adds a token's text. False once a stop string has ended the reply.
    fn push(&mut self, token: String, entropy: f32, request: &Request<'_>) -> bool {
        self.text += &token;
        self.entropies.push((token, entropy));
        let written = &self.text[request.prefill.len()..];
        let stop = request.stop.iter().filter_map(|stop| written.find(stop)).min();
        stop.inspect(|at| self.text.truncate(request.prefill.len() + at)).is_none()
    }
}

fn may_go_on(call: &Call<'_>) -> Result<(), Failure> {
    call.shell.cancel.check()?;
    call.check_allowance()?;
    if call.time_left().is_zero() { Err(call.out_of_time()) } else { Ok(()) }
}

fn ran<T>(result: candle_core::Result<T>) -> Result<T, Failure> {
    Ok(result.map_err(plainly).doing("run the model")?)
}
