//! What a run stands on: its starting files, what is protected in them, and how its commands are contained.

use std::path::PathBuf;
use std::sync::Arc;

use pipe_host::files::{Blobs, Entry, Mode, RelPath, Tree};
use pipe_host::sandbox::Policy;
use pipe_host::secrets::{Environment, Secrets};
use pipe_host::workspace::Recipe;
use pipe_host::{Context, Error, Result};

use super::{RunRequest, Runner, containment};
use crate::block::Preparation;
use crate::checks::{Checks, Declared};
use crate::criteria::Criterion;
use crate::criteria::scripts::{Script, scripts};
use crate::gate::Gate;
use crate::harness::Harness;
use crate::record::Kind;
use crate::run::{base, workers};

pub struct RunEnvironment {
    pub harness: Arc<Harness>,
    pub start: Tree,
    pub checks: Checks,
    pub recipe: Recipe,
    pub env: Environment,
    pub policy: Option<Policy>,
    pub secrets: Secrets,
}

impl RunEnvironment {
    pub fn new(runner: &Runner, request: &RunRequest, start: Tree) -> Result<Self> {
        let harness = &request.harness;
        let workspace = &harness.spec.workspace;
        let mut own_files = harness.own_files();
        own_files.extend(request.yardstick.iter().flat_map(|yardstick| yardstick.own_files()));
        own_files.extend(harness.hook_scripts());
        let mut always: Vec<RelPath> = own_files.iter().filter_map(|path| harness.in_workspace(path)).collect();
        let (mut beside, rebuilds) = (Vec::new(), rebuilds(runner, request)?);
        let commands = if rebuilds { Vec::new() } else { judging_commands(request) };
        let of_g2 = Vec::from_iter(commands.iter().flat_map(|line| scripts(line)));
        let working = harness.working_scripts();
        for script in if rebuilds { working.clone() } else { scripts_of(request) } {
            match script {
                // It is a check like any other: a test may be added to it.
                Script::InWorkspace(_) if of_g2.contains(&script) && !working.contains(&script) => {}
                Script::InWorkspace(path) => always.extend(start.get(path.as_str()).map(|_| path)),
                Script::BesideHarness(path) => beside.push(harness.dir.join(path)),
            }
        }
        always.extend(beside.iter().filter_map(|path| harness.in_workspace(path)));

        let mut env = containment::environment(harness);
        harness.withhold_keys(&mut env);
        let mut policy = None;
        if containment::is_sandboxed(harness)? {
            let closed = request.closed.iter().cloned().chain([runner.record().dir().to_owned()]).collect();
            let policy = policy.insert(containment::policy(harness, closed, runner.cache_dir(), &mut env)?);
            policy.readable.extend(beside);
            workers::open_mirror(runner, policy, &env);
            if rebuilds {
                containment::close_harness_folder(policy, harness, &env);
            }
        }
        let mut secrets = harness.secrets();
        secrets.add_nested_env_files(&start, runner.record(), harness.from_dir().as_deref())?;
        let declared = Declared {
            protect: workspace.protect.as_deref(),
            allow: &[&workspace.allow[..], &request.task.allow].concat(),
            own: &always,
            commands: &commands,
            output: harness.spec.stages.answer.output.as_deref(),
        };
        Ok(Self {
            checks: Checks::new(declared, &start, runner.record())?,
            recipe: Recipe {
                from: harness.from_dir(),
                copies: harness.from_dir().map(|from| workers::copies_of(runner, &from)).unwrap_or_default(),
                setup: workspace.setup.clone(),
                keep: workspace.keep.clone(),
                cache: workspace.cache.clone(),
                project: harness.dir.clone(),
                isolated: rebuilds,
                withheld: request.closed.clone(),
                base: request.base.clone(),
                users_files: base::users_files(runner, request, &start)?,
            },
            harness: harness.clone(),
            start,
            env,
            policy,
            secrets,
        })
    }
}

/// The request's source tree, and the files that its agent starts with. `past` stands in for today's files.
pub fn starting_files(runner: &Runner, request: &RunRequest, past: Option<&Tree>) -> Result<(Tree, Tree)> {
    let (harness, task, blobs) = (&*request.harness, &request.task, runner.record());
    let today = request.today.clone().map_or_else(|| runner.today(harness, &request.closed), Ok)?;
    let today = past.map_or_else(|| today.clone(), |past| with_new_scripts(request, past, &today));
    let source = match (&request.source, &task.base) {
        (Some(source), _) => source.clone(),
        (None, Some(base)) => {
            let from =
                harness.from_dir().ok_or_else(|| Error::input("a task has a `base`, but workspace.from is `none`"))?;
            pipe_host::git::snapshot_at(&from, base, &request.closed, blobs)?
        }
        (None, None) => today.clone(),
    };
    let [edited, today] = [&source, &today].map(|tree| with_edits(request, tree, blobs));
    let (edited, today) = (edited?, today?);
    let mut files =
        Preparation { kind: request.kind, source: &edited, today: &today, blobs, harness, edits: Default::default() };
    if request.kind == Kind::Trial && !harness.blocks.iter().any(|slot| slot.block.instructs()) {
        harness.registry().refresh_instructions.iter().try_for_each(|refresh| refresh(&mut files))?;
    }
    copy_scripts(request, rebuilds(runner, request)?, &mut files)?;
    for slot in harness.on() {
        slot.block.prepare(&mut files)?;
    }
    for slot in harness.blocks.iter().filter(|slot| !slot.on) {
        slot.block.withdraw(&mut files)?;
    }
    for (path, text) in &task.files {
        files.write(path, text)?;
    }
    let edits = files.edits.into_iter().filter(|(path, entry)| edited.get(path.as_str()) != *entry).collect::<Vec<_>>();
    let start = if edits.is_empty() { edited } else { edited.edit(edits) };
    Ok((source, start))
}

/// `tree` with the harness's edits to files. A rebuild gets them only for the files that have survived.
fn with_edits(request: &RunRequest, tree: &Tree, blobs: &dyn Blobs) -> Result<Tree> {
    let (harness, mut edits) = (&request.harness, Vec::new());
    for (path, text) in harness.edits() {
        let Some(path) = harness.in_workspace(&harness.dir.join(path)) else { continue };
        let old = tree.get(path.as_str());
        if old.is_some() || request.kind != Kind::Rebuild {
            let mode = old.map(|old| old.mode).filter(|mode| *mode != Mode::Link).unwrap_or(Mode::File);
            let hash = text.as_ref().map(|text| blobs.put(text.as_bytes())).transpose()?;
            edits.push((path, hash.map(|hash| Entry { mode, hash })));
        }
    }
    Ok(if edits.is_empty() { tree.clone() } else { tree.edit(edits) })
}

/// A changed setting can name a script that the past did not have.
fn with_new_scripts(request: &RunRequest, past: &Tree, today: &Tree) -> Tree {
    past.edit(scripts_of(request).into_iter().filter_map(|script| match script {
        Script::InWorkspace(path) if !past.contains(path.as_str()) => {
            today.get(path.as_str()).map(|entry| (path, Some(entry)))
        }
        _ => None,
    }))
}

/// Whether the request is for a rebuild, or for a sub-pipe of one.
fn rebuilds(runner: &Runner, request: &RunRequest) -> Result<bool> {
    let kind = match &request.parent {
        Some(parent) if request.kind == Kind::Child => {
            runner.record().runs().root_of(runner.record().runs().get(&parent.id)?)?.kind
        }
        _ => request.kind,
    };
    Ok(kind == Kind::Rebuild)
}

/// Today's scripts are what is being measured, so they go over an older tree. One that lies beside a harness whose
/// workspace comes from elsewhere is brought along.
fn copy_scripts(request: &RunRequest, rebuilds: bool, files: &mut Preparation<'_>) -> Result<()> {
    let harness = &request.harness;
    // A rebuild must not see the checks, and a sub-pipe takes its parent's files as they are.
    let wanted = if rebuilds { harness.working_scripts() } else { scripts_of(request) };
    for script in wanted {
        let Script::InWorkspace(path) = script else { continue };
        if request.task.hidden.contains_key(&path)
            || request.kind == Kind::Child && files.source.contains(path.as_str())
        {
            continue;
        }
        let beside: PathBuf = harness.dir.join(path.as_str());
        if files.today.get(path.as_str()).is_some() {
            files.copy_from_today(&path);
        } else if harness.from_dir().as_ref() != Some(&harness.dir)
            && beside.symlink_metadata().is_ok_and(|file| file.is_file())
        {
            let hash = files.blobs.put(&std::fs::read(&beside).at("read", &beside)?)?;
            files.edits.insert(path, Some(Entry { mode: Mode::Executable, hash }));
        }
    }
    Ok(())
}

/// The shell lines that judge an artifact: G2's, and those of the blocks.
fn judging_commands(request: &RunRequest) -> Vec<&str> {
    let slots = request.yardstick.iter().chain([&request.harness]).flat_map(|harness| harness.on());
    slots
        .flat_map(|slot| {
            slot.block.criteria(Gate::G2).iter().filter_map(Criterion::command).chain(slot.block.commands())
        })
        .collect()
}

fn scripts_of(request: &RunRequest) -> Vec<Script> {
    let mut found = request.harness.scripts();
    found.extend(request.yardstick.iter().flat_map(|yardstick| yardstick.scripts_but_for_agents()));
    // What the answer is written to, or the user allows by name, is the thing under test, though a gate runs it.
    let output = request.harness.spec.stages.answer.output.as_deref().and_then(|path| RelPath::new(path).ok());
    let allowed =
        request.harness.spec.workspace.allow.iter().chain(&request.task.allow).flat_map(|path| RelPath::new(path));
    let (under_test, working) = (Vec::from_iter(allowed.map(Script::InWorkspace)), request.harness.working_scripts());
    found.retain(|script| output.as_ref().is_none_or(|output| *script != Script::InWorkspace(output.clone())));
    found.retain(|script| !under_test.contains(script) || working.contains(script));
    found
}
