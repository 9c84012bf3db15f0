//! Everything that a harness file can name.

use pipe_engine::harness::Registry;

pub fn standard() -> Registry {
    Registry {
        blocks: pipe_blocks::kinds(),
        agents: pipe_agents::kinds(),
        sections: [pipe_evolve::sections(), vec![pipe_remote::SECTION]].concat(),
        refresh_instructions: Some(pipe_blocks::context::refresh_instructions),
        builtin: crate::builtin::FILES,
    }
}
