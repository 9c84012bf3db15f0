//! Internal to `pipe-harness`, with no stable API: the nine blocks and custom ones.
