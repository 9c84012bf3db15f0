//! Telling whether two harnesses would act alike.

use pipe_engine::criteria::scripts::{Script, scripts};
use pipe_engine::harness::{Harness, lock};
use pipe_host::files::{Hash, Tree};
use serde_json::Value;

/// Covers the keys in effect, the files that were read for them, and the scripts of the agents and blocks.
///
/// Comments, the outer loop's own sections, and whether a value comes from the file or from the lock do not count.
pub fn fingerprint(harness: &Harness) -> Hash {
    let mut keys = harness.effective();
    if let Value::Object(keys) = &mut keys {
        keys.retain(|key, _| key != "name" && harness.registry().sections.iter().all(|section| section.key != key));
    }
    let mut frozen = serde_json::to_value(harness.freeze()).unwrap_or_default();
    let mut texts = frozen.pointer_mut("/files/texts").map(Value::take).unwrap_or_default();
    if let Value::Object(texts) = &mut texts {
        texts.retain(|path, _| path != lock::NAME && harness.dir.join(path) != harness.file);
    }
    let agents = harness.agents().flat_map(|agent| agent.commands());
    let lines = agents.chain(harness.on().flat_map(|slot| slot.block.commands()));
    let own = Hash::of_json(&(keys, texts, script_hashes(harness, lines.flat_map(scripts))));
    if harness.edits().is_empty() { own } else { Hash::of_json(&(own, harness.edits())) }
}

/// Covers the scripts of the gates too.
pub(crate) fn of_scripts(harness: &Harness) -> Hash {
    Hash::of_json(&script_hashes(harness, harness.scripts().into_iter()))
}

/// Covers the scripts that a run reads from the disk, as `frozen` does not have them.
pub(crate) fn of_loose_scripts(harness: &Harness, frozen: &Tree) -> Hash {
    let is_loose = |script: &Script| !matches!(script, Script::InWorkspace(path) if frozen.contains(path.as_str()));
    Hash::of_json(&script_hashes(harness, harness.scripts().into_iter().filter(is_loose)))
}

fn script_hashes(harness: &Harness, scripts: impl Iterator<Item = Script>) -> Vec<Option<Hash>> {
    let hash = |script: Script| {
        let places = match &script {
            Script::InWorkspace(path) => {
                harness.from_dir().iter().chain([&harness.dir]).map(|folder| folder.join(path.as_str())).collect()
            }
            Script::BesideHarness(path) => vec![harness.dir.join(path)],
        };
        places.iter().find(|path| path.is_file()).and_then(|path| Hash::of_file(path).ok())
    };
    scripts.map(hash).collect()
}
