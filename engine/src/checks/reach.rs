//! What a gate's commands run or compare with, at any depth.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use pipe_host::Result;
use pipe_host::files::conventions::is_test;
use pipe_host::files::tree::{file_name, folder_of};
use pipe_host::files::{Blobs, Globs, RelPath, Tree};
use regex::Regex;
use serde_json::Value;

use super::{makefile, pattern, read_text};
use crate::criteria::scripts::{Program, is_among, program};
use crate::criteria::shell::{Invocation, invocations};

/// Scripts that call each other deeper than this are not followed.
const DEEPEST: usize = 32;
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: [&str; 3] = ["justfile", "Justfile", ".justfile"];
/// Tools that take their commands from files which are not read by target.
const TASK_FILES: [(&str, &str); 7] = [
    ("tox", "tox.ini tox.toml"),
    ("nox", "noxfile.py"),
    ("task", "Taskfile.yml Taskfile.yaml taskfile.yml"),
    ("rake", "Rakefile"),
    ("invoke", "tasks.py"),
    ("hatch", "hatch.toml"),
    ("pre-commit", ".pre-commit-config.yaml"),
];
/// Tools whose arguments are tests, whatever those are called.
const RUNNERS: &str = "pytest py.test unittest mocha jest vitest ava tap tape bats prove rspec phpunit";
const SETTINGS_FLAGS: &str = "-c -p -r --config --config-file --rcfile --project --require --import --setupFiles";

#[derive(Debug, Clone, Default)]
pub struct Reach {
    /// Run as programs, or given to `diff`, `cmp` or a test runner. A folder stands for all in it.
    pub files: BTreeSet<String>,
    /// Read as configuration. Some do not exist, but would change the gate if they did.
    pub settings: BTreeSet<String>,
    /// For each Makefile or justfile, the targets that are run.
    pub targets: BTreeMap<String, BTreeSet<String>>,
    /// The names of the scripts of `package.json` that are run.
    pub package_scripts: BTreeSet<String>,
    /// The programs that are started, by the word that starts them.
    pub programs: BTreeSet<String>,
    /// Those of them that are files, and those that are Python modules.
    pub scripts: BTreeSet<String>,
    pub modules: BTreeSet<String>,
    /// Every word of every command and script, in lower case.
    pub words: BTreeSet<String>,
}

/// Where a command stands.
#[derive(Clone, Default)]
struct Place {
    /// The working folder: empty, or with a final slash.
    folder: String,
    /// The script that holds the command.
    script: Option<String>,
    depth: usize,
}

struct Walk<'a> {
    start: &'a Tree,
    blobs: &'a dyn Blobs,
    reach: Reach,
    /// Each script or target that has been read, with the folder in which it ran.
    visited: BTreeSet<(String, String)>,
}

impl Reach {
    pub fn of<'a>(lines: impl IntoIterator<Item = &'a str>, start: &Tree, blobs: &dyn Blobs) -> Result<Self> {
        let mut walk = Walk { start, blobs, reach: Self::default(), visited: BTreeSet::new() };
        lines.into_iter().try_for_each(|line| walk.shell(line, Place::default()))?;
        Ok(walk.reach)
    }
}

impl Walk<'_> {
    fn shell(&mut self, text: &str, mut place: Place) -> Result<()> {
        place.depth += 1;
        if place.depth > DEEPEST {
            return Ok(());
        }
        self.note_words(text);
        for invocation in &invocations(text) {
            let Some((program, arguments)) = program(&invocation.words) else { continue };
            self.reach.programs.insert(invocation.words[0].clone());
            self.reach.scripts.extend(invocation.words.first().filter(|word| word.contains('/')).cloned());
            match program {
                Program::Tool("cd") => self.change_folder(arguments, &mut place),
                Program::ShellLine(line) => self.shell(line, place.clone())?,
                Program::Tool(name) => self.tool(name, arguments, invocation, &place)?,
                Program::Module(name) => {
                    self.reach.modules.insert(name.to_owned());
                    let path = name.replace('.', "/");
                    let files = ["", "src/"].map(|top| [".py", "/__main__.py"].map(|end| format!("{top}{path}{end}")));
                    files.as_flattened().iter().try_for_each(|file| self.run(file, invocation, false, &place))?;
                    self.tool(name, arguments, invocation, &place)?;
                }
                Program::Script(word) | Program::Sourced(word) => {
                    self.reach.programs.insert(word.to_owned());
                    self.reach.scripts.extend([word, file_name(word)].map(str::to_owned));
                    self.run(word, invocation, matches!(program, Program::Sourced(_)), &place)?;
                    // As in `.venv/bin/pytest`, or `node --test a.js b.js`.
                    let is_node_test = invocation.words.iter().any(|word| word == "--test");
                    self.tool(if is_node_test { "tap" } else { file_name(word) }, arguments, invocation, &place)?;
                }
            }
        }
        Ok(())
    }

    fn note_words(&mut self, text: &str) {
        self.reach.words.extend(words(text).map(str::to_lowercase));
    }

    fn change_folder(&self, arguments: &[String], place: &mut Place) {
        let found = arguments.last().and_then(|word| self.find(word, place).into_iter().next());
        place.folder = found.map(|folder| format!("{folder}/")).unwrap_or_default();
    }

    /// The files or folders that a word may name. A variable before it is taken for any likely folder.
    fn find(&self, word: &str, place: &Place) -> Vec<String> {
        let rest = word.split_once('/').filter(|_| word.starts_with('$')).map_or(word, |(_, rest)| rest);
        let beside = place.script.as_deref().map(|script| format!("{}/", folder_of(script)));
        let folders = [Some(place.folder.clone()), beside, Some(String::new())];
        let mut paths = folders.into_iter().flatten().filter_map(|folder| join(&folder, rest));
        if word.starts_with('/') || word.starts_with("$PIPE_") || word.starts_with("${PIPE_") {
            Vec::new()
        } else if rest.contains(['*', '?']) {
            let globs = Globs::new(&paths.map(|path| format!("/{path}")).collect::<Vec<_>>()).unwrap_or_default();
            self.start.iter().map(|(path, _)| path.to_string()).filter(|path| globs.matches(path)).collect()
        } else {
            paths.find(|path| self.start.contains(path)).into_iter().collect()
        }
    }

    fn find_files(&self, word: &str, place: &Place) -> Vec<String> {
        self.find(word, place).into_iter().filter(|path| self.start.get(path).is_some()).collect()
    }

    /// Notes a program and follows it, unless it is the program under test: one that a script imports, or whose
    /// output another command judges.
    fn run(&mut self, word: &str, invocation: &Invocation, is_sourced: bool, place: &Place) -> Result<()> {
        let is_in_test = place.script.as_deref().is_some_and(is_test);
        let is_judged = invocation.is_substituted || is_in_test && invocation.is_redirected;
        let is_imported = is_sourced && place.script.is_some();
        for path in self.find_files(word, place) {
            if !(is_judged || is_imported && !is_helper(&path)) || is_named_like_a_check(&path) {
                self.script(path, place)?;
            }
        }
        Ok(())
    }

    fn script(&mut self, path: String, place: &Place) -> Result<()> {
        self.reach.files.insert(path.clone());
        if !self.visited.insert((path.clone(), place.folder.clone())) {
            return Ok(());
        }
        let Some(text) = read_text(self.start.get(&path), self.blobs)? else { return Ok(()) };
        let inner = Place { script: Some(path.clone()), ..place.clone() };
        let starts_programs = ["subprocess", "child_process", "system(", "runpy", "popen"].map(|it| text.contains(it));
        if is_shell(&path, &text) {
            self.shell(&text, inner)
        } else if starts_programs.contains(&true) {
            self.named_checks(&text, &inner)
        } else {
            self.note_words(&text);
            Ok(())
        }
    }

    /// A program in another language cannot be read for its commands. It runs the checks that it names.
    fn named_checks(&mut self, text: &str, place: &Place) -> Result<()> {
        static SCRIPT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[A-Za-z0-9_./-]+\.(?:sh|bash|py|[cm]?js|ts|rb|pl)(?-u:\b)"));
        self.note_words(text);
        if place.depth < DEEPEST {
            let place = Place { depth: place.depth + 1, ..place.clone() };
            let named = Vec::from_iter(SCRIPT.find_iter(text).flat_map(|word| self.find_files(word.as_str(), &place)));
            named
                .into_iter()
                .filter(|path| is_named_like_a_check(path))
                .try_for_each(|path| self.script(path, &place))?;
        }
        Ok(())
    }

    fn tool(&mut self, name: &str, arguments: &[String], invocation: &Invocation, place: &Place) -> Result<()> {
        self.reach.programs.insert(name.to_owned());
        let plain: Vec<&str> = arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect();
        match (name, &plain[..]) {
            ("make" | "gmake", _) => return self.make(&MAKEFILES, arguments, place),
            ("just", _) => return self.make(&JUSTFILES, arguments, place),
            ("npm" | "pnpm" | "yarn" | "bun" | "run-s" | "run-p" | "npm-run-all" | "turbo" | "lerna", _) => {
                return self.package_scripts(&plain, place);
            }
            ("diff" | "cmp", _) => {
                let words = plain.iter().copied().chain(invocation.input.as_deref());
                self.reach.files.extend(words.flat_map(|word| self.find(word, place)).collect::<Vec<_>>());
                return Ok(());
            }
            ("for", [_, "in", listed @ ..]) => {
                let files = Vec::from_iter(listed.iter().flat_map(|word| self.find_files(word, place)));
                files
                    .into_iter()
                    .filter(|path| is_named_like_a_check(path))
                    .try_for_each(|it| self.script(it, place))?;
            }
            ("go", ["run", package, ..]) => self.reach.files.extend(self.find(package, place)),
            ("cargo", ["xtask", ..]) => self.reach.files.extend(self.find("xtask", place)),
            ("cargo", ["run", .., target]) => {
                let forms = ["src/bin/{}.rs", "src/bin/{}", "examples/{}.rs"].map(|form| form.replace("{}", target));
                self.reach.files.extend(forms.iter().flat_map(|form| self.find(form, place)).collect::<Vec<_>>());
            }
            ("coverage", ["run", ..]) => self.shell(&shlex_join("python", &arguments[1..]), place.clone())?,
            _ if is_among(RUNNERS, name) => self.tests_given_to(name, arguments, place),
            _ => {}
        }
        let task_files = TASK_FILES.iter().filter(|(tool, _)| *tool == name).flat_map(|(_, files)| files.split(' '));
        for path in task_files.flat_map(|file| self.find_files(file, place)).collect::<Vec<_>>() {
            let text = read_text(self.start.get(&path), self.blobs)?.unwrap_or_default();
            if self.reach.settings.insert(path) {
                self.named_checks(&text, place)?;
            }
        }
        self.settings_given(name, &invocation.words, place);
        Ok(())
    }

    fn settings_given(&mut self, name: &str, words: &[String], place: &Place) {
        let has_settings = is_among(RUNNERS, name) || is_among("ruff mypy eslint tsc flake8 pylint node biome", name);
        for (flag, value) in flags(words) {
            if is_among(SETTINGS_FLAGS, flag) && (has_settings || flag.starts_with("--config")) {
                self.reach.settings.extend(self.find_files(value, place));
            }
        }
    }

    fn tests_given_to(&mut self, runner: &str, arguments: &[String], place: &Place) {
        // With doctests, the arguments are source files.
        if arguments.iter().any(|word| word.contains("doctest")) {
            return;
        }
        let before = [""].into_iter().chain(arguments.iter().map(String::as_str));
        for (word, _) in arguments.iter().zip(before).filter(|(_, before)| !before.starts_with("--cov")) {
            let word = word.split("::").next().unwrap_or(word);
            let found = match runner {
                "mocha" | "bats" | "prove" => self.find(word, place),
                "unittest" if !word.ends_with(".py") => self.find_files(&(word.replace('.', "/") + ".py"), place),
                _ => self.find_files(word, place),
            };
            self.reach.files.extend(found);
        }
    }

    fn make(&mut self, names: &[&str], arguments: &[String], place: &Place) -> Result<()> {
        let value = |wanted: &str| flags(arguments).find(|(flag, _)| is_among(wanted, flag)).map(|(_, value)| value);
        let (folder, file) = (value("-C --directory"), value("-f --file --justfile"));
        let mut place = Place { script: None, ..place.clone() };
        folder.into_iter().for_each(|folder| self.change_folder(&[folder.to_owned()], &mut place));
        let is_goal = |word: &&String| {
            !word.starts_with('-') && !word.contains('=') && ![folder, file].contains(&Some(word.as_str()))
        };
        let goals = arguments.iter().filter(is_goal).filter(|word| word.parse::<u32>().is_err());
        let mut goals: BTreeSet<String> = goals.cloned().collect();
        goals.extend(goals.is_empty().then(String::new));
        let names = file.map_or_else(|| names.to_vec(), |file| vec![file]);
        let (present, absent): (Vec<_>, Vec<_>) =
            names.iter().filter_map(|name| join(&place.folder, name)).partition(|path| self.start.get(path).is_some());
        // A new file of another of these names would be read first.
        self.reach.settings.extend(absent.into_iter().filter(|_| !present.is_empty()));
        present.into_iter().try_for_each(|path| self.targets(path, &goals, &place))
    }

    fn targets(&mut self, path: String, goals: &BTreeSet<String>, place: &Place) -> Result<()> {
        let known = self.reach.targets.entry(path.clone()).or_default();
        if goals.is_subset(known) {
            return Ok(());
        }
        known.extend(goals.iter().cloned());
        let used = makefile::used(&read_text(self.start.get(&path), self.blobs)?.unwrap_or_default(), goals);
        // Make runs no recipe for a target that a file of its name has made up to date.
        let files = used.targets.iter().filter(|name| !name.contains('.')).filter_map(|name| join(&place.folder, name));
        self.reach.settings.extend(files.filter(|path| !self.start.contains(path)));
        for included in used.includes.iter().flat_map(|word| self.find_files(word, place)).collect::<Vec<_>>() {
            self.targets(included, &used.targets, place)?;
        }
        used.commands.iter().try_for_each(|command| self.shell(command, place.clone()))
    }

    /// Any word may name a script, in any package: flags and workspaces make it hard to tell which.
    fn package_scripts(&mut self, words: &[&str], place: &Place) -> Result<()> {
        let start = self.start;
        for folder in start.folders_with("package.json").filter(|folder| !is_test(&format!("{folder}package.json"))) {
            let text = read_text(start.get(&format!("{folder}package.json")), self.blobs)?.unwrap_or_default();
            let package: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
            for (name, command) in package["scripts"].as_object().into_iter().flatten() {
                let stem = name.strip_prefix("pre").or(name.strip_prefix("post")).unwrap_or(name);
                let is_run = |word: &&str| match word.split_once('*') {
                    Some((start, _)) => !start.is_empty() && name.starts_with(start),
                    None => [name, stem].contains(&if *word == "t" { "test" } else { word }),
                };
                if words.iter().any(is_run) && self.visited.insert((format!("package.json {name}"), folder.into())) {
                    self.reach.package_scripts.insert(name.clone());
                    let inner = Place { folder: folder.to_owned(), script: None, depth: place.depth };
                    self.shell(command.as_str().unwrap_or_default(), inner)?;
                }
            }
        }
        Ok(())
    }
}

/// The words of a text, with `-` counting as a letter but not at a word's start.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
    words.map(|word| word.trim_start_matches('-')).filter(|word| !word.is_empty())
}

/// Each flag with what may be its value.
fn flags(words: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let next = words.iter().skip(1).map(String::as_str).chain([""]);
    words.iter().zip(next).map(|(word, next)| word.split_once('=').unwrap_or((word, next)))
}

fn shlex_join(program: &str, arguments: &[String]) -> String {
    shlex::try_join([program].into_iter().chain(arguments.iter().map(String::as_str))).unwrap_or_default()
}

fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts: Vec<&str> = Vec::new();
    for part in folder.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    RelPath::new(&parts.join("/")).ok().map(|path| path.to_string())
}

pub fn is_shell(path: &str, text: &str) -> bool {
    match text.lines().next().filter(|line| line.starts_with("#!")) {
        Some(line) => line.split([' ', '/']).any(|word| is_among("sh bash dash zsh ksh bats", word.trim())),
        None => file_name(path).rsplit_once('.').is_none_or(|(_, ending)| is_among("sh bash zsh bats", ending)),
    }
}

/// Whether a shell library serves other scripts, by its name or its folder.
fn is_helper(path: &str) -> bool {
    path.split(['/', '.', '_', '-']).any(|word| is_among("scripts tools hack common helper helpers", word))
}

pub fn is_named_like_a_check(path: &str) -> bool {
    const STEMS: &str = "check test verify lint assert expect valid bench measure score judge grade";
    let path = path.to_lowercase();
    let mut words = path.split(|letter: char| !letter.is_alphabetic());
    words
        .any(|word| word == "ci" || STEMS.split(' ').any(|stem| word.starts_with(stem) && word.len() <= stem.len() + 4))
}
