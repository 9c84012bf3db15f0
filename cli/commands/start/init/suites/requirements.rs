//! What a Python project's tests need installed, and the command that installs it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::Folder;
use crate::terminal::quoted;

pub const LISTS: [&str; 8] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "tests/requirements.txt",
];
/// The names of extras and groups that hold the tests' tools, the likeliest first.
const FOR_TESTS: [&str; 4] = ["tests", "test", "testing", "dev"];
/// How the names start of the tools in a `dev` group that no test needs.
const NOT_FOR_TESTS: [&str; 13] = [
    "black",
    "flake8",
    "furo",
    "isort",
    "mkdocs",
    "mypy",
    "pre-commit",
    "pylint",
    "pyright",
    "ruff",
    "sphinx",
    "tox",
    "types-",
];

#[derive(Default)]
pub struct Requirements {
    /// `pip install -e .` works.
    pub is_package: bool,
    pyproject: Value,
    extra: Option<&'static str>,
    group: Option<&'static str>,
    lists: Vec<&'static str>,
    /// What pip has no other way to learn of.
    loose: Vec<String>,
    /// All that is known to be needed.
    names: BTreeSet<String>,
}

impl Requirements {
    pub fn of(folder: &Folder, needs_pytest: bool) -> Self {
        let pyproject: Value = toml::from_str(&folder.text("pyproject.toml")).unwrap_or_default();
        let (project, poetry, script) = (&pyproject["project"], &pyproject["tool"]["poetry"], folder.text("setup.py"));
        let (extras, groups) = (&project["optional-dependencies"], &pyproject["dependency-groups"]);
        let legacy = format!("{script}{}", folder.text("setup.cfg")).replace(['"', '\'', ' '], "");
        let is_legacy_extra = |name: &str| {
            let declared = legacy.split_once("extras_require").map_or("", |(_, rest)| rest);
            [":[", "="].iter().any(|next| declared.contains(&format!("{name}{next}")))
        };
        // `dev` counts only where nothing is named for the tests.
        let has = |name: &&str| extras[name].is_array() || is_legacy_extra(name) || groups[name].is_array();
        let name = FOR_TESTS.into_iter().find(has);
        let group = name.filter(|name| groups[name].is_array());
        let extra = name.filter(|_| group.is_none());
        let lists = Vec::from_iter(LISTS.into_iter().filter(|file| !folder.text(file).trim().is_empty()));
        let tables =
            FOR_TESTS.iter().map(|name| &poetry["group"][name]["dependencies"]).chain([&poetry["dev-dependencies"]]);
        let mut loose: Vec<String> = tables.flat_map(from_poetry).filter(|it| is_for_tests(&name_of(it))).collect();

        let arrays = [&project["dependencies"], &extras[extra.unwrap_or("")], &groups[group.unwrap_or("")]];
        let mut lines: Vec<String> = from_poetry(&poetry["dependencies"]).chain(loose.clone()).collect();
        lines.extend(
            arrays.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str).map(String::from),
        );
        lists.iter().for_each(|file| lines.extend(folder.text(file).lines().map(String::from)));
        // One with a marker may not be for this machine.
        let names = lines.iter().filter(|line| !line.contains(';')).map(|line| name_of(line));
        let mut names: BTreeSet<String> = names.filter(|name| is_for_tests(name)).collect();
        if needs_pytest && names.insert("pytest".into()) {
            loose.push("pytest".into());
        }
        let is_package = pyproject["tool"]["uv"]["package"] != false
            && poetry["package-mode"] != false
            && (project.is_object() || poetry.is_object() || script.contains("setup("));
        // Its version is made by its build, or only its build knows its dependencies.
        let is_dynamic = project["dynamic"].is_array() || legacy.contains("install_requires") || extra.is_some();
        let own_name = project["name"].as_str().or(poetry["name"].as_str()).map(name_of);
        names.extend((is_package && is_dynamic).then(|| own_name.unwrap_or_else(|| legacy_name(&legacy))));
        Self { is_package, pyproject, extra, group, lists, loose, names }
    }

    pub fn are_among(&self, installed: &BTreeSet<String>) -> bool {
        self.names.is_subset(installed)
    }

    pub fn are_none(&self) -> bool {
        self.names.is_empty()
    }

    pub fn is_only_pytest(&self) -> bool {
        self.names.iter().all(|name| name == "pytest")
    }

    /// Makes `.venv`, by the project's own tool where that is installed.
    pub fn setup(&self, folder: &Folder) -> String {
        let uses = |tool: &str, lock: &str| folder.has(lock) && folder.program(tool).is_some();
        let group = self.group.map(|group| format!(" --group {group}")).unwrap_or_default();
        if uses("uv", "uv.lock") {
            let extra = self.extra.map(|extra| format!(" --extra {extra}")).unwrap_or_default();
            let is_locked = folder.text("uv.lock").contains("name = \"pytest\"");
            let pytest = if self.loose.is_empty() || is_locked { "" } else { " && uv pip install pytest" };
            return format!("uv sync{group}{extra}{pytest}");
        } else if uses("poetry", "poetry.lock") {
            return "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras".into();
        } else if folder.has("Pipfile.lock") {
            return "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev".into();
        }
        let package = quoted(&self.extra.map_or(".".into(), |extra| format!(".[{extra}]")));
        let mut wanted = Vec::from_iter(self.is_package.then(|| format!("-e {package}")));
        wanted.extend(self.lists.iter().map(|file| format!("-r {file}")).chain(self.loose.iter().map(|it| quoted(it))));
        let pip = ".venv/bin/pip install -q";
        // pip knows groups since 25.1.
        let upgrade = if group.is_empty() { String::new() } else { format!(" && {pip} 'pip>=25.1'") };
        format!("python3 -m venv .venv{upgrade} && {pip}{group} {}", wanted.join(" ")).trim_end().to_owned()
    }

    /// The files that an install has left among the sources: a module with the version, and compiled extensions.
    pub fn built(&self, folder: &Folder) -> Vec<String> {
        let (scm, hatch) = (&self.pyproject["tool"]["setuptools_scm"], &self.pyproject["tool"]["hatch"]);
        let named = [&scm["write_to"], &scm["version_file"], &hatch["build"]["hooks"]["vcs"]["version-file"]];
        let versions = named.into_iter().filter_map(Value::as_str).filter(|path| folder.has(path));
        let extensions = folder.files().any(|path| path.ends_with(".so")).then_some("**/*.so");
        versions.chain(extensions).map(String::from).collect()
    }
}

/// The distributions in the environment at `prefix`. `None` where it has no `site-packages`.
pub fn installed(prefix: &Path) -> Option<BTreeSet<String>> {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    let pythons = entries(&prefix.join("lib")).filter(|entry| entry.file_name().to_string_lossy().starts_with("py"));
    let places = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)));
    let places = Vec::from_iter(places.filter(|place| place.is_dir()));
    let files = places.iter().flat_map(|place| entries(place)).filter_map(|entry| entry.file_name().into_string().ok());
    let name = |file: String| {
        let stem = [".dist-info", ".egg-info", ".egg-link"].iter().find_map(|ending| file.strip_suffix(ending))?;
        stem.split('-').next().map(name_of)
    };
    (!places.is_empty()).then(|| files.filter_map(name).collect())
}

/// The name in a requirement, spelled as PyPI compares names. Empty for a comment or an option.
fn name_of(requirement: &str) -> String {
    let is_part = |letter: &char| letter.is_ascii_alphanumeric() || "-_.".contains(*letter);
    let name: String = requirement.trim().chars().take_while(is_part).collect();
    if name.starts_with(['-', '.']) { String::new() } else { name.to_lowercase().replace(['_', '.'], "-") }
}

fn legacy_name(settings: &str) -> String {
    settings.split(['\n', '(', ',']).find_map(|line| line.strip_prefix("name=")).map(name_of).unwrap_or_default()
}

fn is_for_tests(name: &str) -> bool {
    !name.is_empty() && name != "python" && !NOT_FOR_TESTS.iter().any(|tool| name.starts_with(tool))
}

/// A table of Poetry's as pip's requirements, less the optional ones.
fn from_poetry(table: &Value) -> impl Iterator<Item = String> {
    let needed = table.as_object().into_iter().flatten().filter(|(_, wanted)| wanted["optional"] != true);
    needed.map(|(name, wanted)| {
        let version = wanted.as_str().or(wanted["version"].as_str()).unwrap_or("").replace(' ', "");
        let major = version.trim_start_matches('^').split('.').next().and_then(|major| major.parse::<u32>().ok());
        match (version.strip_prefix('^'), major) {
            _ if version.contains('|') => name.clone(),
            (Some(least), Some(major)) => format!("{name}>={least},<{}", u64::from(major) + 1),
            (None, Some(_)) => format!("{name}=={version}"),
            _ if version.starts_with(['>', '<', '=', '!']) => format!("{name}{version}"),
            _ => name.clone(),
        }
    })
}
