//! `pipe`'s side of the conversation: one session, one prompt.
//!
//! It takes the protocol's messages from the SDK but not its runtime, whose queues have no bound.

use std::path::PathBuf;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    ContentBlock, Implementation, InitializeRequest, NewSessionRequest, NewSessionResponse, PermissionOptionKind,
    PromptRequest, RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    SelectedPermissionOutcome, SessionId, SetSessionConfigOptionRequest, SetSessionModeRequest, TextContent,
};
use agent_client_protocol::{Error, JsonRpcMessage};
use pipe_engine::agent::Failure;
use pipe_host::process::Shell;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::updates::Updates;
use crate::presets::session::{Dialect, Fields, SessionState, provider_error};
use crate::prices::Tokens;

/// Answers pile up in memory if the agent asks and never reads.
const MOST_ANSWERED_BYTES: usize = 16 << 20;

pub struct Client {
    dir: PathBuf,
    contained: bool,
    prompt: String,
    mode: Option<String>,
    session: Option<SessionId>,
    /// The method of the request that is under way, which is its id too.
    awaited: String,
    answered_bytes: usize,
    updates: Updates,
}

impl Dialect for Client {
    fn begin(&mut self, state: &mut SessionState) {
        let client = Implementation::new("pipe", env!("CARGO_PKG_VERSION"));
        self.request(InitializeRequest::new(ProtocolVersion::V1).client_info(client), state);
    }

    fn read(&mut self, message: &Value, state: &mut SessionState) -> bool {
        match (message["method"].as_str(), message.get("id")) {
            (Some("session/update"), None) => return self.updates.read(&message["params"]["update"], state),
            (Some(method), Some(id)) => self.answer(method, id, &message["params"], state),
            (None, Some(id)) if *id == *self.awaited => {
                if let Err(failure) = self.go_on(message, state) {
                    state.end(Err(failure));
                }
            }
            _ => return false,
        }
        true
    }
}

impl Client {
    pub fn new(shell: &Shell, prompt: String, mode: Option<String>) -> Self {
        let (dir, contained) = (shell.dir.clone(), shell.sandbox.is_some());
        let (awaited, updates) = Default::default();
        Self { dir, contained, prompt, mode, session: None, awaited, answered_bytes: 0, updates }
    }

    fn request(&mut self, request: impl JsonRpcMessage + Serialize, state: &mut SessionState) {
        self.awaited = request.method().into();
        match serde_json::to_value(request) {
            Ok(params) => {
                state.send(&json!({"jsonrpc": "2.0", "id": self.awaited, "method": self.awaited, "params": params}));
            }
            Err(cause) => state.end(Err(Failure::Hard(format!("{} cannot be sent: {cause}", self.awaited)))),
        }
    }

    fn go_on(&mut self, response: &Value, state: &mut SessionState) -> Result<(), Failure> {
        let result = &response["result"];
        match self.awaited.as_str() {
            _ if response["error"].is_object() => return Err(self.failure(&response["error"])),
            "initialize" if result["protocolVersion"] != 1 => {
                let version = &result["protocolVersion"];
                return Err(Failure::Hard(format!("it speaks version {version} of the protocol, and pipe speaks 1")));
            }
            "initialize" => self.request(NewSessionRequest::new(&self.dir), state),
            "session/new" => self.enter_session(result, state)?,
            "session/set_mode" | "session/set_config_option" => self.send_prompt(state),
            _ => {
                self.updates.finish(state);
                state.tokens = tokens(&result["usage"]);
                state.end(match result.text("stopReason") {
                    "end_turn" => Ok(()),
                    reason => Err(Failure::Attempt(format!("the agent stopped early: {reason}"))),
                });
            }
        }
        Ok(())
    }

    fn enter_session(&mut self, result: &Value, state: &mut SessionState) -> Result<(), Failure> {
        let created = NewSessionResponse::deserialize(result)
            .map_err(|cause| Failure::Hard(format!("its answer to session/new is not the protocol's: {cause}")))?;
        self.session = Some(created.session_id.clone());
        // The protocol has a client prefer such an option to `modes`, which it replaces.
        let is_mode = |option: &&Value| option["category"] == "mode" || option["id"] == "mode";
        let option = result.list("configOptions").iter().find(is_mode);
        let modes = created.modes.into_iter().flat_map(|modes| modes.available_modes);
        let offered = option.map_or_else(|| modes.map(|mode| mode.id.to_string()).collect(), values);
        if let Some(mode) = self.mode.as_ref().filter(|mode| !offered.is_empty() && !offered.contains(mode)) {
            return Err(Failure::Hard(format!("it has no `mode` {mode}, only {}", offered.join(", "))));
        }
        // Codex's own sandbox cannot start inside Landlock.
        let unconfined = offered.into_iter().find(|mode| self.contained && mode.ends_with("full-access"));
        match (self.mode.take().or(unconfined), option.map(|option| option.text("id").to_owned())) {
            (Some(mode), Some(option)) => {
                self.request(SetSessionConfigOptionRequest::new(created.session_id, option, mode.as_str()), state);
            }
            (Some(mode), None) => self.request(SetSessionModeRequest::new(created.session_id, mode), state),
            (None, _) => self.send_prompt(state),
        }
        Ok(())
    }

    fn send_prompt(&mut self, state: &mut SessionState) {
        if let Some(session) = self.session.take() {
            let text = ContentBlock::Text(TextContent::new(std::mem::take(&mut self.prompt)));
            self.request(PromptRequest::new(session, vec![text]), state);
        }
    }

    /// Grants what the agent asks leave for, since the sandbox is what contains it. `pipe` offers nothing else.
    fn answer(&mut self, method: &str, id: &Value, params: &Value, state: &mut SessionState) {
        let answer = match RequestPermissionRequest::deserialize(params) {
            _ if !RequestPermissionRequest::matches_method(method) => ("error", json!(Error::method_not_found())),
            Err(_) => ("error", json!(Error::invalid_params())),
            Ok(request) => {
                self.updates.read_tool(&params["toolCall"], state);
                ("result", json!(RequestPermissionResponse::new(grant(&request))))
            }
        };
        let before = state.outgoing.len();
        state.send(&json!({"jsonrpc": "2.0", "id": id, answer.0: answer.1}));
        self.answered_bytes += state.outgoing.len() - before;
        if self.answered_bytes > MOST_ANSWERED_BYTES {
            state.end(Err(Failure::Attempt("the agent was ended in a flood of requests".into())));
        }
    }

    fn failure(&self, error: &Value) -> Failure {
        let details = if error["data"].is_null() { String::new() } else { format!(" {}", error["data"]) };
        // The protocol's name for any error of the agent's, which would read like an outage.
        let said = format!("{}{details}", error.text("message").trim_start_matches("Internal error"));
        let status = match error["code"].as_i64() {
            Some(-32_000) => Some(401),
            code => code.and_then(|code| u64::try_from(code).ok()),
        };
        match provider_error::judge(status, said.trim_start_matches([':', ' '])) {
            Failure::Attempt(reason) if self.awaited != "session/prompt" => {
                Failure::Hard(format!("{} failed: {reason}", self.awaited))
            }
            failure => failure,
        }
    }
}

/// The values that a session's option can take, which may come in groups.
fn values(option: &Value) -> Vec<String> {
    let of_entry = |entry: &Value| entry["value"].as_str().map_or_else(|| values(entry), |value| vec![value.into()]);
    option.list("options").iter().flat_map(of_entry).collect()
}

fn grant(request: &RequestPermissionRequest) -> RequestPermissionOutcome {
    let offered = |kind| request.options.iter().find(|option| option.kind == kind);
    match offered(PermissionOptionKind::AllowOnce).or(offered(PermissionOptionKind::AllowAlways)) {
        Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone())),
        None => RequestPermissionOutcome::Cancelled,
    }
}

/// Agents differ on whether input includes the cache and output includes thinking. Their totals tell which.
fn tokens(usage: &Value) -> Option<Tokens> {
    let (input, output, total) =
        (usage["inputTokens"].as_u64()?, usage.count("outputTokens"), usage.count("totalTokens"));
    let apart = Tokens::apart(input, usage.count("cachedReadTokens"), usage.count("cachedWriteTokens"), output);
    Some(if total >= apart.input.saturating_add(output) {
        Tokens { output: total - apart.input, ..apart }
    } else {
        Tokens { input, output: output.saturating_add(usage.count("thoughtTokens")), ..apart }
    })
}
