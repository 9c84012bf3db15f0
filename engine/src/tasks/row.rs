//! One row of a tasks file as a task.

use std::collections::BTreeMap;

use pipe_host::files::{Globs, RelPath};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::size::{self, TASK_VALUES};
use super::{Split, Task, check_signal, stand_ins, test_patch};
use crate::config::{ConfigError, settings, yaml};

/// The names of the signal; the first that a row fills is it.
pub const SIGNAL: [&str; 4] = ["signal", "prompt", "input", "question"];
pub const ID: [&str; 2] = ["id", "task_id"];
pub const FILES: [&str; 2] = ["files", "hidden"];
const OTHERS: [&str; 8] = ["base", "base_commit", "test_patch", "check", "split", "group", "allow", "allow_green"];
const ID_BYTES: usize = 256;
const PATTERNS_BYTES: usize = 64 << 10;

/// The name that `key` spells, if a task gives it a meaning: `Task ID` is `task_id`.
pub fn known(key: &str) -> Option<&'static str> {
    let key = key.trim().to_lowercase().replace([' ', '-'], "_");
    let key = if key == "taskid" { "task_id" } else { &key };
    SIGNAL.into_iter().chain(ID).chain(FILES).chain(OTHERS).find(|name| *name == key)
}

/// Whether the YAML scalar at `path` is text even if it looks like a number, as a commit `12e345` does.
pub fn is_text(path: &[String]) -> bool {
    let Some(row) = path.iter().take(2).position(|key| key.parse::<usize>().is_ok()) else { return false };
    match &path[row + 1..] {
        [key] => known(key).is_some_and(|name| ["id", "task_id", "base", "base_commit", "group"].contains(&name)),
        [key, _] => known(key).is_some_and(|name| FILES.contains(&name)),
        _ => false,
    }
}

/// A row's fields: the known ones by their proper names, each with the key that it was written under.
struct Fields {
    spelling: BTreeMap<&'static str, String>,
    values: Map<String, Value>,
}

pub fn task(row: Value) -> Result<Task, ConfigError> {
    if size::values(&row) > TASK_VALUES {
        return Err(ConfigError::at("", format!("the task has more than the limit of {TASK_VALUES} values")));
    }
    let Value::Object(row) = row else {
        return Err(ConfigError::at("", r#"a task is a map with a `signal`, such as {"signal": "fix the parser"}"#));
    };
    let mut fields = Fields::of(row)?;
    let signal =
        fields.first(&SIGNAL)?.or_else(|| stand_ins::signal(&fields.values)).ok_or_else(|| fields.no_signal())?;
    check_signal(&signal).map_err(|error| ConfigError::at("", error.to_string()))?;
    let mut task = Task {
        id: fields.name(&ID)?,
        signal,
        base: fields.base()?,
        files: fields.files("files")?,
        check: fields.first(&["check"])?,
        hidden: fields.files("hidden")?,
        test_patch: fields.test_patch()?,
        split: fields.split()?,
        group: fields.name(&["group"])?,
        allow_green: fields.flag("allow_green")?,
        allow: fields.patterns("allow")?,
        extra: Map::new(),
    };
    if task.base.as_ref().is_some_and(|base| base.starts_with('-')) {
        return Err(ConfigError::at("base", "a commit's name does not start with `-`"));
    }
    if let Some(error) = fields.slip(&task) {
        return Err(error);
    }
    task.extra = fields.values;
    Ok(task)
}

pub fn is_name(name: &str) -> bool {
    name.len() <= ID_BYTES && !name.contains(char::is_control)
}

pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// The globs in `text`, apart at line ends, and at commas and semicolons outside braces.
fn listed(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let separates = |letter: char| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == '\n' || depth == 0 && matches!(letter, ',' | ';')
    };
    text.split(separates).map(str::trim).filter(|glob| !glob.is_empty()).collect()
}

impl Fields {
    fn of(row: Map<String, Value>) -> Result<Self, ConfigError> {
        let mut fields = Self { spelling: BTreeMap::new(), values: Map::new() };
        for (key, value) in row {
            let Some(name) = known(&key) else {
                fields.values.insert(key, value);
                continue;
            };
            if let Some(twin) = fields.spelling.insert(name, key.clone()) {
                return Err(ConfigError::at("", format!("this and `{twin}` are the same field; keep one")).under(key));
            }
            fields.values.insert(name.to_owned(), value);
        }
        Ok(fields)
    }

    /// The first of `names` that is filled. A stand-in stays a field too, so that `task.prompt` finds it.
    fn first<T: DeserializeOwned>(&mut self, names: &[&'static str]) -> Result<Option<T>, ConfigError> {
        let filled = names.iter().find_map(|name| Some((*name, self.values.get(*name).filter(|it| !is_blank(it))?)));
        let found = filled.map(|(name, value)| settings::read(value).map_err(|error| self.blame(name, error)));
        self.values.shift_remove(names[0]);
        found.transpose()
    }

    fn blame(&self, name: &str, error: ConfigError) -> ConfigError {
        error.under(self.spelling.get(name).map_or(name, String::as_str))
    }

    /// A short text on one line, which may have been written as a number.
    fn name(&mut self, names: &[&'static str]) -> Result<Option<String>, ConfigError> {
        for name in names {
            // Data frames write the whole numbers of a column with gaps as 7.0.
            if let Some(value) = self.values.get_mut(*name).filter(|value| value.is_f64())
                && let Ok(whole) = settings::read::<u64>(value)
            {
                *value = whole.into();
            }
        }
        let name = self.first::<String>(names)?.map(|name| name.trim().to_owned());
        if name.as_ref().is_some_and(|name| !is_name(name)) {
            return Err(
                self.blame(names[0], ConfigError::at("", format!("expected one line of up to {ID_BYTES} bytes")))
            );
        }
        Ok(name)
    }

    fn base(&mut self) -> Result<Option<String>, ConfigError> {
        let stand_in = self.values.get("base_commit").filter(|value| !is_blank(value));
        if stand_in.zip(self.values.get("base")).is_some_and(|(one, other)| one != other && !is_blank(other)) {
            return Err(
                self.blame("base_commit", ConfigError::at("", "this and `base` name different commits; keep one"))
            );
        }
        self.name(&["base", "base_commit"])
    }

    fn test_patch(&mut self) -> Result<Option<String>, ConfigError> {
        let Some(patch) = self.first::<String>(&["test_patch"])? else { return Ok(None) };
        test_patch::parse(&patch).map_err(|cause| self.blame("test_patch", ConfigError::at("", cause)))?;
        stand_ins::drop_answers(&mut self.values);
        Ok(Some(patch))
    }

    /// A data set's own names count too.
    fn split(&mut self) -> Result<Option<Split>, ConfigError> {
        if let Some(value) = self.values.get_mut("split") {
            match value.as_str().unwrap_or_default().trim().to_lowercase().as_str() {
                "train" | "dev" | "val" | "valid" | "validation" => *value = "search".into(),
                "test" => *value = "holdout".into(),
                _ => {}
            }
        }
        self.first(&["split"])
    }

    /// A yes or no, which a spreadsheet may have written as 1 or 0.
    fn flag(&mut self, name: &'static str) -> Result<bool, ConfigError> {
        if let Some(value) = self.values.get_mut(name).filter(|value| !is_blank(value)) {
            match (settings::read::<u64>(value), value.as_str()) {
                (Ok(digit @ 0..=1), _) => *value = (digit == 1).into(),
                (_, Some(word)) => *value = word.trim().into(),
                _ => {}
            }
        }
        Ok(self.first(&[name])?.unwrap_or_default())
    }

    /// A list of globs, or a text that lists them, as a CSV cell must.
    fn patterns(&mut self, name: &'static str) -> Result<Vec<String>, ConfigError> {
        if self.values.get(name).is_some_and(|value| value.to_string().len() > PATTERNS_BYTES) {
            return Err(
                self.blame(name, ConfigError::at("", format!("expected up to {} KiB of globs", PATTERNS_BYTES >> 10)))
            );
        }
        if let Some(value) = self.values.get_mut(name)
            && let Some(text) = value.as_str()
        {
            *value = yaml::parse(text, &|_| true).ok().filter(Value::is_array).unwrap_or_else(|| listed(text).into());
        }
        let patterns: Vec<String> = self.first(&[name])?.unwrap_or_default();
        Globs::new(&patterns).map_err(|cause| self.blame(name, ConfigError::at("", cause)))?;
        Ok(patterns)
    }

    fn files(&mut self, name: &'static str) -> Result<BTreeMap<RelPath, String>, ConfigError> {
        let written: BTreeMap<String, Option<String>> = self.first(&[name])?.unwrap_or_default();
        let mut files = BTreeMap::new();
        for (path, content) in written {
            let refuse = |cause: String| self.blame(name, ConfigError::at("", cause).under(&path));
            let inside = RelPath::new(&path).map_err(refuse)?;
            if path.split(['/', '\\']).any(|part| part == "..") || path.get(1..3) == Some(":\\") {
                return Err(refuse(format!("the path `{path}` leaves the workspace")));
            }
            if files.insert(inside, content.unwrap_or_default()).is_some() {
                return Err(refuse(format!("`{path}` is named twice")));
            }
        }
        for path in files.keys().map(RelPath::as_str) {
            if let Some(folder) =
                path.match_indices('/').map(|(end, _)| &path[..end]).find(|it| files.contains_key(*it))
            {
                let cause = format!("`{folder}` cannot be both a file and the folder of `{path}`");
                return Err(self.blame(name, ConfigError::at("", cause).under(path)));
            }
        }
        Ok(files)
    }

    fn no_signal(&self) -> ConfigError {
        if let Some(name) = SIGNAL.iter().find(|name| self.spelling.contains_key(*name)) {
            return self.blame(name, ConfigError::at("", "the signal is empty"));
        }
        let fields = pipe_host::text::headline(&Vec::from_iter(self.values.keys().cloned()).join(", "), 100);
        let has = if fields.is_empty() { String::new() } else { format!("; it has {fields}") };
        ConfigError::at("", format!("the task has no `signal` (or `prompt`, `input`, `question` or `title`){has}"))
    }

    /// Other fields are shown to agents and judge nothing, so a slip in these two names must not pass as one.
    fn slip(&self, task: &Task) -> Option<ConfigError> {
        let lacking = [("check", task.check.is_none()), ("hidden", task.hidden.is_empty())];
        self.values.keys().find_map(|key| {
            let is_slip = |name: &str| strsim::osa_distance(&key.to_lowercase(), name) == 1 && !key.ends_with('s');
            let (name, _) =
                lacking.iter().find(|(name, lacks)| *lacks && key.get(..1) == name.get(..1) && is_slip(name))?;
            Some(
                ConfigError::at("", format!("did you mean `{name}`? If not, give this field a name less like it"))
                    .under(key),
            )
        })
    }
}
