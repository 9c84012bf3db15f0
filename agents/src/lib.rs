//! Internal to `pipe-harness`, with no stable API: the agents.
