//! Internal to `pipe-harness`, with no stable API: the nine blocks and custom ones.

pub mod composition;
pub mod constraints;
pub mod context;
pub mod custom;
pub mod gates;
pub mod history;
pub mod human;
pub mod phoenix;
pub mod seed;
pub mod wiki;

use pipe_engine::block::BlockKind;

/// Every key under `blocks`, in the order in which they brief the agent.
pub fn kinds() -> Vec<BlockKind> {
    let kinds: [Option<BlockKind>; 10] = [
        seed::kind().into(),
        context::kind().into(),
        constraints::kind().into(),
        phoenix::kind().into(),
        wiki::kind().into(),
        history::kind().into(),
        gates::kind().into(),
        human::kind().into(),
        composition::kind().into(),
        custom::kind().into(),
    ];
    kinds.into_iter().flatten().collect()
}
