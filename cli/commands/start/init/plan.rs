//! The rules of the cold start: from what was found and what was said, to a composition and a prior.

use std::collections::{BTreeMap, BTreeSet};

use pipe_blocks::{INSTRUCTION_FILES, SKILL_FOLDERS};

use super::domain::{Domain, Trait};
use super::folder::Folder;
use super::suites::{self, Suite};

/// Each kind's program has its name. The file is the one that only that agent reads.
const AGENTS: [(&str, Option<&str>); 4] =
    [("claude", Some("CLAUDE.md")), ("codex", None), ("gemini", Some("GEMINI.md")), ("opencode", None)];
pub const SEED: &str = "SEED.md";

/// For each trait, how far it leans toward a block, from -1 to 1. These are guesses, and trials overrule them.
const PRIORS: [(Trait, &[(&str, f64)]); 7] = [
    (Trait::Urgent, &[("context", -0.2), ("wiki", -0.4)]),
    (Trait::Thrifty, &[("context", -0.2), ("wiki", -0.2)]),
    (Trait::Unattended, &[("history", 0.4), ("seed", 0.2)]),
    (Trait::Research, &[("wiki", 0.4), ("context", 0.2)]),
    (Trait::Recurring, &[("wiki", 0.6), ("history", 0.4)]),
    (Trait::Sprawling, &[("context", 0.6), ("history", 0.2), ("wiki", 0.2)]),
    (Trait::Hard, &[("history", 0.4)]),
];

#[derive(Default)]
pub struct HarnessPlan {
    pub agent: &'static str,
    pub agent_is_installed: bool,
    pub suites: Vec<Suite>,
    pub has_history: bool,
    pub instructions: Vec<&'static str>,
    pub skills: Vec<&'static str>,
    /// What a study may rewrite.
    pub texts: Vec<&'static str>,
    /// The blocks that a study may switch, and whether each starts on.
    pub switches: BTreeMap<&'static str, bool>,
    pub priors: BTreeMap<&'static str, f64>,
    pub objective: &'static str,
    pub attempts: Option<u32>,
    pub attempt_limit: Option<&'static str>,
    pub asks_question: bool,
    pub judges_sources: bool,
    pub judges_understanding: bool,
    pub waits_for_person: bool,
    pub bounds_changes: bool,
    /// Each choice, and why.
    pub reasons: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl HarnessPlan {
    pub fn new(folder: &Folder, description: &str) -> Self {
        let domain = Domain::of(description);
        let mut plan = Self { has_history: folder.is_in_repository(), ..Self::default() };
        plan.find_agent(folder);
        plan.find_tests(folder);
        plan.find_instructions(folder);
        plan.govern(&domain);
        plan.pace(&domain);
        plan.weigh_blocks(&domain);
        if plan.suites.is_empty() && !plan.judges_sources && !plan.waits_for_person {
            plan.warnings
                .push("no tests were found, so runs end `unverified`; add a criterion under blocks.gates.g2".into());
        }
        if domain.is_blank() && !description.trim().is_empty() {
            plan.because(
                "the general composition",
                "the description says nothing of review, stakes, pace, cost or scale",
            );
        }
        plan
    }

    fn because(&mut self, choice: impl Into<String>, why: impl Into<String>) {
        self.reasons.push((choice.into(), why.into()));
    }

    /// Whether the description has the trait. If so, that is the reason for `choice`.
    fn follows(&mut self, domain: &Domain, kind: Trait, choice: &str, why: &str) -> bool {
        domain.says(kind).inspect(|words| self.because(choice, format!("\"{words}\": {why}"))).is_some()
    }

    fn find_agent(&mut self, folder: &Folder) {
        let installed: Vec<_> = AGENTS.into_iter().filter(|(kind, _)| folder.program(kind).is_some()).collect();
        let favoured = installed.iter().find(|(_, file)| file.is_some_and(|file| folder.has(file)));
        self.agent = favoured.or(installed.first()).map_or(AGENTS[0].0, |(kind, _)| kind);
        self.agent_is_installed = !installed.is_empty();
        let names = installed.iter().map(|(kind, _)| *kind).collect::<Vec<_>>().join(", ");
        let why = match favoured {
            Some((_, Some(file))) => format!("on PATH: {names}; the project has {file}"),
            _ if self.agent_is_installed => format!("on PATH: {names}"),
            _ => "a stand-in, as no agent was found".to_owned(),
        };
        self.because(format!("agent: {}", self.agent), why);
        if !self.agent_is_installed {
            self.warnings.push(
                "none of claude, codex, gemini and opencode is on PATH. Install one, for example with \
                 `npm install -g @anthropic-ai/claude-code`, or set `agent` to the kind `api`, `local` or `command`"
                    .into(),
            );
        }
    }

    fn find_tests(&mut self, folder: &Folder) {
        for suite in suites::find(folder) {
            self.because(format!("G2: {}", suite.plain), format!("found {}", suite.sign));
            if let Some(setup) = &suite.setup {
                self.because(format!("setup: {setup}"), "the dependencies are not installed in this folder");
            }
            self.warnings.extend(
                suite.missing.iter().map(|it| format!("the tests need `{it}`, which was not found; install it")),
            );
            self.warnings.extend(suite.warning.clone());
            self.suites.push(suite);
        }
    }

    fn find_instructions(&mut self, folder: &Folder) {
        // One is often a link to another, or a copy.
        let mut texts = BTreeSet::from([String::new(), "@AGENTS.md".to_owned()]);
        self.instructions = INSTRUCTION_FILES
            .iter()
            .copied()
            .filter(|file| texts.insert(folder.text(file).trim().to_owned()))
            .collect();
        self.skills = SKILL_FOLDERS.iter().copied().filter(|skills| folder.has_folder(skills)).collect();
        let found = [&self.instructions[..], &self.skills].concat().join(", ");
        if !found.is_empty() {
            self.switches.insert("context", true);
            self.because("context on", format!("found {found}"));
        }
        self.texts = [&self.instructions[..], &self.skills].concat();
        if self.instructions.is_empty() {
            let own = AGENTS.iter().find(|(kind, _)| *kind == self.agent).and_then(|(_, file)| *file);
            self.texts.insert(0, own.unwrap_or(INSTRUCTION_FILES[0]));
        }
        self.because(
            format!("texts: {}", self.texts.join(", ")),
            "`pipe evolve` proposes edits to these, and tests each",
        );
        if !folder.text(SEED).trim().is_empty() {
            self.switches.insert("seed", true);
            self.because("seed on", format!("found {SEED}"));
        }
    }

    /// What the description says outright about people outranks what its stakes suggest, and a review outranks all.
    fn govern(&mut self, domain: &Domain) {
        self.waits_for_person = self.follows(domain, Trait::Reviewed, "human on", "a person approves each artifact")
            || !self.follows(domain, Trait::Unattended, "human off", "nobody would answer a waiting run")
                && self.follows(domain, Trait::HighStakes, "human on", "a mistake is costly, so a person approves");
        self.bounds_changes = self.follows(domain, Trait::HighStakes, "constraints on", "small changes can be checked")
            || !self.waits_for_person
                && self.follows(domain, Trait::Unattended, "constraints on", "limits stand in for a reviewer");
        self.judges_sources = self.suites.is_empty()
            && self.follows(domain, Trait::Research, "G2: a judge", "with no tests, a second agent checks the sources");
        self.judges_understanding =
            self.follows(domain, Trait::Teaching, "G3: a judge", "`pipe understand` checks a person's explanation");
    }

    fn pace(&mut self, domain: &Domain) {
        if self.follows(domain, Trait::Urgent, "2 attempts of 5m at most", "a late answer is worth little") {
            (self.attempts, self.attempt_limit) = (Some(2), Some("5m"));
        } else {
            let mut patient = [Trait::Hard, Trait::Sprawling, Trait::Unattended].into_iter();
            self.attempts =
                patient.any(|kind| self.follows(domain, kind, "5 attempts", "let it keep trying")).then_some(5);
            self.asks_question =
                self.follows(domain, Trait::Research, "a question stage", "a signal first becomes a testable question");
        }
        let objectives = [
            // Every agent reports tokens, and not every one a cost.
            (Trait::Thrifty, "tokens", "studies look for what spends least"),
            (Trait::Urgent, "time", "studies look for what is fastest"),
            (Trait::HighStakes, "pass", "studies look for what fails least"),
            (Trait::Hard, "pass", "studies look for what fails least"),
        ];
        let chosen = objectives
            .into_iter()
            .find(|(kind, name, why)| self.follows(domain, *kind, &format!("objective: {name}"), why));
        self.objective = chosen.map_or("time", |(_, name, _)| name);
    }

    /// The first composition is the prior's best guess. The wiki costs an agent call a run, so it must be expected to help.
    fn weigh_blocks(&mut self, domain: &Domain) {
        let mut causes: BTreeMap<&str, BTreeMap<&str, f64>> = BTreeMap::new();
        self.switches.extend([("history", true), ("wiki", false)]);
        for (words, leanings) in PRIORS.iter().filter_map(|(kind, leanings)| Some((domain.says(*kind)?, leanings))) {
            for (block, leaning) in leanings.iter().filter(|(block, _)| self.switches.contains_key(block)) {
                let sum = self.priors.entry(block).or_default();
                *sum = (((*sum + leaning) * 10.0).round() / 10.0).clamp(-1.0, 1.0);
                // One word can give the work two traits.
                *causes.entry(block).or_default().entry(words).or_default() += leaning;
            }
        }
        self.priors.retain(|_, leaning| *leaning != 0.0);
        let keeps_wiki = self.priors.get("wiki").is_some_and(|leaning| *leaning > 0.0);
        self.switches.insert("wiki", keeps_wiki);
        self.because("history on", "it recalls past failures, and calls no agent");
        if keeps_wiki {
            self.because("wiki on", "its prior is above zero");
        }
        for (block, leaning) in self.priors.clone() {
            let causes = causes.remove(block).into_iter().flatten();
            let causes = Vec::from_iter(causes.map(|(words, leaning)| format!("\"{words}\" {leaning:+.1}"))).join(", ");
            self.because(
                format!("prior for {block}: {leaning}"),
                format!("how likely it is to help, from -1 to 1: {causes}"),
            );
        }
    }
}
