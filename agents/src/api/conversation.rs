//! What the model has been told and has said, kept within its context, and reported as it grows.

use std::collections::HashSet;
use std::fmt::Write;

use genai::chat::{ChatMessage, ChatRequest, ChatRole, ContentPart, Tool, ToolCall, ToolResponse};
use pipe_engine::agent::{Call, Event, Failure};
use pipe_engine::event::COMPACTED;
use pipe_host::text;
use serde_json::json;

use super::local_server::Window;
use super::model::{Model, Outcome, Reply};
use super::settings::Settings;
use super::tools::ToolResult;

const SYSTEM: &str = "You work alone on the task below, in a folder that your tools start in. Nobody can answer \
    questions. Look at the files before you change them, change what the task needs and no more, and check your work \
    by running it. When you are done, reply without a tool call: that reply is your answer.";
const SUMMARISE: &str = "Below is the log of your work on a task. It is about to be replaced by your notes. Write \
    them now: what you found out, which files you changed and how, what failed, and what is left to do. Keep names, \
    paths and numbers exact. Reply with the notes alone.";
/// The rest is room for the next reply and its results.
const FULL_PERCENT: usize = 80;
const BYTES_A_TOKEN: usize = 4;
const SHORTEST_NOTES: usize = 300;

pub struct Conversation<'a> {
    call: &'a Call<'a>,
    system: Option<&'a str>,
    tools: Vec<Tool>,
    window: usize,
    /// What stands for the turns that were compacted.
    notes: String,
    /// All that came after the prompt and the notes.
    turns: Vec<ChatMessage>,
    /// How many more tokens the provider last counted than [`Self::estimate`] did.
    underestimate: usize,
    /// The tokens that the server read of the last request, if the next one only adds to that.
    counted: Option<usize>,
    ids: HashSet<String>,
}

impl<'a> Conversation<'a> {
    pub fn new(settings: &'a Settings, call: &'a Call<'a>, tools: Vec<Tool>) -> Self {
        let system = settings.system.as_deref().or(settings.tools.then_some(SYSTEM));
        Self {
            call,
            system: system.filter(|system| !system.trim().is_empty()),
            tools,
            window: settings.context_tokens,
            notes: String::new(),
            turns: Vec::new(),
            underestimate: 0,
            counted: None,
            ids: HashSet::new(),
        }
    }

    /// Asks for the next step, with a conversation that is made smaller until it fits or only the prompt is left.
    pub fn ask(&mut self, model: &Model<'_>) -> Result<Outcome, Failure> {
        self.fit(model)?;
        if self.is_nearly_full() {
            self.compact(model)?;
        }
        loop {
            let reason = match self.ask_once(model)? {
                Outcome::Overflow(reason) if !self.turns.is_empty() || self.notes.len() > SHORTEST_NOTES => reason,
                outcome => return Ok(outcome),
            };
            self.call.report(Event::Notice { text: reason });
            if self.turns.is_empty() {
                // Digits and some scripts take several times the tokens that were reckoned with.
                self.notes = text::excerpt(&self.notes, self.notes.len() / 3).into_owned();
                self.counted = None;
            } else {
                self.compact(model)?;
            }
        }
    }

    /// A reply to a request that the server cut short is none.
    fn ask_once(&mut self, model: &Model<'_>) -> Result<Outcome, Failure> {
        let outcome = model.ask(self.request())?;
        let window = self.fit(model)?;
        let Outcome::Reply(reply) = &outcome else { return Ok(outcome) };
        let counted = reply.input_tokens.map(|tokens| tokens as usize);
        let before = std::mem::replace(&mut self.counted, counted);
        let Some(size) = window.exceeded(self.tokens(), counted, before) else { return Ok(outcome) };
        self.window = self.window.min(size);
        Ok(Outcome::Overflow(format!(
            "the server's context holds about {size} tokens, and it dropped the start of a request of about {}. \
             Start it with a larger one (for Ollama, OLLAMA_CONTEXT_LENGTH)",
            self.tokens()
        )))
    }

    /// Keeps to the context that the server has, where that is smaller than the harness says.
    fn fit(&mut self, model: &Model<'_>) -> Result<Window, Failure> {
        let window = model.window(self.tokens())?;
        if let Window::Known(size) = window
            && size < self.window
        {
            self.window = size;
            self.call.report(Event::Notice { text: format!("the server takes {size} tokens at most") });
        }
        Ok(window)
    }

    fn request(&self) -> ChatRequest {
        let opening = ChatMessage::user(format!("{}{}", self.call.prompt, self.notes));
        let messages = self.system.map(ChatMessage::system).into_iter().chain([opening]).chain(self.turns.clone());
        let request = ChatRequest::new(messages.collect());
        if self.tools.is_empty() { request } else { request.with_tools(self.tools.clone()) }
    }

    pub fn tell(&mut self, text: &str) {
        self.turns.push(ChatMessage::user(text));
        // Templates drop the reasoning before a user's message.
        self.counted = None;
    }

    /// Takes in a reply, and gives the tool calls that it asks for.
    pub fn hear(&mut self, reply: &mut Reply) -> Vec<ToolCall> {
        if !reply.reasoning.trim().is_empty() {
            self.call.report(Event::Reasoning { text: reply.reasoning.clone() });
        }
        if !reply.text().is_empty() {
            self.call.report(Event::Message { text: reply.text() });
        }
        let mut uses = Vec::new();
        for part in reply.content.iter_mut() {
            let ContentPart::ToolCall(tool_use) = part else { continue };
            // Gemini and some local servers number each reply's calls from 0. A digit more keeps the id's form.
            while tool_use.call_id.is_empty() || !self.ids.insert(tool_use.call_id.clone()) {
                tool_use.call_id += &self.ids.len().to_string();
            }
            let (id, name, input) = (tool_use.call_id.clone(), tool_use.fn_name.clone(), tool_use.fn_arguments.clone());
            self.call.report(Event::ToolCall { id, name, input });
            uses.push(tool_use.clone());
            // Providers refuse a conversation that holds malformed arguments, or blank text.
            if !tool_use.fn_arguments.is_object() {
                tool_use.fn_arguments = json!({});
            }
        }
        let parts = reply.content.iter().filter(|part| part.as_text().is_none_or(|text| !text.trim().is_empty()));
        self.turns.push(ChatMessage::assistant(parts.cloned().collect::<Vec<_>>()));
        self.underestimate = (reply.tokens.unwrap_or(0) as usize).saturating_sub(self.estimate());
        uses
    }

    pub fn answer(&mut self, tool_use: &ToolCall, ToolResult { output, failed }: ToolResult) {
        let response = ToolResponse::from_tool_call(tool_use, &output);
        self.call.report(Event::ToolResult { id: tool_use.call_id.clone(), output, failed });
        match self.turns.last_mut() {
            Some(results) if results.role == ChatRole::Tool => results.content.push(response),
            _ => self.turns.push(response.into()),
        }
    }

    /// A prompt that fills the context by itself is no reason to compact at every step.
    fn is_nearly_full(&self) -> bool {
        let turns = self.turns.iter().map(ChatMessage::size).sum::<usize>() / BYTES_A_TOKEN;
        self.tokens() >= self.window / 100 * FULL_PERCENT && turns >= self.window / 10
    }

    /// Replaces the turns by the model's own notes on them, and the latest step as it was. The prompt stays whole.
    fn compact(&mut self, model: &Model<'_>) -> Result<(), Failure> {
        let before = self.tokens();
        // After an overflow the conversation's size is the better guess at the window's.
        let room = before.min(self.window) * BYTES_A_TOKEN;
        let log = format!("{}{}", self.notes, written_out(&self.turns));
        let (task, shown) = (text::excerpt(self.call.prompt, room / 8), text::excerpt(&log, room * 5 / 8));
        let request = ChatRequest::from_user(format!("{SUMMARISE}\n\n# The task\n{task}\n\n# The log\n{shown}"));
        let notes = match model.ask(request)? {
            Outcome::Reply(reply) => reply.text(),
            Outcome::Overflow(reason) | Outcome::Unusable(reason) => {
                self.call.report(Event::Notice { text: format!("no summary, so the log's ends stand in: {reason}") });
                log
            }
        };
        let latest = self.turns.iter().rposition(|turn| turn.role == ChatRole::Assistant).unwrap_or(0);
        self.notes = format!(
            "\n\n# Your notes on your work so far\n{}\n\n# Your latest step\n{}\nGo on from there.\n",
            text::excerpt(&notes, room / 6),
            text::excerpt(&written_out(&self.turns[latest..]), room / 6),
        );
        self.turns.clear();
        (self.underestimate, self.counted) = (0, None);
        let text = format!("{COMPACTED} from about {before} to {} tokens{}", self.tokens(), self.notes);
        self.call.report(Event::Notice { text });
        Ok(())
    }

    fn tokens(&self) -> usize {
        self.estimate() + self.underestimate
    }

    fn estimate(&self) -> usize {
        let fixed = self.system.map_or(0, str::len) + self.call.prompt.len() + self.notes.len();
        let parts = self.tools.iter().map(Tool::size).chain(self.turns.iter().map(ChatMessage::size));
        (fixed + parts.sum::<usize>()) / BYTES_A_TOKEN
    }
}

fn written_out(turns: &[ChatMessage]) -> String {
    let mut log = String::new();
    for part in turns.iter().flat_map(|turn| turn.content.iter()) {
        let _ = match part {
            ContentPart::Text(text) => writeln!(log, "{text}"),
            ContentPart::ToolCall(tool_use) => writeln!(log, "Called {} {}", tool_use.fn_name, tool_use.fn_arguments),
            ContentPart::ToolResponse(response) => writeln!(log, "Result: {}", response.content),
            _ => Ok(()),
        };
    }
    log
}
