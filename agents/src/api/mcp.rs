//! Tools from MCP servers, which run contained and end with the call.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use genai::chat::Tool;
use pipe_engine::agent::Failure;
use pipe_host::process::{Capture, Command, Pipes, Process};
use pipe_host::text;
use rmcp::model::{CallToolRequestParams, ContentBlock};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;

use super::settings::Server;
use super::tools::{Stop, ToolContext};
use super::waiter::Waiter;

/// The longest name of a tool that every provider takes.
const NAME_LENGTH: usize = 64;
const ERRORS_BYTES: usize = 2000;
const LAST_WORDS: Duration = Duration::from_secs(2);

type Client = RunningService<RoleClient, ()>;

pub struct Servers<'a> {
    waiter: &'a Waiter<'a>,
    running: Vec<(Client, Process)>,
    /// By the name that the model knows: the position in `running`, and the server's own description.
    tools: BTreeMap<String, (usize, rmcp::model::Tool)>,
}

impl<'a> Servers<'a> {
    pub fn start(
        all: &BTreeMap<String, Server>,
        context: &ToolContext<'_>,
        waiter: &'a Waiter<'a>,
    ) -> Result<Self, Failure> {
        let mut servers = Self { waiter, running: Vec::new(), tools: BTreeMap::new() };
        for (name, server) in all {
            let broken = |why: String| Failure::Hard(format!("the MCP server `{name}` (`{}`) {why}", server.run));
            let (process, pipes) = context.shell.connect(Command::shell(&server.run))?;
            let (client, mut tools) = waiter.wait(greet(pipes, context.timeout))?.map_err(broken)?;
            if let Some(wanted) = &server.tools {
                let has: Vec<&str> = tools.iter().map(|tool| &*tool.name).collect();
                if let Some(stray) = wanted.iter().find(|wanted| !has.contains(&wanted.as_str())) {
                    return Err(broken(format!("has no tool `{stray}`. It has: {}", has.join(", "))));
                }
                tools.retain(|tool| wanted.iter().any(|wanted| *wanted == tool.name));
            }
            for tool in tools {
                let known_as = servers.free_name(&format!("{name}__{}", tool.name));
                servers.tools.insert(known_as, (servers.running.len(), tool));
            }
            servers.running.push((client, process));
        }
        Ok(servers)
    }

    fn free_name(&self, wanted: &str) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
        let mut name: String = wanted.chars().map(plain).take(NAME_LENGTH).collect();
        if self.tools.contains_key(&name) {
            let number = format!("_{}", self.tools.len());
            name.truncate(NAME_LENGTH - number.len());
            name += &number;
        }
        name
    }

    pub fn offered(&self) -> impl Iterator<Item = Tool> {
        self.tools.iter().map(|(name, (_, tool))| {
            let mut schema = Map::clone(&tool.input_schema);
            // OpenAI wants the one even where it is empty, and Gemini refuses the other.
            schema.entry("properties").or_insert_with(|| Map::new().into());
            schema.shift_remove("$schema");
            let description = tool.description.as_deref().unwrap_or(&tool.name);
            Tool::new(name.as_str()).with_description(description).with_schema(schema.into())
        })
    }

    pub fn call(&self, name: &str, input: Map<String, Value>, limit: Duration) -> Result<String, Stop> {
        let (server, tool) = self.tools.get(name).ok_or_else(|| Stop::Tool(format!("There is no tool `{name}`.")))?;
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(input);
        let result = self
            .waiter
            .wait(async { timeout(limit, self.running[*server].0.call_tool(request)).await })?
            .map_err(|_| Stop::Tool(format!("The tool gave no answer in {}.", text::seconds(limit.as_secs_f64()))))?
            .map_err(|cause| Stop::Tool(format!("The tool's server failed: {cause}")))?;
        let output = match &result.structured_content {
            Some(data) if result.content.is_empty() => data.to_string(),
            _ => result.content.iter().map(written_out).collect::<Vec<_>>().join("\n"),
        };
        if result.is_error == Some(true) { Err(Stop::Tool(output)) } else { Ok(output) }
    }
}

/// Opens the session and lists the tools, or says why not, with what the server printed as errors.
async fn greet(pipes: Pipes, limit: Duration) -> Result<(Client, Vec<rmcp::model::Tool>), String> {
    let unreachable = |cause: io::Error| format!("cannot be reached: {cause}");
    let input = Sender::from_owned_fd(pipes.stdin.into()).map_err(unreachable)?;
    let output = Receiver::from_owned_fd(pipes.stdout.into()).map_err(unreachable)?;
    let errors = tokio::spawn(drain(Receiver::from_owned_fd(pipes.stderr.into()).map_err(unreachable)?));
    let greeting = async {
        let client = ().serve((output, input)).await.map_err(|cause| cause.to_string())?;
        let tools = client.list_all_tools().await.map_err(|cause| cause.to_string())?;
        Ok::<_, String>((client, tools))
    };
    let cause = match timeout(limit, greeting).await {
        Ok(Ok(greeted)) => return Ok(greeted),
        Ok(Err(cause)) => cause,
        Err(_) => format!("no answer in {} (agent.tool_timeout)", text::seconds(limit.as_secs_f64())),
    };
    let errors = timeout(LAST_WORDS, errors).await.ok().and_then(Result::ok).unwrap_or_default();
    let why = if errors.trim().is_empty() { cause.as_str() } else { errors.trim() };
    Err(format!("did not start: {}", text::excerpt(why, ERRORS_BYTES)))
}

/// A server whose errors nobody reads would block on them.
async fn drain(mut errors: Receiver) -> String {
    let (mut capture, mut buffer) = (Capture::default(), vec![0; 8192]);
    while let Ok(length @ 1..) = errors.read(&mut buffer).await {
        capture.push(&buffer[..length]);
    }
    capture.into_text()
}

fn written_out(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text.clone(),
        ContentBlock::Resource(resource) if !resource.get_text().is_empty() => resource.get_text(),
        ContentBlock::ResourceLink(link) => format!("[A link to {}]", link.uri),
        _ => "[Content that is not text was left out.]".into(),
    }
}
