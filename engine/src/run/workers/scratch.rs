//! Where a worker does a job's assignments: a scratch record, and a mirror of the coordinator's folders.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pipe_host::cancel::Cancel;
use pipe_host::files::Tree;
use pipe_host::workspace::{self, WorkerDir};
use pipe_host::{Context, Result, lock};

use super::assignment::{SharedInputs, from_root};
use super::exchange::Exchange;
use super::{Mirror, Store};
use crate::block::rebuild::TAGS;
use crate::harness::{Harness, Registry};
use crate::progress::{Activity, Progress};
use crate::record::Record;
use crate::run::Runner;

const MIRROR: &str = "mirror";
const RECORDS: &str = "records";

/// A worker, with a scratch project for each job that it is working on.
pub struct Worker {
    pub(super) name: String,
    pub(super) store: Arc<dyn Store>,
    /// What no command may read on this machine.
    pub(super) closed: Vec<PathBuf>,
    /// The first run of each assignment in hand.
    pub(super) busy: Mutex<HashSet<String>>,
    checkout: Option<PathBuf>,
    registry: Arc<Registry>,
    projects: Mutex<Vec<Arc<ScratchProject>>>,
}

pub(super) struct ScratchProject {
    pub runner: Runner,
    pub exchange: Exchange,
    /// The record of the job before, which has most of the files that this one needs.
    pub spare: Option<Record>,
    pub warnings: Arc<Warnings>,
    setting: SharedInputs,
    /// What the mirror holds.
    mirrored_files: Tree,
    dir: WorkerDir,
}

#[derive(Default)]
pub(super) struct Warnings(pub Mutex<BTreeSet<String>>);

impl Progress for Warnings {
    fn show(&self, _: &str, _: &str, activity: Activity<'_>) {
        if let Activity::Warning(warning) = activity {
            lock(&self.0).insert(warning.to_owned());
        }
    }
}

impl Worker {
    /// `project` is the one that the worker was started in, if any.
    pub fn new(
        name: &str,
        registry: Arc<Registry>,
        store: Arc<dyn Store>,
        mut closed: Vec<PathBuf>,
        project: Option<&Harness>,
    ) -> Self {
        closed.extend(project.into_iter().flat_map(super::assignment::private_places));
        let checkout = project.and_then(Harness::from_dir);
        Self {
            name: name.to_owned(),
            store,
            closed,
            busy: Mutex::default(),
            checkout,
            registry,
            projects: Mutex::default(),
        }
    }

    /// An idle project is used again, since workspaces are kept by the path of its mirror.
    pub(super) fn project_for(&self, setting: &SharedInputs) -> Result<Arc<ScratchProject>> {
        let mut projects = lock(&self.projects);
        if let Some(project) = projects.iter().find(|project| project.setting == *setting) {
            return Ok(project.clone());
        }
        let idle = projects.iter().position(|project| Arc::strong_count(project) == 1);
        let (dir, mirrored_files) = match idle.and_then(|idle| Arc::into_inner(projects.remove(idle))) {
            Some(ScratchProject { dir, mirrored_files, .. }) => (dir, Some(mirrored_files)),
            None => (WorkerDir::lease(&workspace::cache_dir()?)?, None),
        };
        let project = Arc::new(self.set_up(dir, mirrored_files, setting)?);
        projects.push(project.clone());
        Ok(project)
    }

    fn set_up(&self, dir: WorkerDir, mirrored_files: Option<Tree>, setting: &SharedInputs) -> Result<ScratchProject> {
        let (root, exchange) = (dir.path().join(MIRROR), Exchange::new(self.store.clone()));
        let (record, spare) = records(&dir.path().join(RECORDS))?;
        let (mut trees, mut files) = (HashMap::new(), Vec::new());
        // The scripts under `/` come first in the map, and go over all else.
        for (folder, hash) in setting.folders.iter().rev() {
            exchange.fetch_tree(*hash, &record, spare.as_ref())?;
            let tree = Tree::load(*hash, &record)?;
            for (path, entry) in tree.iter() {
                files.push((from_root(&folder.join(path.as_str()))?, Some(*entry)));
            }
            trees.insert(within(&root, folder)?, tree);
        }
        let files = Tree::default().edit(files);
        dir.checkout(MIRROR, mirrored_files.as_ref(), &files, &record)?;
        setting.tags.iter().try_for_each(|(key, tag)| record.entries(TAGS).add(key, tag))?;
        let (file, warnings) = (within(&root, &setting.file)?, Arc::<Warnings>::default());
        let runner = Runner::new(&file, self.registry.clone(), Arc::new(record), warnings.clone(), Cancel::default())?;
        runner.0.role.mirror.get_or_init(|| Mirror { root, trees, checkout: self.checkout.clone() });
        Ok(ScratchProject { runner, exchange, spare, warnings, setting: setting.clone(), mirrored_files: files, dir })
    }
}

impl ScratchProject {
    /// Makes sure that the mirror has these folders of the coordinator's, and those whose tree is empty.
    pub fn make_folders(&self, folders: &BTreeSet<PathBuf>) -> Result<()> {
        for folder in folders.iter().chain(self.setting.folders.keys()) {
            let folder = within(&self.dir.path().join(MIRROR), folder)?;
            // A link of the project's may lead nowhere here.
            if !folder.ancestors().any(|part| part.is_symlink()) {
                fs::create_dir_all(&folder).at("create", &folder)?;
            }
        }
        Ok(())
    }
}

fn within(root: &Path, path: &Path) -> Result<PathBuf> {
    Ok(if path == Path::new("/") { root.to_owned() } else { root.join(from_root(path)?.as_str()) })
}

/// A new record, and the latest of those before it. The others go.
fn records(folder: &Path) -> Result<(Record, Option<Record>)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers: Vec<u64> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    let (latest, place) = (numbers.pop(), |number: u64| folder.join(number.to_string()));
    numbers.into_iter().map(place).try_for_each(|old| fs::remove_dir_all(&old).at("remove", &old))?;
    let spare = latest.and_then(|latest| Record::open(&place(latest)).ok());
    Ok((Record::open(&place(latest.map_or(1, |latest| latest + 1)))?, spare))
}
