//! Internal to `pipe-harness`, with no stable API: the harness file, the pipe, workspaces, processes and the record.
