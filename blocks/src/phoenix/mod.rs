//! The `phoenix` block.

pub fn kind() -> Option<pipe_engine::block::BlockKind> {
    None
}
