//! The project after the fire: what is left for a rebuild, and how the files that it writes are judged.

use std::collections::BTreeSet;
use std::sync::Arc;

use pipe_engine::block::rebuild::{Artifact, Seed};
use pipe_engine::checks::{Checks, Declared};
use pipe_engine::criteria::scripts::{Script, scripts};
use pipe_engine::criteria::{Criterion, Test};
use pipe_engine::gate::{Check, Gate};
use pipe_engine::harness::Harness;
use pipe_engine::memory::View;
use pipe_engine::record::Kind;
use pipe_engine::run::{Examination, RunRequest, Runner};
use pipe_engine::tasks::Task;
use pipe_host::cancel::Cancel;
use pipe_host::files::{Entry, Globs, Patch, RelPath, Tree};
use pipe_host::{Error, Halt, OrRefused, Refusable, Result};

use super::isolation;

pub struct RebuildInputs {
    pub runner: Runner,
    pub cancel: Cancel,
    /// The user's, whose checks judge every rebuild.
    pub harness: Arc<Harness>,
    pub seed: Seed,
    pub today: Tree,
    /// What a rebuild starts from. The engine adds the Seed and the agent's scripts.
    pub survivors: Tree,
    pub parts: Vec<Part>,
    /// Today's protected files: all that the checks find where nothing was rebuilt.
    pub protected: Tree,
    checks: Checks,
}

/// An artifact, ready to be judged.
pub struct Part {
    pub artifact: Artifact,
    pub globs: Globs,
    pub checks: Vec<Criterion>,
    /// It consists of protected files, which therefore are not restored for its own check.
    is_protected: bool,
}

impl RebuildInputs {
    /// `today` stands in for the project's files, as when a test is resumed.
    pub fn new(runner: &Runner, harness: &Harness, today: Option<Tree>, cancel: &Cancel) -> Result<Self> {
        let blueprint = harness.blueprint();
        let seed = blueprint.seed.clone().ok_or_else(|| Error::input(NO_SEED))?;
        let declared = globs(&blueprint.artifacts.iter().flat_map(|it| it.paths.clone()).collect::<Vec<_>>())?;
        let harness = Arc::new(isolation::for_checks(harness, &declared)?);
        let today = today.map_or_else(|| runner.today(&harness, &harness.answer_files()), Ok)?;
        let parts = blueprint.artifacts_or_whole().into_iter().map(|artifact| Part::new(artifact, &harness));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;

        let judging = judging_files(&harness, &parts, &declared, &today);
        let workspace = &harness.spec.workspace;
        let rules = Declared {
            protect: workspace.protect.as_deref(),
            allow: &workspace.allow,
            own: &judging,
            ..Declared::default()
        };
        let checks = Checks::new(rules, &today, runner.record())?.ignoring_inline_tests();
        let protected = today.patched(&checks.split(&today.diff(&Tree::default()), runner.record())?.source);
        for part in &mut parts {
            let has_any = part.files(&today).next().is_some();
            part.is_protected = has_any && part.files(&today).all(|(path, _)| protected.get(path.as_str()).is_some());
        }
        let survives = globs(&blueprint.survives)?;
        let left = today.iter().filter(|(path, _)| survives.matches(path.as_str()) && !judging.contains(path));
        let survivors = Tree::default().edit(left.map(|(path, entry)| (path.clone(), Some(*entry))));
        let (runner, cancel) = (runner.clone(), cancel.clone());
        Ok(Self { runner, cancel, harness, seed, today, survivors, parts, protected, checks })
    }

    /// A request that asks no person, remembers nothing, and starts from `files`.
    pub fn request(&self, harness: Arc<Harness>, task: Task, files: &Tree) -> RunRequest {
        RunRequest {
            kind: Kind::Rebuild,
            source: Some(files.clone()),
            memory: View::Wiped,
            attended: false,
            cancel: Some(self.cancel.clone()),
            ..RunRequest::new(harness, task)
        }
    }

    /// Runs `criteria` on `rebuilt` with the protected files restored. Where all pass, gives `rebuilt` with what they
    /// made of this artifact's files; else the first that failed.
    pub fn judge(
        &self,
        part: &Part,
        criteria: &[Criterion],
        rebuilt: &Tree,
        reply: &str,
    ) -> Result<Tree, OrRefused<Box<Check>, Halt>> {
        let changes = self.checks.split(&self.today.diff(rebuilt), self.runner.record())?.source;
        let mut files = self.today.patched(&changes);
        if part.is_protected {
            let own = part.files(&self.today).chain(part.files(rebuilt));
            files = files.edit(own.map(|(path, _)| (path.clone(), rebuilt.get(path.as_str()))));
        }
        let made = self.examine(&files, criteria, reply)?;
        let own = made.0.into_iter().filter(|(path, _)| part.globs.matches(path.as_str()));
        Ok(rebuilt.edit(own.map(|(path, change)| (path, change.after))))
    }

    /// Whether `workspace.setup` can run for a rebuild. It cannot where it needs a file that was burned.
    pub fn can_set_up(&self) -> Result<bool, Halt> {
        let Some(line) = &self.harness.spec.workspace.setup else { return Ok(true) };
        let scripts = in_workspace(scripts(line)).map(|path| (self.today.get(path.as_str()), path));
        let files = self.survivors.edit(scripts.map(|(entry, path)| (path, entry)));
        Ok(self.examine(&files, &[], "").refusal()?.is_none())
    }

    /// Today's files that would be burned with no check to miss them.
    pub fn uncovered(&self) -> Vec<String> {
        let working: BTreeSet<RelPath> = in_workspace(self.harness.working_scripts()).collect();
        let is_safe = |path: &RelPath| {
            let name = path.as_str();
            self.survivors.get(name).or(self.protected.get(name)).is_some()
                || working.contains(path)
                || self.parts.iter().any(|part| part.globs.matches(name))
        };
        self.today.iter().filter(|(path, _)| !is_safe(path)).map(|(path, _)| path.to_string()).collect()
    }

    /// The files of an artifact that a rebuild has to write.
    pub fn burned<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = (&'a RelPath, &'a Entry)> {
        part.files(&self.today).filter(move |(path, _)| {
            let name = path.as_str();
            self.survivors.get(name).is_none() && (part.is_protected || self.protected.get(name).is_none())
        })
    }

    fn examine(&self, files: &Tree, criteria: &[Criterion], reply: &str) -> Result<Patch, OrRefused<Box<Check>, Halt>> {
        let request = self.request(self.harness.clone(), isolation::task(&self.harness), files);
        Examination { request: &request, files, criteria, reply }.run(&self.runner)
    }
}

const NO_SEED: &str = "there is no Seed to rebuild from. Say in SEED.md what the project is for and must do, \
    and add `seed: {file: SEED.md}` under `blocks`";

impl Part {
    fn new(artifact: Artifact, harness: &Harness) -> Result<Self> {
        let checks: Vec<Criterion> = match &artifact.check {
            Some(line) => vec![command(line)],
            None => g2(harness).filter(|criterion| judges_files(criterion)).cloned().collect(),
        };
        if checks.is_empty() {
            return Err(Error::input(format!(
                "nothing can tell whether `{}` came back: declare it as an artifact with a `check`, \
                 or give G2 a `run` criterion",
                artifact.name
            )));
        }
        Ok(Self { globs: globs(&artifact.paths)?, artifact, checks, is_protected: false })
    }

    pub fn files<'a>(&'a self, tree: &'a Tree) -> impl Iterator<Item = (&'a RelPath, &'a Entry)> {
        tree.iter().filter(|(path, _)| self.globs.matches(path.as_str()))
    }

    /// Its `regenerate` and then its checks, where it has one.
    pub fn regeneration(&self) -> Option<Vec<Criterion>> {
        Some([command(self.artifact.regenerate.as_deref()?)].into_iter().chain(self.checks.clone()).collect())
    }
}

pub fn g2(harness: &Harness) -> impl Iterator<Item = &Criterion> {
    harness.on().flat_map(|slot| slot.block.criteria(Gate::G2))
}

/// The other kinds of criteria judge a reply, or a change against its baseline.
pub fn judges_files(criterion: &Criterion) -> bool {
    matches!(criterion.test, Test::Run { .. })
}

pub fn globs(patterns: &[String]) -> Result<Globs> {
    Globs::new(patterns).map_err(Error::input)
}

fn command(line: &str) -> Criterion {
    Criterion::run(line, line)
}

fn in_workspace(scripts: Vec<Script>) -> impl Iterator<Item = RelPath> {
    scripts.into_iter().filter_map(|script| match script {
        Script::InWorkspace(path) => Some(path),
        Script::BesideHarness(_) => None,
    })
}

/// The harness's own files and the checks' scripts. They never survive, and are always restored.
fn judging_files(harness: &Harness, parts: &[Part], declared: &Globs, today: &Tree) -> Vec<RelPath> {
    let criteria = parts.iter().flat_map(|part| &part.checks).chain(g2(harness));
    let lines = criteria.filter_map(Criterion::command).chain(harness.spec.workspace.setup.as_deref());
    let output = harness.spec.stages.answer.output.as_deref().and_then(|path| RelPath::new(path).ok());
    // A check may well run the very thing that it judges.
    let is_under_test = |path: &RelPath| declared.matches(path.as_str()) || output.as_ref() == Some(path);
    let programs = in_workspace(lines.flat_map(scripts).collect());
    let programs = programs.filter(|path| today.get(path.as_str()).is_some() && !is_under_test(path));
    programs.chain(harness.own_files().iter().filter_map(|path| harness.in_workspace(path))).collect()
}
