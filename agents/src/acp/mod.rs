//! The `acp` agents.

pub const KINDS: &[pipe_engine::agent::AgentKind] = &[];
