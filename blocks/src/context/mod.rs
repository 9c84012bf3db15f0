//! The `context` block.

pub fn kind() -> Option<pipe_engine::block::BlockKind> {
    None
}
