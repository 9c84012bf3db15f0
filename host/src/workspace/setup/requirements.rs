//! What a Python project requires, as its manifests list it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::Result;
use crate::files::tree::{file_name, folder_of};
use crate::files::{Blobs, Tree};

/// The project's `pyproject.toml`; null where it has none that can be read.
pub fn pyproject(tree: &Tree, blobs: &dyn Blobs) -> Result<Value> {
    let text = tree.get("pyproject.toml").map(|entry| blobs.text(entry.hash)).transpose()?;
    Ok(text.and_then(|text| toml::from_str(&text).ok()).unwrap_or_default())
}

/// The name under which the project is installed, as [`package_of`] spells it.
pub fn project_name(tree: &Tree, blobs: &dyn Blobs) -> Result<Option<String>> {
    let settings = pyproject(tree, blobs)?;
    let name = ["/project/name", "/tool/poetry/name"].iter().find_map(|place| settings.pointer(place)?.as_str());
    Ok(name.map(package_of).filter(|name| !name.is_empty()))
}

/// The name at the start of a requirement, as a `.dist-info` folder spells it.
pub fn package_of(requirement: &str) -> String {
    let name = requirement.trim().split(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter));
    let parts = name.take(1).flat_map(|name| name.split(['.', '_', '-'])).filter(|part| !part.is_empty());
    Vec::from_iter(parts).join("_").to_ascii_lowercase()
}

/// The lists that are installed only on request, each under the option of `uv sync` that asks for it.
pub fn optional_lists(settings: &Value) -> BTreeMap<String, Vec<&str>> {
    let tables = [("--extra", "/project/optional-dependencies"), ("--group", "/dependency-groups")];
    let tables = tables.into_iter().filter_map(|(option, place)| Some((option, settings.pointer(place)?.as_object()?)));
    let lists = tables.flat_map(|(option, table)| table.iter().map(move |(name, list)| (option, name, list)));
    lists.map(|(option, name, list)| (format!("{option}={name}"), strings(Some(list)).collect())).collect()
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// Every requirement on another package that the manifests at the project's top state, but those for its documentation.
pub fn all(tree: &Tree, blobs: &dyn Blobs) -> Result<BTreeSet<String>> {
    let (settings, mut found) = (pyproject(tree, blobs)?, BTreeSet::new());
    let optional = optional_lists(&settings).into_iter().filter(|(option, _)| !option.contains("doc"));
    let main = ["/project/dependencies", "/tool/uv/dev-dependencies"].map(|place| strings(settings.pointer(place)));
    found.extend(main.into_iter().flatten().chain(optional.flat_map(|(_, list)| list)).map(String::from));
    for (path, entry) in tree.iter() {
        let (folder, name) = (folder_of(path.as_str()), file_name(path.as_str()));
        let is_list = folder == "requirements" || folder.is_empty() && name.contains("requirements");
        if is_list && name.ends_with(".txt") && !name.contains("doc") {
            found.extend(blobs.text(entry.hash)?.lines().map(without_remarks));
        } else if matches!(path.as_str(), "setup.py" | "setup.cfg") {
            found.extend(install_requires(&blobs.text(entry.hash)?));
        }
    }
    let own = project_name(tree, blobs)?;
    // What starts otherwise is an option or a path.
    found.retain(|line| line.starts_with(|first: char| first.is_ascii_alphabetic()) && Some(package_of(line)) != own);
    Ok(found)
}

/// A line of a requirements file, less its comment, its hashes and the mark that continues it.
fn without_remarks(line: &str) -> String {
    let end = [" #", "\t#", " --", " \\"].iter().filter_map(|mark| line.find(mark)).min();
    line[..end.unwrap_or(line.len())].trim().to_owned()
}

/// From the literal list in a `setup.py`, or the indented lines in a `setup.cfg`.
fn install_requires(text: &str) -> Vec<String> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let list = r#"install_requires\s*=[ \t]*(?:\[((?:"[^"]*"|'[^']*'|[^\]])*)\]|((?:\r?\n[ \t]+.*)+))"#;
        [list, r#""([^"]*)"|'([^']*)'"#].map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [list, literal] = &*PATTERNS;
    let Some(found) = list.captures(text) else { return Vec::new() };
    let quoted = literal.captures_iter(found.get(1).map_or("", |list| list.as_str())).map(|it| it.extract::<1>().1[0]);
    quoted.chain(found.get(2).into_iter().flat_map(|lines| lines.as_str().lines())).map(without_remarks).collect()
}
