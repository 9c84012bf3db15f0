//! Internal to `pipe-harness`, with no stable API: search, statistics, studies and schedules.
