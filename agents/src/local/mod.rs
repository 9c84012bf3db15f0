//! The `local` agents.

pub const KINDS: &[pipe_engine::agent::AgentKind] = &[];
