//! Patterns for paths.

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::tree::ancestors;
use crate::{Error, Result};

/// Patterns in which `*` stays in a folder, a bare name matches at any depth, and a folder covers what is in it.
#[derive(Debug, Clone, Default)]
pub struct Globs(GlobSet);

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let glob = GlobBuilder::new(&expand(pattern)?).literal_separator(true).backslash_escape(true).build();
            set.add(glob.map_err(|cause| format!("`{pattern}` is no valid pattern: {}", cause.kind()))?);
        }
        set.build().map(Self).map_err(|cause| cause.to_string())
    }

    pub fn matches(&self, path: &str) -> bool {
        !self.0.is_empty() && ancestors(path).chain([path]).any(|path| self.0.is_match(path))
    }

    /// For the patterns under `key` in the harness file.
    pub(crate) fn of_key(key: &str, patterns: &[String]) -> Result<Self> {
        Self::new(patterns).map_err(|cause| Error::input(format!("{key}: {cause}")))
    }
}

fn parts(pattern: &str) -> Vec<&str> {
    pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect()
}

fn expand(pattern: &str) -> Result<String, String> {
    let parts = parts(pattern);
    if pattern.trim().is_empty() {
        Err("a pattern is empty".into())
    } else if parts.contains(&"..") {
        Err(format!("the pattern `{pattern}` leaves the workspace"))
    } else if pattern.starts_with('!') {
        Err(format!("`{pattern}`: a pattern cannot be negated; write `\\!` for a name that starts with `!`"))
    } else if parts.is_empty() {
        Ok("**".into())
    } else if pattern.trim_end_matches('/').contains('/') {
        Ok(parts.join("/"))
    } else {
        Ok(format!("**/{}", parts.join("/")))
    }
}

/// What `keep` or `cache` names: the user's patterns, or exact paths that the engine chose.
#[derive(Debug, Default, Clone)]
pub(crate) struct Selection {
    exact: BTreeSet<String>,
    globs: Globs,
    /// The folders that a walk has to enter to find it all.
    ways: BTreeSet<String>,
}

impl Selection {
    pub fn with_paths(mut self, paths: impl IntoIterator<Item = String>) -> Self {
        for path in paths {
            self.ways.extend(ancestors(&path).map(str::to_owned));
            self.exact.insert(path);
        }
        self
    }

    pub fn of_patterns(key: &str, patterns: &[String]) -> Result<Self> {
        let ways = Self::default().with_paths(patterns.iter().map(|pattern| parts(pattern).join("/"))).ways;
        Ok(Self { exact: BTreeSet::new(), globs: Globs::of_key(key, patterns)?, ways })
    }

    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.globs.0.is_empty()
    }

    pub fn covers(&self, path: &str) -> bool {
        self.globs.matches(path) || ancestors(path).chain([path]).any(|path| self.exact.contains(path))
    }

    pub fn lies_below(&self, folder: &str) -> bool {
        self.ways.contains(folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_the_manual_says() {
        for (pattern, inside, outside) in [
            ("*.py", "a/b/c.py", "a/c.pyc"),
            ("src/*.py", "src/a.py", "src/a/b.py"),
            ("tests", "a/tests/b/c", "a/tests2/b"),
            ("tests/", "a/tests/b", "atests/b"),
            ("./tests", "tests/b", "a/tests/b"),
            ("/a.txt", "a.txt", "b/a.txt"),
            ("tests/**", "tests/a/b", "a/tests/b"),
            ("a/**/*.{js,ts}", "a/b.ts", "b/a/b.ts"),
        ] {
            let globs = Globs::new(&[pattern.into()]).unwrap();
            assert!(globs.matches(inside) && !globs.matches(outside), "{pattern}");
        }
    }

    #[test]
    fn patterns_that_could_never_match_are_refused() {
        for pattern in ["", "../x", "!x", "a[", "{a"] {
            assert!(Globs::new(&[pattern.into()]).is_err(), "{pattern}");
        }
    }
}
