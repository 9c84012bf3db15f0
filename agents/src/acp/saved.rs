//! A saved log of what an agent sent over the protocol.

use pipe_engine::agent::Failure;
use serde_json::Value;

use super::updates::Updates;
use crate::presets::session::{Dialect, Fields, SessionState};

/// Listens, and answers nothing.
#[derive(Default)]
pub struct Saved(Updates);

impl Saved {
    pub fn recognises(message: &Value) -> bool {
        message["jsonrpc"] == "2.0" && message["method"] == "session/update"
    }
}

impl Dialect for Saved {
    fn read(&mut self, message: &Value, state: &mut SessionState) -> bool {
        if Self::recognises(message) {
            return self.0.read(&message["params"]["update"], state);
        }
        let outcome = match (message["result"].text("stopReason"), message["error"].text("message")) {
            ("", "") => return message["jsonrpc"] == "2.0",
            ("end_turn", _) => Ok(()),
            ("", error) => Err(Failure::Attempt(error.to_owned())),
            (reason, _) => Err(Failure::Attempt(format!("the agent stopped early: {reason}"))),
        };
        self.0.finish(state);
        state.end(outcome);
        true
    }
}
