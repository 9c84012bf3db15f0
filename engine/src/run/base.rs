//! Which commit a run starts from, and whether its workspaces may have the history up to there.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use pipe_host::files::Tree;
use pipe_host::git::Base;
use pipe_host::{Result, lock};

use super::{RunRequest, Runner};
use crate::harness::Harness;
use crate::record::Kind;

/// By folder, and by the commit that was asked for.
pub type Bases = Mutex<HashMap<(PathBuf, Option<String>), Option<Base>>>;

/// Of `commit`, or else of the files in `workspace.from`.
pub(crate) fn find_base(runner: &Runner, harness: &Harness, commit: Option<&str>) -> Result<Option<Base>> {
    let Some(from) = harness.from_dir() else { return Ok(None) };
    let (mut bases, key) = (lock(&runner.0.bases), (from, commit.map(String::from)));
    if let Some(base) = bases.get(&key) {
        return Ok(base.clone());
    }
    let base = Base::find(&key.0, commit)?;
    bases.insert(key, base.clone());
    Ok(base)
}

/// For a request whose `source` became `start`. The history would give away whatever is withheld from those files.
pub(super) fn base_of(runner: &Runner, request: &RunRequest, source: &Tree, start: &Tree) -> Result<Option<Base>> {
    let (harness, task) = (&*request.harness, &request.task);
    let base = match (&request.source, &request.base) {
        (None, _) => find_base(runner, harness, task.base.as_deref())?,
        (Some(_), Some(base)) => Some(base.clone()),
        // Nothing says that these files are older than the history.
        (Some(_), None) => {
            find_base(runner, harness, task.base.as_deref()).unwrap_or_default().map(Base::without_history)
        }
    };
    let (Some(base), Some(from)) = (base, harness.from_dir()) else { return Ok(None) };
    let today = runner.today(harness, &request.closed)?;
    let hides_a_file = source.diff(start).0.iter().any(|(path, change)| {
        let is_todays = change.after.is_some() && change.after == today.get(path.as_str());
        change.before.is_some() && (!is_todays || task.files.contains_key(path))
    });
    // The two sides of a comparison must differ in nothing else, and one of them may withhold a file.
    let is_compared = matches!(request.kind, Kind::Trial | Kind::Rebuild);
    let withholds = hides_a_file || is_compared || pipe_host::git::leaves_out(&from, &request.closed)?;
    Ok(Some(if withholds { base.without_history() } else { base }))
}

/// The user's own files, where the request's `start` holds an agent's work.
pub(super) fn users_files(runner: &Runner, request: &RunRequest, start: &Tree) -> Result<Option<Tree>> {
    if request.kind != Kind::Child {
        return Ok(None);
    }
    Ok(Some(runner.today(&request.harness, &request.closed)?).filter(|today| today != start))
}
