//! `context`: instruction files within a budget, skills by name and description, and the state card.

mod card;
mod documents;
pub mod markup;
pub mod skills;
mod tree;

use std::collections::BTreeSet;
use std::sync::Arc;

use pipe_engine::block::{Block, BlockKind, Briefing, FinishedRun, Offer, Preparation, Role, Section};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::harness::BuildContext;
use pipe_engine::memory::Version;
use pipe_engine::record::Kind;
use pipe_engine::run::RunContext;
use pipe_host::files::RelPath;
use pipe_host::{Halt, Result, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use documents::Document;
use skills::Skill;

const NAME: &str = "context";
/// What the block sends unless the harness names others. The most general is first, as it outranks the later.
pub const INSTRUCTION_FILES: &[&str] = &[
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "GEMINI.md",
    ".github/copilot-instructions.md",
    ".cursorrules",
    ".windsurfrules",
];
pub const SKILL_FOLDERS: &[&str] =
    &[".agents/skills", ".claude/skills", ".codex/skills", ".gemini/skills", ".opencode/skills"];
const LISTED_PATHS: usize = 40;

pub fn kind() -> BlockKind {
    BlockKind {
        name: NAME,
        role: Role::Persist,
        family: false,
        schema: ContextSettings::json_schema,
        build: Arc::new(build),
    }
}

/// What the agent is told about the project.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct ContextSettings {
    /// Instruction files, the earlier outranking the later. Absent: AGENTS.md, CLAUDE.md and their like.
    files: Option<Vec<String>>,
    /// Folders of Agent Skills. Absent: .agents/skills, .claude/skills and their like.
    skills: Option<Vec<String>>,
    /// The most tokens of files and skills in a prompt. The rest is named by path.
    budget: u32,
    /// Whether the agent keeps a state card from one attempt and run to the next.
    card: bool,
}

impl Default for ContextSettings {
    fn default() -> Self {
        Self { files: None, skills: None, budget: 8000, card: true }
    }
}

struct Context {
    /// The files and skill folders that the harness names, from its folder.
    named: Vec<String>,
    names_files: bool,
    names_skills: bool,
    documents: Vec<Document>,
    skills: Vec<Skill>,
    budget: u32,
    card: bool,
}

fn build(settings: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let ContextSettings { files, skills, budget, card } = settings::read(settings)?;
    let named = files.iter().chain(&skills).flatten().map(|path| context.resolve(path)).collect();
    let (names_files, names_skills) = (files.is_some(), skills.is_some());
    let mut block =
        Context { named, names_files, names_skills, documents: Vec::new(), skills: Vec::new(), budget, card };
    if context.is_on() {
        let files = files.unwrap_or_else(|| found(context, INSTRUCTION_FILES));
        block.documents = documents::read(context, &files, budget as usize).map_err(|error| error.under("files"))?;
        let folders = skills.unwrap_or_else(|| found(context, SKILL_FOLDERS));
        block.skills = skills::read(context, &folders);
    }
    Ok(Arc::new(block))
}

/// The folder that the agent's files come from, as the harness would write it.
fn root<'a>(context: &'a BuildContext<'_>) -> &'a str {
    Some(context.spec().workspace.from.as_str()).filter(|from| !from.eq_ignore_ascii_case("none")).unwrap_or(".")
}

fn found(context: &BuildContext<'_>, names: &[&str]) -> Vec<String> {
    names.iter().map(|name| markup::join(root(context), name)).filter(|path| context.exists(path)).collect()
}

/// Where a file that is named from the harness's folder lies among the starting files, if it does.
fn in_start(context: &RunContext<'_>, path: &str) -> Option<RelPath> {
    let place = context.harness().in_workspace(&context.harness().dir.join(path))?;
    tree::follow(context.start(), context.record(), place.as_str()).map(|_| place)
}

/// Where the agent can open such a file, if it can.
fn within_reach(context: &RunContext<'_>, briefing: &Briefing<'_>, path: &str) -> Option<RelPath> {
    in_start(context, path).filter(|_| briefing.agent.has_tools())
}

/// A rebuild is told only of the files that have survived.
fn is_known(context: &RunContext<'_>, path: &str) -> bool {
    !context.rebuilds() || in_start(context, path).is_some()
}

/// Gives an older tree today's instructions in place of its own.
pub fn refresh_instructions(files: &mut Preparation<'_>) -> Result<()> {
    refresh(files, &[])
}

fn refresh(files: &mut Preparation<'_>, named: &[RelPath]) -> Result<()> {
    if files.source == files.today {
        return Ok(());
    }
    for path in tree::entry_points(files.source, named) {
        if !files.today.contains(path.as_str()) {
            files.remove(&path);
        }
    }
    tree::instructions(files.today, files.blobs, named)?.iter().for_each(|path| files.copy_from_today(path));
    Ok(())
}

impl Context {
    /// Where the harness names its files or skills, an agent's program must not load the usual ones beside them.
    fn withdraw_unnamed(&self, files: &mut Preparation<'_>, named: &[RelPath]) {
        let real = |path: &str| tree::follow(files.today, files.blobs, path);
        let sent = self.documents.iter().map(|it| &it.path).chain(self.skills.iter().map(|it| &it.path));
        let sent = Vec::from_iter(sent.filter_map(|path| real(files.locate(path)?.as_str())));
        let mut unnamed = tree::entry_points(files.today, &[]);
        unnamed.retain(|path| {
            let is_governed = if tree::is_skill(path.as_str()) {
                self.names_skills
            } else {
                self.names_files && INSTRUCTION_FILES.contains(&path.as_str())
            };
            let leads_to_sent =
                real(path.as_str()).is_some_and(|real| sent.iter().any(|sent| tree::lies_in(sent, &real)));
            is_governed && !leads_to_sent && !named.contains(path) && !files.is_own(path)
        });
        unnamed.iter().for_each(|path| files.remove(path));
    }

    fn named_in(&self, files: &Preparation<'_>) -> Vec<RelPath> {
        self.named.iter().filter_map(|path| files.locate(path)).collect()
    }

    /// Whole files while they fit, then paths. A file is cut only where its path would be all or nothing.
    fn instructions(
        &self,
        context: &RunContext<'_>,
        briefing: &Briefing<'_>,
        loaded: &BTreeSet<String>,
        budget: usize,
    ) -> String {
        let (mut left, mut told, mut paths) = (budget, Vec::<(&str, String)>::new(), Vec::new());
        let unloaded = self.documents.iter().filter(|document| !loaded.contains(&document.text));
        for document in unloaded.filter(|document| is_known(context, &document.path)) {
            let (place, tokens) = (within_reach(context, briefing, &document.path), text::tokens(&document.text));
            match &place {
                // The link in the text already leads there.
                Some(_) if document.is_linked => continue,
                _ if tokens <= left => told.push((&document.path, document.text.clone())),
                Some(path) if !told.is_empty() || left == 0 => paths.push(path.to_string()),
                _ if left == 0 => {}
                _ => told.push((&document.path, markup::cut(&document.text, left, place.as_ref()))),
            }
            left = left.saturating_sub(tokens);
        }
        if briefing.agent.has_tools() {
            paths.extend(tree::nested(context.start()).filter(|path| self.is_untold(context, path)).map(String::from));
        }
        let mut parts: Vec<String> = match told.as_slice() {
            [] => Vec::new(),
            [(_, only)] => vec![only.clone()],
            _ => {
                let files = told.iter().map(|(path, text)| format!("## {path}\n\n{text}"));
                ["Where these disagree, the earlier one holds.".to_owned()].into_iter().chain(files).collect()
            }
        };
        if !paths.is_empty() {
            paths.truncate(LISTED_PATHS);
            parts.push(format!("More instructions, to read where they bear on the task:\n- {}", paths.join("\n- ")));
        }
        parts.join("\n\n")
    }

    fn is_untold(&self, context: &RunContext<'_>, path: &str) -> bool {
        let place = |document: &Document| context.harness().in_workspace(&context.harness().dir.join(&document.path));
        self.documents.iter().filter_map(place).all(|place| place.as_str() != path)
    }

    fn keeps_card(&self, context: &RunContext<'_>) -> bool {
        self.card && context.harness().answer.agent.has_tools()
    }
}

impl Block for Context {
    /// A sub-pipe and a rebuild have been given their instructions.
    fn prepare(&self, files: &mut Preparation<'_>) -> Result<()> {
        if matches!(files.kind, Kind::Child | Kind::Rebuild) {
            return Ok(());
        }
        let named = self.named_in(files);
        refresh(files, &named)?;
        if self.names_files || self.names_skills {
            self.withdraw_unnamed(files, &named);
        }
        Ok(())
    }

    fn withdraw(&self, files: &mut Preparation<'_>) -> Result<()> {
        for path in tree::entry_points(files.source, &self.named_in(files)) {
            if !files.is_own(&path) {
                files.remove(&path);
            }
        }
        Ok(())
    }

    fn instructs(&self) -> bool {
        true
    }

    fn notes(&self, context: &RunContext<'_>) -> Result<Vec<(String, String)>> {
        self.keeps_card(context).then(|| card::carried(context)).into_iter().collect()
    }

    fn brief(&self, context: &RunContext<'_>, briefing: &Briefing<'_>) -> Result<Vec<Section>, Halt> {
        let (loaded, budget) = (tree::loaded(context.start(), context.record(), briefing.agent)?, self.budget as usize);
        let unloaded =
            self.skills.iter().filter(|skill| !loaded.contains(&skill.text) && is_known(context, &skill.path));
        let skills = skills::tell(unloaded, context, briefing, budget / 2);
        let instructions = self.instructions(context, briefing, &loaded, budget.saturating_sub(text::tokens(&skills)));
        let mut sections = vec![Section::new("Project instructions", instructions), Section::new("Skills", skills)];
        sections.extend(self.keeps_card(context).then(|| card::tell(context, briefing)));
        Ok(sections)
    }

    fn heed(&self, notes: &[Version]) -> Vec<Section> {
        vec![Section::of_notes("Notes from people, which outrank the project's instructions", notes)]
    }

    fn learns(&self) -> bool {
        self.card
    }

    fn learn(&self, context: &RunContext<'_>, finished: &FinishedRun<'_>) -> Result<(), Halt> {
        Ok(card::keep(context, finished)?)
    }

    fn offers(&self) -> Vec<Offer> {
        let budgets = [self.budget / 4, self.budget.saturating_mul(2).max(1000)];
        vec![Offer::beside("budget", self.budget, budgets), crate::switch("card", self.card)]
    }
}
