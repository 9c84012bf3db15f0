//! `seed`: the project's purpose and specification, and which signals are worth spending on.

use std::sync::Arc;

use pipe_engine::block::rebuild::{self, Blueprint};
use pipe_engine::block::{Block, BlockKind, Briefing, Offer, Preparation, Role, Section};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::criteria::{Criterion, CriterionSpec};
use pipe_engine::gate::Gate;
use pipe_engine::harness::BuildContext;
use pipe_engine::run::RunContext;
use pipe_host::files::{Mode, RelPath};
use pipe_host::{Halt, Result, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const USUAL_FILE: &str = "SEED.md";
const BUILT_IN: &str = "builtin:";
/// Up to this many tokens, an outline would save too little to be worth a search's trials.
const SHORT: usize = 500;
const TITLE: &str = "The Seed: this project's purpose and specification";

pub fn kind() -> BlockKind {
    BlockKind {
        name: "seed",
        role: Role::Endure,
        family: false,
        schema: SeedSettings::json_schema,
        build: Arc::new(build),
    }
}

/// The purpose and specification that every answer serves.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct SeedSettings {
    /// A path, or `builtin:seeds/NAME.md`. The default is `SEED.md`.
    file: Option<String>,
    /// What a signal must pass before anything is spent on it.
    admit: Vec<CriterionSpec>,
    /// False: an agent that can read the file is given only its path and headings.
    inline: bool,
}

impl Default for SeedSettings {
    fn default() -> Self {
        Self { file: None, admit: Vec::new(), inline: true }
    }
}

struct Seed {
    name: String,
    /// From the harness's folder. `None` for a built-in Seed.
    path: Option<String>,
    /// `None` where the file is missing or blank.
    text: Option<String>,
    admit: Vec<Criterion>,
    inline: bool,
}

fn build(settings: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let SeedSettings { file, admit, inline } = settings::read(settings)?;
    let name = file.as_deref().unwrap_or(USUAL_FILE);
    let text = match context.read_own(name) {
        Err(error) if context.is_on() && (file.is_some() || context.exists(name)) => return Err(error.under("file")),
        read => read.ok().filter(|text| !text.trim().is_empty()),
    };
    if text.is_none() && context.is_on() {
        context
            .warn(format!("there is no Seed, as {name} is missing or empty; `pipe catalog` lists some to start from"));
    }
    let path = (!name.starts_with(BUILT_IN)).then(|| context.resolve(name));
    Ok(Arc::new(Seed {
        name: context.name().into(),
        path,
        text,
        admit: Criterion::list(&admit, "admit", context)?,
        inline,
    }))
}

impl Seed {
    fn place(&self, files: &Preparation<'_>) -> Option<RelPath> {
        files.locate(self.path.as_deref()?)
    }

    /// Its path and headings, if the agent can read the rest there.
    fn outline(&self, context: &RunContext<'_>, briefing: &Briefing<'_>, text: &str) -> Option<String> {
        let harness = context.harness();
        let place = harness.in_workspace(&harness.dir.join(self.path.as_deref()?))?;
        let headings = text.lines().filter(|line| line.starts_with('#'));
        let headings: String = headings.map(|line| format!("\n- {}", line.trim_start_matches('#').trim())).collect();
        briefing.agent.has_tools().then(|| format!("It is in {place}. Read what bears on the task first.{headings}"))
    }
}

impl Block for Seed {
    fn prepare(&self, files: &mut Preparation<'_>) -> Result<()> {
        let Some((place, text)) = self.place(files).zip(self.text.as_deref()) else { return Ok(()) };
        match files.today.get(place.as_str()) {
            Some(entry) if entry.mode != Mode::Link => files.copy_from_today(&place),
            // Git ignores it, or it is a link, whose target another tree may lack.
            _ => files.write(&place, text)?,
        }
        Ok(())
    }

    fn withdraw(&self, files: &mut Preparation<'_>) -> Result<()> {
        if let Some(place) = self.place(files) {
            files.remove(&place);
        }
        Ok(())
    }

    fn blueprint(&self) -> Blueprint {
        let seed = |text| rebuild::Seed { block: self.name.clone(), path: self.path.clone(), text };
        Blueprint { seed: self.text.clone().map(seed), ..Blueprint::default() }
    }

    fn criteria(&self, gate: Gate) -> &[Criterion] {
        if gate == Gate::Admit { &self.admit } else { &[] }
    }

    fn brief(&self, context: &RunContext<'_>, briefing: &Briefing<'_>) -> Result<Vec<Section>, Halt> {
        let Some(text) = &self.text else { return Ok(Vec::new()) };
        let outline = if self.inline || context.rebuilds() { None } else { self.outline(context, briefing, text) };
        Ok(vec![Section::new(TITLE, outline.unwrap_or_else(|| text.trim().to_owned()))])
    }

    fn offers(&self) -> Vec<Offer> {
        let is_long = self.path.is_some() && self.text.as_deref().is_some_and(|text| text::tokens(text) > SHORT);
        Vec::from_iter(is_long.then(|| crate::switch("inline", self.inline)))
    }
}
