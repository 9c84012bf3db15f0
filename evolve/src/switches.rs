//! Which blocks a study or an ablation may switch.

use pipe_engine::gate::Gate;
use pipe_engine::harness::settings::unknown;
use pipe_engine::harness::{ConfigError, Harness, Overrides, Slot};
use pipe_host::{Result, text};

use crate::settings::{self, Settings};

/// The blocks that a name stands for: one, or the members of a family. It need not be in the harness.
pub(crate) fn named(harness: &Harness, name: &str) -> Result<Vec<String>, String> {
    let kinds = &harness.registry().blocks;
    let is_named = |known: &str| known.eq_ignore_ascii_case(name);
    if let Some(slot) = harness.blocks.iter().find(|slot| is_named(&slot.name)) {
        return Ok(vec![slot.name.clone()]);
    }
    let Some(kind) = kinds.iter().find(|kind| is_named(kind.name)) else {
        let members = harness.blocks.iter().map(|slot| slot.name.as_str());
        let known = std::collections::BTreeSet::from_iter(kinds.iter().map(|kind| kind.name).chain(members));
        return Err(unknown("block", name, known));
    };
    let family = format!("blocks.{}.", kind.name);
    let members = harness.blocks.iter().filter(|slot| slot.path.starts_with(&family));
    Ok(if kind.family { members.map(|slot| slot.name.clone()).collect() } else { vec![kind.name.to_owned()] })
}

/// The blocks of `evolve.blocks`, or else all that the harness configures and that are not locked.
pub(crate) fn chosen(harness: &Harness, settings: &Settings) -> Result<Vec<String>> {
    let unlocked = listed(harness, "unlock", &settings.unlock)?;
    let is_locked = |slot: &Slot| slot.on && decides(slot) && !unlocked.contains(&slot.name);
    let Some(names) = &settings.blocks else {
        // No trial asks a person, so no trial could speak for switching such a block on.
        let is_idle = |slot: &Slot| !slot.on && slot.asks_a_person() && !unlocked.contains(&slot.name);
        let open = harness.blocks.iter().filter(|slot| !is_locked(slot) && !is_idle(slot));
        return Ok(open.map(|slot| slot.name.clone()).collect());
    };
    let mut names = listed(harness, "blocks", names)?;
    let locked: Vec<&Slot> =
        harness.blocks.iter().filter(|slot| is_locked(slot) && names.contains(&slot.name)).collect();
    if let Some(slot) = locked.first() {
        let advice = format!("`{}` guards you, and stays on unless evolve.unlock names it too", slot.name);
        return Err(settings::locate(harness, ConfigError::at("blocks", advice)));
    }
    names.sort_by_key(|name| harness.blocks.iter().position(|slot| slot.name == *name).unwrap_or(usize::MAX));
    Ok(names)
}

/// The harness with these blocks on as well.
pub(crate) fn widened(harness: &Harness, blocks: &[String]) -> Result<Harness> {
    harness.with(&Overrides { with: blocks.to_vec(), ..Overrides::default() })
}

/// "context, seed"
pub(crate) fn list(names: &[String]) -> String {
    text::headline(&names.join(", "), 400)
}

fn listed(harness: &Harness, key: &str, names: &[String]) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (place, name) in names.iter().enumerate() {
        let refuse = |cause| settings::locate(harness, ConfigError::at(&format!("{key}.{place}"), cause));
        for name in named(harness, name).map_err(refuse)? {
            if !found.contains(&name) {
                found.push(name);
            }
        }
    }
    Ok(found)
}

/// Whether it has a say in what passes, or in what is admitted.
fn decides(slot: &Slot) -> bool {
    slot.block.guards() || !slot.block.criteria(Gate::Admit).is_empty()
}
