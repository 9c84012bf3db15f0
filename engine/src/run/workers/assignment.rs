//! All that a worker needs for some runs. Its paths are the coordinator's, which a worker mirrors.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use pipe_host::files::{Blobs, Entry, Hash, Mode, RelPath, Tree};
use pipe_host::secrets::Secrets;
use pipe_host::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::bundle::RunBundle;
use super::exchange::Exchange;
use crate::block::rebuild::{StoredTag, TAGS};
use crate::config::ConfigError;
use crate::criteria::scripts::Script;
use crate::harness::Harness;
use crate::record::{FOLDER, Kind};
use crate::run::containment::git_folder;
use crate::run::{RunRequest, Runner};

const LATEST_TAGS: u32 = 1000;

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    /// They run in this order.
    #[serde(rename = "parcel")]
    pub bundle: RunBundle,
    pub setting: SharedInputs,
    /// Folders that must exist for the harnesses to be built, though none of their files travel.
    pub bare_folders: BTreeSet<PathBuf>,
    /// What no command may read on a worker that has the coordinator's own files too.
    pub closed: BTreeSet<PathBuf>,
    /// The pages of adaptive state.
    pub memory: Vec<Hash>,
}

/// Assignments with the same setting share a record, a mirror and their baselines on a worker.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SharedInputs {
    pub job: String,
    /// The harness file.
    pub file: PathBuf,
    /// Each with its tree.
    pub folders: BTreeMap<PathBuf, Hash>,
    /// What phoenix tests have found, oldest first.
    pub tags: Vec<(String, StoredTag)>,
}

impl Assignment {
    /// Sends all that it names, and then itself. The `requests` are of one job, and `ids` those of their runs.
    pub fn send(
        runner: &Runner,
        exchange: &Exchange,
        job: &str,
        requests: &[RunRequest],
        ids: &[String],
    ) -> Result<Hash> {
        let (record, first) = (runner.record(), &requests[0]);
        let harnesses = requests.iter().flat_map(|request| request.yardstick.iter().chain([&request.harness]));
        let harnesses: Vec<&Harness> = harnesses.map(|harness| &**harness).collect();
        let family: Vec<&Harness> = harnesses.iter().flat_map(|harness| harness.family()).collect();
        let tags =
            record.entries(TAGS).recent(LATEST_TAGS)?.into_iter().rev().map(|tag| (tag.key, tag.value)).collect();
        let folders = send_folders(runner, exchange, &harnesses, &first.closed)?;
        let until = requests.iter().map(|request| request.memory.until()).max().unwrap_or(0);
        exchange.put(&Self {
            bundle: RunBundle::send(ids, record, exchange, &secret_values(&family))?,
            setting: SharedInputs { job: job.to_owned(), file: first.harness.file.clone(), folders, tags },
            bare_folders: family.iter().flat_map(|harness| harness.folders_read()).collect(),
            closed: originals(runner, first),
            memory: exchange.send_memory(until, record)?,
        })
    }
}

/// What may hold the answers in this copy of the project, and so is closed to the commands of a worker.
pub(super) fn private_places(harness: &Harness) -> Vec<PathBuf> {
    let from = harness.from_dir().into_iter().flat_map(|from| [git_folder(&from), Some(from)]).flatten();
    from.chain(harness.answer_files()).chain([harness.dir.join(FOLDER)]).collect()
}

/// What the sandbox would close if the run were made here.
fn originals(runner: &Runner, request: &RunRequest) -> BTreeSet<PathBuf> {
    let (harness, mut closed) = (&request.harness, BTreeSet::from_iter(request.closed.iter().cloned()));
    closed.extend(private_places(harness).into_iter().chain([runner.cache_dir().to_owned()]));
    if request.kind == Kind::Rebuild {
        closed.extend(git_folder(&harness.dir).into_iter().chain(harness.own_files()));
        closed.extend((!holds_home(&harness.dir)).then(|| harness.dir.clone()));
    }
    closed
}

/// Sends today's files of each folder that the harnesses and their sub-pipes work from or lie in.
pub fn send_folders(
    runner: &Runner,
    exchange: &Exchange,
    harnesses: &[&Harness],
    closed: &[PathBuf],
) -> Result<BTreeMap<PathBuf, Hash>> {
    let family: Vec<&Harness> = harnesses.iter().flat_map(|harness| harness.family()).collect();
    let mut folders = BTreeMap::new();
    for harness in &family {
        validate(runner, harness)?;
        folders.extend(harness.from_as_written().zip(Some(runner.today(harness, closed)?)));
    }
    for Harness { dir, .. } in family.iter().filter(|harness| !holds_home(&harness.dir)) {
        if !folders.keys().any(|folder| dir.starts_with(folder)) {
            folders.insert(dir.clone(), runner.files_in(dir, closed)?);
        }
    }
    let scripts = scripts_left_out(runner, &family, &folders, closed)?;
    folders.extend((!scripts.is_empty()).then(|| (PathBuf::from("/"), scripts)));
    family.iter().for_each(|harness| warn_of_unsent(runner, harness, &folders));
    let secret_values = secret_values(&family);
    let send = |(folder, tree): (PathBuf, Tree)| {
        let hash = tree.store(runner.record())?;
        exchange.send_tree(hash, runner.record(), &secret_values).map(|()| (folder, hash))
    };
    folders.into_iter().map(send).collect()
}

/// Refuses what could not be the same on a worker, and warns of what may not be.
fn validate(runner: &Runner, harness: &Harness) -> Result<()> {
    let (spec, refuse) = (&harness.spec, |path: &str, why: &str| Err(harness.locate(&ConfigError::at(path, why))));
    if !harness.can_move() {
        let why = "workers lay the project out elsewhere, so this and each pipe's `harness` must be a relative path";
        return refuse("workspace.from", why);
    }
    let is_secret = |(name, value): &(&String, &String)| {
        let mut secrets = Secrets::default();
        secrets.add_variable(name, value, &spec.secrets);
        !secrets.is_empty()
    };
    if let Some((name, _)) = spec.env.iter().find(is_secret) {
        let why = "a secret cannot go to the workers: name it under `secrets`, and set it where each worker starts";
        return refuse(&format!("env.{name}"), why);
    }
    let Some(from) = harness.from_dir().filter(|_| spec.workspace.setup.is_none()) else { return Ok(()) };
    if spec.workspace.keep.as_ref().is_some_and(|keep| !keep.is_empty()) {
        return refuse("workspace.keep", "these files do not go to the workers: have `workspace.setup` make them");
    }
    if let Some(name) = ["node_modules", ".venv", "venv"].into_iter().find(|name| from.join(name).is_dir()) {
        runner
            .warn(&format!("{name} does not go to the workers: if the gates need it, have `workspace.setup` make it"));
    }
    Ok(())
}

/// A gate that lacks what it reads would fail every run, as if the agent had.
fn warn_of_unsent(runner: &Runner, harness: &Harness, folders: &BTreeMap<PathBuf, Tree>) {
    for written in &harness.spec.workspace.readable {
        let place = plain(&harness.dir.join(written.trim_end_matches("/**")));
        let mut within = folders.iter().filter_map(|(folder, tree)| Some((place.strip_prefix(folder).ok()?, tree)));
        let is_sent =
            |(inner, tree): (&Path, &Tree)| tree.iter().any(|(path, _)| Path::new(path.as_str()).starts_with(inner));
        if Path::new(written).is_relative() && place.exists() && !within.any(is_sent) {
            runner.warn(&format!("{written} of workspace.readable does not go to the workers, as git ignores it"));
        }
    }
}

/// The scripts beside the harnesses that no folder brings along, by their path from `/`.
fn scripts_left_out(
    runner: &Runner,
    family: &[&Harness],
    folders: &BTreeMap<PathBuf, Tree>,
    closed: &[PathBuf],
) -> Result<Tree> {
    let travels = |path: &Path| {
        let mut within = folders.iter().filter_map(|(folder, tree)| Some((path.strip_prefix(folder).ok()?, tree)));
        within.any(|(path, tree)| tree.get(&path.to_string_lossy()).is_some_and(|entry| entry.mode != Mode::Link))
    };
    let mut files = Vec::new();
    for harness in family {
        for script in harness.scripts() {
            let path = plain(&match script {
                Script::BesideHarness(path) => harness.dir.join(path),
                Script::InWorkspace(_) if harness.from_dir().as_ref() == Some(&harness.dir) => continue,
                Script::InWorkspace(path) => harness.dir.join(path.as_str()),
            });
            if path.is_file() && !travels(&path) && !closed.contains(&path) {
                let hash = runner.record().put(&std::fs::read(&path).at("read", &path)?)?;
                files.push((from_root(&path)?, Some(Entry { mode: Mode::Executable, hash })));
            }
        }
    }
    Ok(Tree::default().edit(files))
}

fn secret_values(family: &[&Harness]) -> Vec<(String, String)> {
    let named: Vec<String> = family.iter().flat_map(|harness| harness.secret_names()).collect();
    Secrets::from_environment(&named).values().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn holds_home(folder: &Path) -> bool {
    std::env::home_dir().is_some_and(|home| home.starts_with(folder))
}

fn plain(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
        plain
    })
}

/// Where an absolute path lies in a mirror.
pub fn from_root(path: &Path) -> Result<RelPath> {
    RelPath::new(path.to_string_lossy().trim_start_matches('/')).map_err(Error::input)
}
