//! `--with`, `--without`, `--set` and `--allow`.

use std::collections::BTreeMap;
use std::sync::Arc;

use pipe_host::{Error, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::{self, ENABLED};
use super::origin::Origin;
use super::source::Source;
use super::{Registry, check};
use crate::config::{settings, yaml};

const PATH_KEYS: usize = 32;

/// Changes to a harness that are not in its file. `set` is applied first, in order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// Blocks to switch on.
    pub with: Vec<String>,
    /// Blocks to switch off.
    pub without: Vec<String>,
    /// Dotted paths and their values. `null` brings back the default.
    pub set: Vec<(String, Value)>,
    /// Added to `workspace.allow`.
    pub allow: Vec<String>,
    /// Other texts for files of the project, by their real path from the harness's folder. `None` leaves a file out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Option<String>>,
}

impl Overrides {
    /// Reads `PATH=VALUE`. The value is a YAML number, boolean, `null`, `[list]`, `{map}` or quoted text; else text.
    pub fn parse_set(argument: &str) -> Result<(String, Value)> {
        let Some((path, typed)) = argument.split_once('=').filter(|(path, _)| !path.trim().is_empty()) else {
            let shown = text::headline(argument, 60);
            return Err(Error::input(format!("--set {shown}: expected PATH=VALUE, such as stages.answer.attempts=5")));
        };
        let path = path.trim().replace('[', ".").replace(']', "");
        let value = typed_value(typed.trim(), document::is_text(&document::keys(&path)));
        Ok((path, value.unwrap_or_else(|| typed.into())))
    }

    pub(super) fn apply(&self, source: &mut Source, registry: &Registry) -> Result<()> {
        source.edits.extend(self.files.clone());
        for (path, value) in &self.set {
            let typed = value.as_str().map_or_else(|| value.to_string(), String::from);
            let by = format!("--set {}", text::headline(&format!("{path}={typed}"), 100));
            set(source, path, value, &by, registry)?;
        }
        if let Some(name) = self.with.iter().find(|name| self.without.contains(name)) {
            return Err(Error::input(format!("--with {name} and --without {name} contradict each other")));
        }
        for (flag, names, on) in [("--with", &self.with, true), ("--without", &self.without, false)] {
            for name in names {
                let by = format!("{flag} {}", text::headline(name, 60));
                let paths = switches(&source.document, name, registry).map_err(|cause| blame(&by, &cause))?;
                paths.iter().try_for_each(|path| set(source, path, &on.into(), &by, registry))?;
            }
        }
        for glob in &self.allow {
            let by = format!("--allow {}", text::headline(glob, 100));
            let place = source.document["workspace"]["allow"].as_array().map_or(0, Vec::len);
            if place == 0 && source.document["workspace"]["allow"].is_null() {
                set(source, "workspace.allow", &json!([glob]), &by, registry)?;
            } else {
                set(source, &format!("workspace.allow.{place}"), &json!(glob), &by, registry)?;
            }
        }
        Ok(())
    }
}

fn blame(by: &str, cause: &str) -> Error {
    Error::input(text::printable(&format!("{by}: {cause}")))
}

/// What YAML makes of a value, unless plain text was surely meant.
fn typed_value(typed: &str, is_text: bool) -> Option<Value> {
    let is_shell_test = typed.starts_with("[[ ") || (typed.starts_with("[ ") && !typed.contains(','));
    let is_word = !typed.is_empty() && !typed.contains(|letter: char| letter.is_whitespace() || "#&".contains(letter));
    let value = yaml::parse(typed, &|_| false).ok()?;
    let meant = match value {
        Value::Array(_) => typed.starts_with('[') && !is_shell_test,
        Value::Object(_) => typed.starts_with('{') && (typed.contains(':') || typed == "{}"),
        Value::String(_) => typed.starts_with(['"', '\'']) && typed.ends_with(['"', '\'']),
        Value::Null => typed == "null",
        Value::Bool(_) | Value::Number(_) => is_word && !is_text,
    };
    meant.then_some(value)
}

/// The dotted paths of the `enabled` keys that a block's name stands for. A family's name stands for all its members.
pub fn switches(document: &Value, name: &str, registry: &Registry) -> Result<Vec<String>, String> {
    let mut known = Vec::new();
    for kind in &registry.blocks {
        if !kind.family {
            known.push((kind.name, format!("blocks.{}.{ENABLED}", kind.name)));
            continue;
        }
        for (member, _) in document["blocks"][kind.name].as_object().into_iter().flatten() {
            let path = format!("blocks.{}.{member}.{ENABLED}", kind.name);
            known.extend([(member.as_str(), path.clone()), (kind.name, path)]);
        }
    }
    let is_named = |known: &str| known.eq_ignore_ascii_case(name);
    let paths: Vec<String> = known.iter().filter(|(known, _)| is_named(known)).map(|(_, path)| path.clone()).collect();
    if paths.is_empty() && !registry.blocks.iter().any(|kind| is_named(kind.name)) {
        let names = std::collections::BTreeSet::from_iter(known.iter().map(|(known, _)| *known));
        return Err(settings::unknown("block", name, names));
    }
    Ok(paths)
}

/// How many keys of `path` name a block, if it lies in one.
pub fn block_depth(path: &[String], registry: &Registry) -> Option<usize> {
    let kind = registry.blocks.iter().find(|kind| path.len() > 1 && path[0] == "blocks" && path[1] == kind.name)?;
    Some(2 + usize::from(kind.family)).filter(|depth| *depth <= path.len())
}

/// Writes one value, on behalf of the flag or the lock that `by` names.
pub fn set(source: &mut Source, dotted: &str, value: &Value, by: &str, registry: &Registry) -> Result<()> {
    let (mut path, mut value) = (document::keys(dotted), value.clone());
    if path.len() > PATH_KEYS || path.iter().any(String::is_empty) {
        return Err(blame(by, &format!("a path is up to {PATH_KEYS} keys with a dot between them")));
    }
    match path.as_slice() {
        [key, ..] if key == "extends" => return Err(blame(by, "`extends` can be changed only in the file")),
        [key, name, ..] if key == "vars" => check_var(&source.document, name).map_err(|cause| blame(by, &cause))?,
        _ => {}
    }
    let (switch, named) = (settings::boolean(&value), value.clone());
    if switch.is_some() && block_depth(&path, registry) == Some(path.len()) {
        path.push(ENABLED.into());
    }
    if let (Some(on), Some(Value::Bool(_))) = (switch, document::get(&source.document, &path)) {
        value = on.into();
    }
    if value.is_null() && document::get(&source.document, &path).is_none() {
        source.warnings.push(format!("{by} changes nothing, as the harness has no such key"));
        return Ok(());
    }
    source.written.get_or_insert_with(|| Arc::new(source.document.clone()));
    write(&mut source.document, &path, value, path[0] == "stages").map_err(|cause| blame(by, &cause))?;
    document::normalise(&mut source.document, registry);
    document::texts(&named, &mut |text| drop(source.elsewhere.remove(text)));
    // Another kind changes the meaning of all the agent's settings.
    if path.ends_with(&["agent".into(), "kind".into()]) {
        path.pop();
    }
    source.origins.push(Origin::Override { by: by.to_owned(), path });
    Ok(())
}

/// A variable that nothing declares or uses is a slip, and would change nothing in silence.
fn check_var(document: &Value, name: &str) -> Result<(), String> {
    let (uses, mut is_used) = ([format!("vars.{name}"), check::var_in_env(name)], false);
    let ends_there = |rest: &str| !rest.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_');
    document::texts(document, &mut |text| is_used |= uses.iter().any(|it| text.split(it).skip(1).any(ends_there)));
    match document["vars"].as_object().filter(|vars| !vars.is_empty()) {
        _ if is_used => Ok(()),
        Some(vars) if vars.contains_key(name) => Ok(()),
        Some(vars) => Err(settings::unknown("variable", name, vars.keys().map(String::as_str))),
        None => Err(format!("unknown variable `{name}`; give it a default under `vars` in the harness")),
    }
}

fn write(target: &mut Value, path: &[String], value: Value, in_stages: bool) -> Result<(), String> {
    let Some((key, rest)) = path.split_first() else {
        *target = value;
        return Ok(());
    };
    if target.is_null() || target.is_boolean() {
        *target = json!({});
    }
    let is_removal = rest.is_empty() && value.is_null();
    let inner = match target {
        Value::Object(keys) if is_removal => {
            keys.shift_remove(key);
            return Ok(());
        }
        Value::Object(keys) => {
            if let Some(rival) = document::rival(key).filter(|_| in_stages && rest.is_empty()) {
                keys.shift_remove(rival);
            }
            keys.entry(key).or_insert(Value::Null)
        }
        Value::Array(items) => match key.parse::<usize>() {
            Ok(place) if place < items.len() && is_removal => {
                items.remove(place);
                return Ok(());
            }
            Ok(place) if place <= items.len() => {
                items.resize(items.len().max(place + 1), Value::Null);
                &mut items[place]
            }
            _ => return Err(format!("`{key}` is no place in a list of {}, which counts from 0", items.len())),
        },
        other => {
            return Err(format!(
                "`{}` is a single value, and has no key `{key}`",
                text::headline(&other.to_string(), 60)
            ));
        }
    };
    if key == "agent" && !rest.is_empty() {
        document::normalise_agent(inner);
    }
    write(inner, rest, value, in_stages)
}
