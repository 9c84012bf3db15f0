//! Tasks from a repository's own commits.
