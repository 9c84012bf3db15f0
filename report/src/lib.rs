//! Internal to `pipe-harness`, with no stable API: traces, reports and the dashboard.
