//! The proposer's call, as a run of a small harness. So it is contained, capped, resumed and sent to workers like a trial.

use std::collections::BTreeMap;

use pipe_engine::harness::{AgentSpec, Harness};
use pipe_engine::record::{Record, StoredRun};
use pipe_engine::run::workers;
use pipe_engine::tasks::Task;
use pipe_host::files::{Blobs, Mode, RelPath};
use pipe_host::{Error, Result};
use serde_json::{Map, Value, json};

pub(crate) use super::edits::{Proposal, describe};
use super::{Form, Texts};
use crate::variants;

/// What it keeps of the user's harness.
const KEPT_KEYS: [&str; 5] = ["vars", "env", "secrets", "limits", workers::KEY];
const KEPT_WORKSPACE_KEYS: [&str; 2] = ["sandbox", "network"];

/// Its workspace holds the texts alone: today's project has the fixes and the tests of mined tasks.
pub(crate) fn harness(user: &Harness, agent: Option<&AgentSpec>) -> Result<Harness> {
    let written = user.document();
    let kept = |from: &Value, keys: &[&str]| {
        Map::from_iter(keys.iter().filter_map(|key| Some(((*key).to_owned(), from.get(key)?.clone()))))
    };
    let mut workspace = kept(&written["workspace"], &KEPT_WORKSPACE_KEYS);
    let is_outside = |path: &&String| !user.covers(&user.place(path));
    for (key, paths) in [("readable", &user.spec.workspace.readable), ("writable", &user.spec.workspace.writable)] {
        workspace.insert(key.into(), json!(Vec::from_iter(paths.iter().filter(is_outside))));
    }
    workspace.extend([("from".into(), json!("none")), ("allow".into(), json!(["**"]))]);
    let mut keys = Value::Object(kept(written, &KEPT_KEYS));
    keys["agent"] = agent.map_or_else(|| written["agent"].clone(), |agent| json!(agent));
    keys["workspace"] = workspace.into();
    keys["stages"] = json!({"answer": {"prompt": "{{ signal }}", "attempts": 1, "allow_empty": true}});
    Harness::from_text(&user.file, &keys.to_string(), user.registry())
}

/// Where a text lies in the proposer's workspace.
fn place(path: &str) -> Result<RelPath> {
    RelPath::new(path).map_err(Error::input)
}

pub(crate) fn task(texts: &Texts, leader: &[usize], brief: String) -> Result<Task> {
    let files = texts.render_all(leader).into_iter().map(|(path, text)| Ok((place(&path)?, text)));
    Ok(Task { files: files.collect::<Result<BTreeMap<_, _>>>()?, ..Task::from_signal(brief) })
}

/// Takes in what `run` did to the texts. Any other change is dropped.
pub(crate) fn take_files(
    proposal: &mut Proposal<'_>,
    texts: &mut Texts,
    run: &StoredRun,
    record: &Record,
) -> Result<()> {
    let places = texts.texts.iter().map(|text| place(&text.path)).collect::<Result<Vec<_>>>()?;
    let folder_of_skill =
        |path: &str| Some(path.strip_suffix(variants::SKILL)?.trim_end_matches('/').rsplit_once('/')?.0.to_owned());
    let skills = texts.texts.iter().filter(|text| text.form == Form::Skill);
    let skill_folders = Vec::from_iter(skills.filter_map(|text| folder_of_skill(&text.path)));
    for (path, change) in
        run.artifact.0.iter().filter(|(_, change)| change.after.is_none_or(|it| it.mode != Mode::Link))
    {
        let written = change.after.map(|entry| record.get(entry.hash)).transpose()?.unwrap_or_default();
        let written = String::from_utf8_lossy(&written);
        match places.iter().position(|place| place == path) {
            Some(text) if change.before.is_some() => proposal.take_text(texts, text, &written),
            _ if folder_of_skill(path.as_str()).is_some_and(|folder| skill_folders.contains(&folder)) => {
                proposal.take_skill(texts, path.as_str(), &written);
            }
            _ => {}
        }
    }
    Ok(())
}
