//! The tools that the model is offered, and one call of one: hooks, the tool, and output cut to size.

use std::io::Write;
use std::time::{Duration, Instant};

use genai::chat::{Tool, ToolCall};
use pipe_engine::agent::{Call, Failure};
use pipe_host::process::{Capture, Command, Exit, Shell};
use pipe_host::text;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::hooks::Guards;
use super::mcp::Servers;
use super::waiter::Waiter;
use super::{ApiAgent, files};

/// The most of one result that the model is shown. The record keeps more, so a replay can show the same.
const SHOWN_BYTES: usize = 16_000;
/// How many long outputs stay on disk, each at most the first and last mebibyte.
const SAVED_OUTPUTS: usize = 32;

pub struct ToolResult {
    pub output: String,
    pub failed: bool,
}

/// Why a tool gave no ordinary result.
pub enum Stop {
    /// The model is told, and can try something else.
    Tool(String),
    Call(Failure),
}

impl<T: Into<Failure>> From<T> for Stop {
    fn from(failure: T) -> Self {
        Self::Call(failure.into())
    }
}

/// Where tools work: the workspace's shell, without the provider's key.
#[derive(Clone)]
pub struct ToolContext<'a> {
    pub call: &'a Call<'a>,
    pub shell: Shell,
    pub timeout: Duration,
    pub shown_bytes: usize,
}

impl ToolContext<'_> {
    /// Runs `command` for `limit`, or to the call's deadline.
    pub fn run_into(&self, command: Command, limit: Duration, output: &mut dyn FnMut(&[u8])) -> Result<Exit, Failure> {
        let exit = self.shell.run_into(command.merged(), limit.min(self.call.time_left()), output, &mut |_| {})?;
        if self.call.time_left().is_zero() { Err(self.call.out_of_time()) } else { Ok(exit) }
    }

    pub fn run(&self, command: Command, limit: Duration) -> Result<(Exit, String), Failure> {
        let mut output = Capture::default();
        Ok((self.run_into(command, limit, &mut |bytes| output.push(bytes))?, output.into_text()))
    }
}

pub struct Toolbox<'a> {
    context: ToolContext<'a>,
    offered: Vec<Tool>,
    guards: Guards<'a>,
    servers: Servers<'a>,
    calls: usize,
    /// The numbers of the calls whose output was saved.
    saved: Vec<usize>,
}

impl<'a> Toolbox<'a> {
    pub fn open(agent: &'a ApiAgent, call: &'a Call<'a>, waiter: &'a Waiter<'a>) -> Result<Self, Failure> {
        let settings = &agent.settings;
        let mut shell = call.shell.clone();
        shell.env.retain(|name, _| name != agent.key_name());
        shell.set("TMPDIR", call.scratch);
        let shown_bytes = SHOWN_BYTES.min(settings.context_tokens / 2);
        let context = ToolContext { call, shell, timeout: settings.tool_timeout.0, shown_bytes };
        let began = Instant::now();
        let servers = Servers::start(&settings.mcp, &context, waiter)?;
        if !settings.mcp.is_empty() {
            call.waited(began.elapsed());
        }
        let mut offered = if settings.tools { built_in(&context) } else { Vec::new() };
        offered.extend(servers.offered());
        let guards = Guards::new(&settings.hooks, &agent.home, &context, &names(&offered)).map_err(Failure::Hard)?;
        Ok(Self { context, offered, guards, servers, calls: 0, saved: Vec::new() })
    }

    pub fn offered(&self) -> Vec<Tool> {
        self.offered.clone()
    }

    pub fn run(&mut self, tool_use: &ToolCall) -> Result<ToolResult, Failure> {
        self.calls += 1;
        let ToolResult { output, failed } = settle(self.guarded(&tool_use.fn_name, &tool_use.fn_arguments))?;
        let output = if output.trim().is_empty() { "(no output)".into() } else { self.cut_to_size(output) };
        Ok(ToolResult { output, failed })
    }

    fn guarded(&self, name: &str, arguments: &Value) -> Result<ToolResult, Stop> {
        let names = names(&self.offered);
        if !names.contains(&name) {
            return Err(Stop::Tool(format!("There is no tool `{name}`. The tools are: {}.", names.join(", "))));
        }
        let input = match arguments {
            Value::Object(input) => input.clone(),
            Value::Null => Map::new(),
            Value::String(blank) if blank.trim().is_empty() => Map::new(),
            _ => return Err(Stop::Tool("The arguments are not a JSON object.".into())),
        };
        self.guards.before(name, &input)?;
        let result = settle(self.dispatch(name, &input))?;
        self.guards.after(name, &input, result)
    }

    fn dispatch(&self, name: &str, input: &Map<String, Value>) -> Result<String, Stop> {
        match name {
            "bash" => bash(&self.context, &parsed(input)?),
            "read_file" => files::read(&self.context, &parsed(input)?),
            "edit_file" => files::edit(&self.context, &parsed(input)?),
            "write_file" => files::write(&self.context, &parsed(input)?),
            _ => self.servers.call(name, input.clone(), self.context.timeout),
        }
    }

    fn cut_to_size(&mut self, output: String) -> String {
        if output.len() <= self.context.shown_bytes {
            return output;
        }
        let name = |number: usize| format!("tool-output-{number}.txt");
        let scratch = self.context.call.scratch;
        if let Some(oldest) = self.saved.len().checked_sub(SAVED_OUTPUTS) {
            let _ = std::fs::remove_file(scratch.join(name(self.saved[oldest])));
        }
        self.saved.push(self.calls);
        // A new file only: the model can write this folder, and may have left a link under that name.
        let saved = std::fs::File::create_new(scratch.join(name(self.calls)))
            .and_then(|mut file| file.write_all(text::excerpt(&output, (2 << 20) + 4096).as_bytes()));
        let shown = text::excerpt(&output, self.context.shown_bytes);
        match saved {
            Ok(()) => format!("{shown}\n[This output is saved in $TMPDIR/{}: search or read it.]", name(self.calls)),
            Err(cause) => format!("{shown}\n[This output could not be saved: {cause}]"),
        }
    }
}

fn settle<T: Into<ToolResult>>(outcome: Result<T, Stop>) -> Result<ToolResult, Failure> {
    match outcome {
        Ok(result) => Ok(result.into()),
        Err(Stop::Tool(output)) => Ok(ToolResult { output, failed: true }),
        Err(Stop::Call(failure)) => Err(failure),
    }
}

impl From<String> for ToolResult {
    fn from(output: String) -> Self {
        Self { output, failed: false }
    }
}

fn names(tools: &[Tool]) -> Vec<&str> {
    tools.iter().map(|tool| tool.name.as_str()).collect()
}

fn parsed<T: DeserializeOwned>(input: &Map<String, Value>) -> Result<T, Stop> {
    T::deserialize(input).map_err(|cause| Stop::Tool(format!("The arguments are wrong: {cause}.")))
}

#[derive(Deserialize)]
struct Bash {
    command: String,
}

fn bash(context: &ToolContext<'_>, Bash { command }: &Bash) -> Result<String, Stop> {
    let program = context.shell.which("bash").unwrap_or_else(|| "/bin/sh".into());
    match context.run(Command::new(program).args(["-c", command]), context.timeout)? {
        (Exit::Code(0), output) => Ok(output),
        (exit, output) => Err(Stop::Tool(format!("{}\n[The command {exit}.]", output.trim_end()).trim_start().into())),
    }
}

fn built_in(context: &ToolContext<'_>) -> Vec<Tool> {
    let tool = |name: &str, description: &str, required: &[&str], properties: Value| {
        let schema = json!({"type": "object", "properties": properties, "required": required});
        Tool::new(name).with_description(description).with_schema(schema)
    };
    let (string, limit) = (json!({"type": "string"}), text::seconds(context.timeout.as_secs_f64()));
    let number = |description: &str| json!({"type": "integer", "description": description});
    vec![
        tool(
            "bash",
            &format!(
                "Runs a command in a new shell in the workspace, for at most {limit}, and gives its output. Its \
                 background processes end with it. Temporary files go in $TMPDIR."
            ),
            &["command"],
            json!({"command": string}),
        ),
        tool(
            "read_file",
            "Gives the lines of a text file. A relative path starts at the workspace.",
            &["file_path"],
            json!({"file_path": string, "offset": number("The first line, from 1"), "limit": number("How many lines")}),
        ),
        tool(
            "edit_file",
            "Replaces old_string in a file by new_string. It must match exactly, and only once unless replace_all.",
            &["file_path", "old_string", "new_string"],
            json!({"file_path": string, "old_string": string, "new_string": string, "replace_all": {"type": "boolean"}}),
        ),
        tool(
            "write_file",
            "Writes a whole file, and makes its folder.",
            &["file_path", "content"],
            json!({"file_path": string, "content": string}),
        ),
    ]
}
