//! Finding a study's dimensions in a harness, and refusing those that cannot be searched.

use pipe_engine::harness::settings::boolean;
use pipe_engine::harness::{ConfigError, Harness, Slot};
use pipe_engine::run::Runner;
use pipe_engine::tasks::Task;
use pipe_host::{Error, Result};
use serde_json::Value;

use super::space::{Dimension, Dimensions, is_same, is_set};
use crate::display;
use crate::settings::{self, INVARIANT, Range, Settings};
use crate::switches;
use crate::trials::setup::check_measurable;

/// A harness as a study sees it.
pub(super) struct SpaceBuilder<'a> {
    harness: &'a Harness,
    settings: &'a Settings,
    /// With every block on that may be switched.
    pub widest: Harness,
    blocks: Vec<String>,
}

impl<'a> SpaceBuilder<'a> {
    pub fn new(harness: &'a Harness, settings: &'a Settings) -> Result<Self> {
        let blocks = switches::chosen(harness, settings)?;
        Ok(Self { harness, settings, widest: switches::widened(harness, &blocks)?, blocks })
    }

    pub fn dimensions(&self) -> Result<Dimensions> {
        let slots = self.widest.blocks.iter().filter(|slot| self.blocks.contains(&slot.name));
        let mut all: Vec<Dimension> = slots.map(|slot| self.switch(slot)).collect();
        let ranges = match self.settings.settings {
            Some(_) => self.written()?,
            None => self.offered(),
        };
        let first = all.len();
        all.extend(ranges.iter().map(|(path, range)| self.setting(path, &range.values)));
        for (index, (path, range)) in (first..).zip(&ranges) {
            let switch = self.slot_of(path).map(|slot| format!("{}.enabled", slot.path));
            let Some(condition) = range.when.as_ref().or(switch.as_ref()) else { continue };
            let names =
                |it: &Dimension| [&it.name, &it.path].contains(&condition) || it.path == format!("{condition}.enabled");
            all[index].parent = all.iter().position(names);
            let is_dead = |path: &String| all.iter().all(|it| it.path != *path) && self.holds(path) == Some(false);
            if all[index].parent.is_none() && self.holds(condition).is_none() {
                let cause = format!("`when` names `{condition}`, which is neither searched nor in the harness");
                return Err(self.refuse(path, cause));
            }
            if all[index].parent.is_none() && self.holds(condition) == Some(false) || switch.iter().any(is_dead) {
                all[index].hold();
            }
        }
        Ok(Dimensions(all))
    }

    /// Builds the harness with each value in turn, so that a slip costs nothing.
    pub fn validate(&self, runner: &Runner, dimensions: &Dimensions, task: &Task) -> Result<()> {
        for dimension in &dimensions.0 {
            for value in dimension.values.iter().filter(|value| **value != dimension.values[dimension.current]) {
                let by = format!("cannot try {}", display::value(value));
                let checked = self.widest.with_value(&dimension.path, value, &by).and_then(|variant| {
                    check_measurable(&variant, self.settings.objective).and(runner.validate(&variant, [task]))
                });
                match checked {
                    Err(error) if !dimension.is_block => return Err(self.refuse(&dimension.name, error.to_string())),
                    other => other?,
                }
            }
        }
        Ok(())
    }

    fn refuse(&self, path: &str, cause: String) -> Error {
        settings::locate(self.harness, ConfigError::at("", cause).under(path).under("settings"))
    }

    fn slot_of(&self, path: &str) -> Option<&Slot> {
        self.widest.blocks.iter().find(|slot| path.strip_prefix(&slot.path).is_some_and(|rest| rest.starts_with('.')))
    }

    /// Whether a path or a block is neither false nor 0 in the incumbent. `None` where there is no such thing.
    fn holds(&self, path: &str) -> Option<bool> {
        let slot = self.harness.blocks.iter().find(|slot| slot.path == path || slot.name == path);
        slot.map(|slot| slot.on).or_else(|| self.harness.get(path).as_ref().map(is_set))
    }

    fn switch(&self, slot: &Slot) -> Dimension {
        Dimension {
            name: slot.name.clone(),
            path: format!("{}.enabled", slot.path),
            is_block: true,
            values: vec![false.into(), true.into()],
            current: usize::from(self.harness.on().any(|own| own.name == slot.name)),
            parent: None,
            prior: vec![0.0; 2],
        }
    }

    /// The value in effect is always among those tried.
    fn setting(&self, path: &str, listed: &[Value]) -> Dimension {
        let offered = || self.offers().find(|(offered, _)| offered == path)?.1.into_iter().next();
        let now = self.widest.get(path).or_else(offered).unwrap_or_default();
        let now = if path == "stages.question" && now.is_null() { false.into() } else { now };
        let mut values: Vec<Value> = Vec::new();
        for value in listed.iter().chain([&now]) {
            let value = boolean(value).filter(|_| now.is_boolean()).map_or_else(|| value.clone(), Value::Bool);
            if !values.iter().any(|known| is_same(known, &value)) {
                values.push(value);
            }
        }
        if values.iter().all(Value::is_number) || values.iter().all(Value::is_boolean) {
            let rank = |value: &Value| value.as_f64().unwrap_or(f64::from(is_set(value)));
            values.sort_by(|left, right| rank(left).total_cmp(&rank(right)));
        }
        let current = values.iter().position(|value| is_same(value, &now)).unwrap_or_default();
        let (name, prior) = (path.to_owned(), vec![0.0; values.len()]);
        Dimension { path: name.clone(), name, is_block: false, values, current, parent: None, prior }
    }

    /// What the blocks offer that some candidate has on.
    fn offers(&self) -> impl Iterator<Item = (String, Vec<Value>)> {
        self.widest.on().flat_map(|slot| {
            slot.block.offers().into_iter().map(|offer| (format!("{}.{}", slot.path, offer.key), offer.values))
        })
    }

    fn offered(&self) -> Vec<(String, Range)> {
        self.offers().map(|(path, values)| (path, Range { values, when: None })).collect()
    }

    fn written(&self) -> Result<Vec<(String, Range)>> {
        let ranges = self.settings.ranges().map_err(|error| settings::locate(self.harness, error))?;
        let each = |(path, range): (&str, Range)| match self.objection(path) {
            Some(cause) => Err(self.refuse(path, cause)),
            None => Ok((path.to_owned(), range)),
        };
        ranges.into_iter().map(each).collect()
    }

    fn objection(&self, path: &str) -> Option<String> {
        if path.split('.').next() == Some("agent") && settings::judges_with_its_own_agent(&self.widest) {
            return Some(settings::SHARED_JUDGE.into());
        }
        let name = path.strip_prefix("blocks.")?.split('.').next()?;
        let is_switch = |slot: &Slot| path == slot.path || path == format!("{}.enabled", slot.path);
        match self.slot_of(path).or_else(|| self.widest.blocks.iter().find(|slot| is_switch(slot))) {
            Some(slot) if is_switch(slot) => Some(format!("to switch `{}`, name it in evolve.blocks", slot.name)),
            Some(slot) if slot.block.guards() && self.offers().all(|(offered, _)| offered != path) => {
                Some(format!("`{path}` {INVARIANT}"))
            }
            Some(_) => None,
            None => Some(switches::named(self.harness, name).err().unwrap_or_else(|| {
                format!("the harness has no such block: configure `{name}`, or name it in evolve.blocks")
            })),
        }
    }
}
