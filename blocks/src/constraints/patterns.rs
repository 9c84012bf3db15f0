//! Patterns that no added line may match.

use std::collections::HashMap;

use pipe_engine::config::{ConfigError, settings};
use pipe_host::files::{Blobs, Globs, Patch};
use pipe_host::{Result, text};
use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::text_of;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PatternSettings {
    /// A regular expression.
    matches: String,
    /// Globs of the files that it holds for. The default is all.
    #[serde(default)]
    paths: Vec<String>,
    /// Why, or what to write instead.
    reason: Option<String>,
}

pub fn schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {"anyOf": [{"type": "string"}, generator.subschema_for::<PatternSettings>()]}})
}

impl PatternSettings {
    pub fn read(written: &Value) -> Result<Self, ConfigError> {
        if written.is_object() {
            return settings::read(written);
        }
        Ok(Self { matches: settings::read(written)?, paths: Vec::new(), reason: None })
    }
}

pub struct Pattern {
    regex: Regex,
    globs: Globs,
    settings: PatternSettings,
}

impl Pattern {
    pub fn new(settings: PatternSettings) -> Result<Self, ConfigError> {
        if settings.matches.is_empty() {
            return Err(ConfigError::at("", "an empty pattern would forbid every line"));
        }
        let regex = Regex::new(&settings.matches).map_err(|cause| ConfigError::at("", cause.to_string()))?;
        Ok(Self { regex, globs: crate::globs(&settings.paths, "paths")?, settings })
    }

    pub fn describe(&self) -> String {
        let paths = &self.settings.paths;
        let within = if paths.is_empty() { String::new() } else { format!(" to {}", paths.join(", ")) };
        format!("Add no line{within} that matches {}", self.label())
    }

    fn label(&self) -> String {
        let reason = self.settings.reason.as_ref().map(|reason| format!(" ({})", reason.trim()));
        format!("`{}`{}", self.regex, reason.unwrap_or_default())
    }

    /// The matching lines that `patch` adds. One that was only indented or moved, also to another file, is not added.
    pub fn violations(&self, patch: &Patch, blobs: &dyn Blobs) -> Result<Vec<String>> {
        let (mut moved, mut added) = (HashMap::<String, usize>::new(), Vec::new());
        for (path, change) in
            patch.0.iter().filter(|(path, _)| self.settings.paths.is_empty() || self.globs.matches(path.as_str()))
        {
            let mut gone = HashMap::new();
            self.matches(&text_of(change.before, blobs)?).for_each(|(_, line)| *gone.entry(line).or_default() += 1);
            let after = text_of(change.after, blobs)?;
            added.extend(self.matches(&after).filter(|(_, line)| !take(&mut gone, line)).map(|found| (path, found)));
            gone.into_iter().for_each(|(line, count)| *moved.entry(line).or_default() += count);
        }
        added.retain(|(_, (_, line))| !take(&mut moved, line));
        let told = |(path, (number, line)): (_, (usize, String))| {
            format!("{path}:{number} matches {}: {}", self.label(), text::headline(&line, 160))
        };
        Ok(added.into_iter().map(told).collect())
    }

    fn matches(&self, text: &str) -> impl Iterator<Item = (usize, String)> {
        let found = (1..).zip(text.lines()).filter(|(_, line)| self.regex.is_match(line));
        found.map(|(number, line)| (number, line.trim().to_owned()))
    }
}

/// Uses up one of `line`, if there is one.
fn take(counts: &mut HashMap<String, usize>, line: &str) -> bool {
    counts.get_mut(line).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}

#[cfg(test)]
mod tests {
    use pipe_host::files::{MemoryBlobs, Tree};
    use serde_json::json;

    use super::*;
    use crate::testing::edited;

    #[test]
    fn only_lines_that_are_new_to_the_covered_files_are_blamed() {
        let blobs = MemoryBlobs::default();
        let pattern =
            Pattern::new(PatternSettings::read(&json!({"matches": "TODO.*d$", "paths": ["src"]})).unwrap()).unwrap();
        let start = edited(&Tree::default(), &[("src/a", "TODO old\nx\n"), ("notes", "TODO noted\n")], &blobs);
        let blamed = |files| {
            let violations = pattern.violations(&start.diff(&edited(&start, files, &blobs)), &blobs).unwrap();
            Vec::from_iter(violations.iter().filter_map(|violation| violation.split(' ').next())).join(" ")
        };
        assert_eq!(blamed(&[("src/a", "x\r\n  TODO old\r\n"), ("notes", "TODO added\n")]), "");
        assert_eq!(blamed(&[("src/a", "x\n"), ("src/b", "TODO old\n")]), "");
        assert_eq!(blamed(&[("src/a", "TODO old\r\nTODO old\r\nTODO added\r\n")]), "src/a:2 src/a:3");
        assert_eq!(blamed(&[("notes", ""), ("src/b", "TODO noted\n")]), "src/b:1");
    }
}
