//! Internal to `pipe-harness`, with no stable API: the nine blocks and custom ones.

mod gates;

use pipe_engine::block::BlockKind;

/// Every key under `blocks`, in the order in which they brief the agent.
pub fn kinds() -> Vec<BlockKind> {
    vec![gates::kind()]
}
