//! Files that hold a gate's settings among other things, such as dependencies, which agents have to be able to edit.

use std::collections::BTreeSet;

use pipe_host::files::lines;
use pipe_host::files::tree::file_name;
use serde_json::{Value, json};

use super::makefile;
use super::reach::Reach;

/// Past this many pieces, a change that alters the settings is dropped whole.
const MOST_PIECES: usize = 200;
const PYPROJECT: [&str; 5] =
    ["/tool/pytest", "/tool/tox", "/tool/coverage", "/project/entry-points/pytest11", "/tool/poetry/plugins/pytest11"];
/// Sections that count where a gate runs the tool: its word, and the section's name where that differs.
const PYTHON_TOOLS: &str = "ruff mypy pyright basedpyright ty pylint flake8 pycodestyle pydocstyle black isort bandit \
    codespell poe task=taskipy hatch=hatch/envs pdm=pdm/scripts pixi=pixi/tasks";
const PACKAGE: [&str; 7] = ["/jest", "/mocha", "/ava", "/tap", "/nyc", "/c8", "/vitest"];
const PACKAGE_TOOLS: &str = "eslint=eslintConfig eslint=eslintIgnore prettier xo standard stylelint";
const CARGO: [&str; 12] = [
    "/package/autotests",
    "/lib/test",
    "/lib/doctest",
    "/lib/harness",
    "/lints",
    "/profile/test",
    "/profile/dev/overflow-checks",
    "/profile/dev/debug-assertions",
    "/workspace/default-members",
    "/workspace/exclude",
    "/workspace/lints",
    "/package/metadata/clippy",
];
/// In a Maven or Gradle build, a line with one of these decides which tests run or count.
const JVM_WORDS: [&str; 8] = [
    "skip",
    "testfailureignore",
    "ignorefailures",
    "<exclude>",
    "excludetests",
    "enabled",
    "onlyif",
    "testsourcedirectory",
];

/// What a file holds for the gates.
#[derive(Debug, Default, PartialEq)]
struct Settings {
    fixed: Vec<Value>,
    /// The packages of a workspace. More may join them.
    members: Vec<Value>,
    /// Declared tests. One that joins them is a new test.
    tests: Vec<Value>,
}

/// One such file.
pub struct Manifest<'a> {
    pub path: &'a str,
    pub reach: &'a Reach,
    /// Whether a gate runs the tool that a word starts.
    pub runs: &'a dyn Fn(&str) -> bool,
}

impl Manifest<'_> {
    pub fn is_one(path: &str, reach: &Reach) -> bool {
        const NAMES: &str = "pyproject.toml setup.cfg package.json Cargo.toml pom.xml build.gradle build.gradle.kts \
            CMakeLists.txt composer.json deno.json";
        reach.targets.contains_key(path) || NAMES.split(' ').any(|name| name == file_name(path))
    }

    /// `after` less its changes to the settings. `adds_tests` keeps those that declare a new test.
    pub fn without_changed_settings(&self, before: &str, after: &str, adds_tests: bool) -> String {
        // A file that was broken has no settings to guard, and mending it may be the task.
        let Some(old) = self.settings(before) else { return after.to_owned() };
        let keeps = |old: &[Value], new: &[Value]| old.iter().all(|item| new.contains(item));
        let is_intact = |text: &str| {
            self.settings(text).is_some_and(|new| {
                let has_tests = if adds_tests { keeps(&old.tests, &new.tests) } else { old.tests == new.tests };
                old.fixed == new.fixed && keeps(&old.members, &new.members) && has_tests
            })
        };
        if is_intact(after) {
            return after.to_owned();
        }
        let [old_lines, new_lines] = [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let pieces = pieces(&old_lines, &new_lines);
        let with = |chosen: &[&lines::Edit]| {
            let (mut text, mut copied) = (String::new(), 0);
            for piece in chosen {
                text.extend(old_lines[copied..piece.old.start].iter().chain(&new_lines[piece.new.clone()]).copied());
                copied = piece.old.end;
            }
            text + &old_lines[copied..].concat()
        };
        let mut chosen = Vec::new();
        for piece in pieces.iter().filter(|_| pieces.len() <= MOST_PIECES) {
            chosen.push(piece);
            let is_blank = piece.old.is_empty() && new_lines[piece.new.clone()].concat().trim().is_empty();
            if is_blank || !is_intact(&with(&chosen)) {
                chosen.pop();
            }
        }
        with(&chosen)
    }

    /// `None` where the text cannot be read.
    fn settings(&self, text: &str) -> Option<Settings> {
        let text = text.trim_start_matches('\u{feff}');
        let fixed = |fixed: Vec<Value>| Settings { fixed, ..Settings::default() };
        if let Some(goals) = self.reach.targets.get(self.path) {
            return Some(fixed(makefile::used(text, goals).lines.into_iter().map(Value::from).collect()));
        }
        match file_name(self.path) {
            "pyproject.toml" => {
                let tools = self.sections(PYTHON_TOOLS).map(|section| format!("/tool/{section}"));
                Some(fixed(pick(&toml::from_str(text).ok()?, tools.chain(PYPROJECT.map(String::from)))))
            }
            "setup.cfg" => Some(fixed(self.setup_part(text))),
            "package.json" => self.package_part(if text.is_empty() { "{}" } else { text }),
            "Cargo.toml" => cargo_part(text),
            "CMakeLists.txt" => Some(cmake_part(text)),
            name @ ("composer.json" | "deno.json") => {
                let document: Value = serde_json::from_str(text).ok()?;
                let scripts = document[if name == "deno.json" { "tasks" } else { "scripts" }].as_object();
                let is_run = |name: &str| super::reach::words(name).all(|word| self.reach.words.contains(word));
                let run = scripts.into_iter().flatten().filter(|(name, _)| is_run(name)).map(|script| json!(script));
                Some(fixed(run.chain(pick(&document, ["/test", "/lint", "/exclude"].map(String::from))).collect()))
            }
            _ => {
                let lines = || text.lines().map(|line| line.trim().to_lowercase());
                let decides = |line: &String| JVM_WORDS.iter().any(|word| line.contains(word));
                let members = lines().filter(|line| line.starts_with("<module>")).map(Value::from).collect();
                Some(Settings { members, ..fixed(lines().filter(decides).map(Value::from).collect()) })
            }
        }
    }

    fn sections(&self, table: &'static str) -> impl Iterator<Item = &'static str> {
        let tools = table.split(' ').map(|item| item.split_once('=').unwrap_or((item, item)));
        tools.filter(|(word, _)| (self.runs)(word)).map(|(_, section)| section)
    }

    fn setup_part(&self, text: &str) -> Vec<Value> {
        let sections = Vec::from_iter(self.sections(PYTHON_TOOLS).chain(["pytest", "tox:", "testenv", "coverage:"]));
        let mut is_inside = false;
        let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
        let counts = |line: &&str| {
            if let Some(name) = line.trim_start().strip_prefix('[').map(|name| name.trim_start_matches("tool:")) {
                let is_ours = sections.iter().any(|section| name.starts_with(section));
                is_inside = is_ours || is_inside && !line.starts_with('[');
            }
            is_inside || line.contains("pytest11")
        };
        lines.filter(counts).map(Value::from).collect()
    }

    /// The runners' own keys, and each script that a gate runs with the hooks around it.
    fn package_part(&self, text: &str) -> Option<Settings> {
        let package: Value = serde_json::from_str(text).ok()?;
        let names = self
            .reach
            .package_scripts
            .iter()
            .map(String::as_str)
            .chain(["test"])
            .flat_map(|name| ["pre", "", "post"].map(|hook| [hook, name].concat()));
        let scripts =
            BTreeSet::from_iter(names).into_iter().map(|name| format!("/scripts/{}", name.replace('/', "~1")));
        let tools = self.sections(PACKAGE_TOOLS).map(|key| format!("/{key}"));
        Some(Settings {
            fixed: pick(&package, scripts.chain(tools).chain(PACKAGE.map(String::from))),
            members: list(&package, "/workspaces"),
            tests: Vec::new(),
        })
    }
}

/// The edits, with each insertion cut at its blank lines and headings, and each line-for-line change line by line.
fn pieces(old: &[&str], new: &[&str]) -> Vec<lines::Edit> {
    let mut pieces = Vec::new();
    for lines::Edit { old: from, new: to } in lines::edits(old, new) {
        if from.len() == to.len() {
            pieces.extend(from.zip(to).map(|(old, new)| lines::Edit { old: old..old + 1, new: new..new + 1 }));
            continue;
        }
        let is_blank = |line: usize| new[line].trim().is_empty();
        let starts = |line: &usize| !is_blank(line - 1) && (is_blank(*line) || new[*line].starts_with('['));
        let cuts = (to.start + 1..to.end).filter(starts).chain([to.end]);
        let (mut replaced, mut start) = (from.clone(), to.start);
        for cut in cuts {
            pieces.push(lines::Edit { old: std::mem::replace(&mut replaced, from.end..from.end), new: start..cut });
            start = cut;
        }
    }
    pieces
}

fn pick(document: &Value, pointers: impl IntoIterator<Item = String>) -> Vec<Value> {
    pointers.into_iter().filter_map(|pointer| Some(json!([pointer, document.pointer(&pointer)?]))).collect()
}

fn list(document: &Value, pointer: &str) -> Vec<Value> {
    document.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default()
}

fn cmake_part(text: &str) -> Settings {
    let calls = text.split_inclusive(')').map(|call| call.to_lowercase().split_whitespace().collect::<String>());
    let having = |words: &[&str]| {
        calls.clone().filter(|call| words.iter().any(|it| call.contains(it))).map(Value::from).collect()
    };
    Settings {
        fixed: having(&["set_tests_properties(", "set_property(test", "enable_testing("]),
        members: having(&["add_subdirectory("]),
        tests: having(&["add_test(", "_discover_tests("]),
    }
}

fn cargo_part(text: &str) -> Option<Settings> {
    let manifest: Value = toml::from_str(text).ok()?;
    let switches =
        list(&manifest, "/bin").into_iter().flat_map(|bin| pick(&bin, ["/test", "/harness"].map(String::from)));
    Some(Settings {
        fixed: switches.chain(pick(&manifest, CARGO.map(String::from))).collect(),
        members: list(&manifest, "/workspace/members"),
        tests: list(&manifest, "/test"),
    })
}
