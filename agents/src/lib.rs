//! Internal to `pipe-harness`, with no stable API: the agents.

mod access;
mod acp;
mod api;
mod command;
#[cfg(feature = "local")]
mod local;
mod presets;
mod prices;

use pipe_engine::agent::AgentKind;

pub use presets::read_stream;

/// Every value of `agent.kind`.
pub fn kinds() -> Vec<AgentKind> {
    let mut kinds = vec![command::KIND];
    #[cfg(feature = "local")]
    kinds.extend(local::KINDS);
    kinds.extend(api::KINDS.iter().chain(presets::KINDS).chain(acp::KINDS));
    kinds
}
