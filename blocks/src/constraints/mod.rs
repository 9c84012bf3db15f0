//! `constraints`: rules that the agent is told, and that G2 enforces on what its artifact adds.

pub mod imports;
mod layers;
mod patterns;

use std::collections::BTreeMap;
use std::sync::Arc;

use pipe_engine::block::{Block, BlockKind, Briefing, Offer, Role, Section};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::criteria::{Criterion, CriterionSpec};
use pipe_engine::gate::{Check, Gate, Review};
use pipe_engine::harness::BuildContext;
use pipe_engine::run::RunContext;
use pipe_host::files::{Blobs, Entry, Globs, Mode, Patch};
use pipe_host::{Halt, Result, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use layers::{LayerSettings, Layers};
use patterns::{Pattern, PatternSettings};

/// How many breaches of one constraint the agent is shown.
const LISTED: usize = 30;

pub fn kind() -> BlockKind {
    BlockKind {
        name: "constraints",
        role: Role::Govern,
        family: false,
        schema: ConstraintsSettings::json_schema,
        build: Arc::new(build),
    }
}

/// What an artifact may not do.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct ConstraintsSettings {
    /// Told to the agent, and not checked.
    rules: Vec<String>,
    /// Globs of paths that may not be added, changed or removed.
    forbid: Vec<String>,
    /// What no added line may match: a regular expression, or a map.
    #[schemars(schema_with = "patterns::schema")]
    forbid_patterns: Vec<Value>,
    /// Lines added plus lines removed.
    max_changed_lines: Option<usize>,
    max_changed_files: Option<usize>,
    /// Which parts of the code may import which, in Python, Rust, JavaScript and TypeScript.
    layers: BTreeMap<String, LayerSettings>,
    /// More criteria for G2.
    criteria: Vec<CriterionSpec>,
    /// False: the agent is told only `rules`, and learns of the rest where it breaks them.
    announce: Option<bool>,
}

struct Constraints {
    settings: ConstraintsSettings,
    forbid: Globs,
    patterns: Vec<Pattern>,
    layers: Layers,
    criteria: Vec<Criterion>,
}

fn build(settings: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let settings: ConstraintsSettings = settings::read(settings)?;
    let pattern = |(index, written)| {
        PatternSettings::read(written)
            .and_then(Pattern::new)
            .map_err(|error| error.under(index).under("forbid_patterns"))
    };
    Ok(Arc::new(Constraints {
        forbid: crate::globs(&settings.forbid, "forbid")?,
        patterns: settings.forbid_patterns.iter().enumerate().map(pattern).collect::<Result<_, _>>()?,
        layers: Layers::new(&settings.layers).map_err(|error| error.under("layers"))?,
        criteria: Criterion::list(&settings.criteria, "criteria", context)?,
        settings,
    }))
}

impl Constraints {
    fn announces(&self) -> bool {
        self.settings.announce != Some(false)
    }

    /// What is enforced, a sentence each. A rebuild is not told the checks, and is free of the bounds.
    fn enforced(&self, rebuilds: bool) -> Vec<String> {
        let ConstraintsSettings { forbid, max_changed_lines, max_changed_files, .. } = &self.settings;
        let mut lines: Vec<String> =
            self.patterns.iter().map(Pattern::describe).chain(self.layers.describe()).collect();
        if !rebuilds {
            lines.extend((!forbid.is_empty()).then(|| format!("Do not add, change or remove: {}", forbid.join(", "))));
            lines.extend(
                max_changed_lines.map(|most| format!("Add and remove at most {} in all.", text::count(most, "line"))),
            );
            lines.extend(max_changed_files.map(|most| format!("Change at most {}.", text::count(most, "file"))));
            let named = self.criteria.iter().map(|criterion| criterion.command().unwrap_or(&criterion.name));
            lines.extend(named.map(|name| format!("This must pass: {name}")));
        }
        lines
    }

    /// The checks of where and how much an artifact changes.
    fn bounds(&self, patch: &Patch, blobs: &dyn Blobs) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        if !self.settings.forbid.is_empty() {
            let paths = patch.paths().into_iter().filter(|path| self.forbid.matches(path));
            checks.push(verdict("forbid", paths.map(|path| format!("{path} may not be changed: undo that")).collect()));
        }
        if let Some(most) = self.settings.max_changed_lines {
            checks.push(at_most("max_changed_lines", "line", pipe_host::files::changed_lines(patch, blobs)?, most));
        }
        checks.extend(
            self.settings.max_changed_files.map(|most| at_most("max_changed_files", "file", patch.0.len(), most)),
        );
        Ok(checks)
    }
}

fn at_most(name: &str, noun: &str, count: usize, most: usize) -> Check {
    let violation = (count > most).then(|| format!("it changes {}, and the most is {most}", text::count(count, noun)));
    verdict(name, Vec::from_iter(violation))
}

fn verdict(name: &str, mut violations: Vec<String>) -> Check {
    if violations.len() > LISTED {
        let more = violations.split_off(LISTED).len();
        violations.push(format!("and {more} more"));
    }
    Check::new(name, if violations.is_empty() { Ok(String::new()) } else { Err(violations.join("\n")) })
}

/// A file's text. A link and a missing file have none.
fn text_of(entry: Option<Entry>, blobs: &dyn Blobs) -> Result<String> {
    let file = entry.filter(|entry| entry.mode != Mode::Link);
    file.map_or(Ok(String::new()), |file| blobs.text(file.hash))
}

impl Block for Constraints {
    fn criteria(&self, gate: Gate) -> &[Criterion] {
        if gate == Gate::G2 { &self.criteria } else { &[] }
    }

    fn brief(&self, context: &RunContext<'_>, briefing: &Briefing<'_>) -> Result<Vec<Section>, Halt> {
        let mut lines = self.settings.rules.clone();
        if briefing.stage == context.answer_stage() && self.announces() {
            lines.extend(self.enforced(context.rebuilds()));
        }
        let lines: Vec<String> = lines.iter().map(|line| format!("- {}", line.trim())).collect();
        Ok(vec![Section::new("Constraints", lines.join("\n"))])
    }

    fn check(&self, context: &RunContext<'_>, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        if review.gate != Gate::G2 {
            return Ok(Vec::new());
        }
        let (patch, blobs) = (review.patch, context.record());
        // A rebuild has to write everything anew.
        let mut checks = if context.rebuilds() { Vec::new() } else { self.bounds(patch, blobs)? };
        if !self.patterns.is_empty() {
            let violations = self.patterns.iter().map(|pattern| pattern.violations(patch, blobs));
            checks.push(verdict("forbid_patterns", violations.collect::<Result<Vec<_>>>()?.concat()));
        }
        if !self.settings.layers.is_empty() {
            checks.push(verdict("layers", self.layers.violations(context.start(), patch, blobs)?));
        }
        Ok(checks)
    }

    fn offers(&self) -> Vec<Offer> {
        Vec::from_iter((!self.enforced(false).is_empty()).then(|| crate::switch("announce", self.announces())))
    }

    fn guards(&self) -> bool {
        true
    }
}
