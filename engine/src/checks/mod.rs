//! An artifact has two parts: its checks, which the gates run or compare with, and its source.
//!
//! [`Checks`] knows which files of a run are which, and takes a patch apart into [`Layers`].

mod additions;
mod code;
mod disarming;
mod doctests;
mod inline;
mod layers;
mod links;
mod makefile;
mod manifests;
mod reach;
mod shortcuts;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use pipe_host::files::conventions::{configures_runner, is_test, linter_of, runner_module, tests_among};
use pipe_host::files::tree::ancestors;
use pipe_host::files::{Blobs, Entry, Globs, Mode, Patch, RelPath, Tree};
use pipe_host::{Error, Result};
use regex::Regex;

use crate::criteria::scripts::{Script, scripts};
pub use code::language_of;
pub use layers::{Alteration, Layers};
use manifests::Manifest;
pub use reach::{Reach, is_named_like_a_check};

/// How many paths of one kind a prompt names.
const NAMED: usize = 12;
/// A larger file is not read for its tests or commands: it is a check or source as a whole.
const LARGEST_TEXT: u64 = 4 << 20;

/// What decides which files are checks, beside the conventions.
#[derive(Debug, Clone, Copy, Default)]
pub struct Declared<'a> {
    /// `workspace.protect`.
    pub protect: Option<&'a [String]>,
    /// `workspace.allow`, with the task's.
    pub allow: &'a [String],
    /// The harness's own files.
    pub own: &'a [RelPath],
    /// The shell lines that judge an artifact.
    pub commands: &'a [&'a str],
    /// The file that the reply is written to. It is the thing under test, whatever it is called.
    pub output: Option<&'a str>,
}

#[derive(Debug, Clone)]
pub struct Checks {
    protect: Option<(Vec<String>, Globs)>,
    allow: (Vec<String>, Globs),
    own: BTreeSet<RelPath>,
    output: Option<RelPath>,
    /// The scripts that the commands name themselves.
    scripts: BTreeSet<RelPath>,
    commands: Vec<String>,
    reach: Reach,
    start: Tree,
    reads_inline_tests: bool,
}

/// What a file is to the gates, by its path alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Every change to it is discarded.
    Frozen,
    /// A test, a fixture, or a program that a gate runs.
    Test,
    /// A test that the user lets the agent change.
    AllowedTest,
    /// A runner's configuration.
    Settings,
    /// Source, though tests or settings may lie within it.
    Source,
    /// Source, with all that lies within it.
    Allowed,
}

impl Checks {
    pub fn new(declared: Declared<'_>, start: &Tree, blobs: &dyn Blobs) -> Result<Self> {
        let read = |key: &str, patterns: &[String]| match Globs::new(patterns) {
            Ok(globs) => Ok((patterns.to_vec(), globs)),
            Err(cause) => Err(Error::input(format!("{key}: {cause}"))),
        };
        let named = declared.commands.iter().flat_map(|line| scripts(line)).filter_map(|script| match script {
            Script::InWorkspace(path) => Some(path),
            Script::BesideHarness(_) => None,
        });
        Ok(Self {
            protect: declared.protect.map(|patterns| read("workspace.protect", patterns)).transpose()?,
            allow: read("--allow", declared.allow)?,
            own: declared.own.iter().cloned().collect(),
            output: declared.output.and_then(|path| RelPath::new(path).ok()),
            scripts: named.filter(|path| start.get(path.as_str()).is_some()).collect(),
            commands: declared.commands.iter().map(|line| (*line).to_owned()).collect(),
            reach: Reach::of(declared.commands.iter().copied(), start, blobs)?,
            start: start.clone(),
            reads_inline_tests: true,
        })
    }

    /// The same with what one more command runs.
    pub fn with_command(&self, line: &str, blobs: &dyn Blobs) -> Result<Self> {
        let lines = self.commands.iter().map(String::as_str).chain([line]);
        Ok(Self { reach: Reach::of(lines, &self.start, blobs)?, ..self.clone() })
    }

    /// For files that are written anew from nothing, in which the old inline tests have no place.
    pub fn ignoring_inline_tests(self) -> Self {
        Self { reads_inline_tests: false, ..self }
    }

    /// Whether `path` is one of the harness's own files, which no `--allow` lifts.
    pub fn is_own(&self, path: &str) -> bool {
        ancestors(path).chain([path]).any(|path| self.own.contains(path))
    }

    /// A wide pattern is seldom meant for the gate's own script, so that has to be named.
    fn allows(&self, path: &str) -> bool {
        let is_named = || self.allow.0.iter().any(|pattern| RelPath::new(pattern).is_ok_and(|it| it.as_str() == path));
        self.allow.1.matches(path) && (!self.scripts.contains(path) || is_named())
    }

    fn role(&self, path: &str) -> Role {
        let is_reached = ancestors(path).chain([path]).any(|path| self.reach.files.contains(path));
        let is_listed = self.protect.as_ref().map(|(_, globs)| globs.matches(path));
        let shadows_runner = || runner_module(path).is_some_and(|module| !self.start.contains(module));
        let is_conventional = || {
            let is_settings =
                configures_runner(path) || linter_of(path).is_some() || Manifest::is_one(path, &self.reach);
            is_test(path) || is_settings || shadows_runner()
        };
        // `protect` takes the place of the conventions for files, but not of what a gate runs.
        let is_unlisted = is_listed == Some(false) && !is_reached && !self.is_reached_settings(path);
        let is_free = self.allows(path) || is_unlisted && is_conventional();
        match () {
            () if self.is_own(path) => Role::Frozen,
            () if self.output.as_ref().is_some_and(|output| output.as_str() == path) => Role::Allowed,
            () if is_free && is_test(path) => Role::AllowedTest,
            () if is_free => Role::Allowed,
            () if is_listed == Some(true) => Role::Frozen,
            () if self.reach.settings.contains(path) || shadows_runner() => Role::Settings,
            () if configures_runner(path) && !path.ends_with("conftest.py") => Role::Settings,
            () if is_reached || is_test(path) || configures_runner(path) => Role::Test,
            () => Role::Source,
        }
    }

    fn is_reached_settings(&self, path: &str) -> bool {
        self.reach.settings.contains(path) || self.reach.targets.contains_key(path)
    }

    /// The paths whose changes are always discarded, for a prompt.
    pub fn frozen_paths(&self) -> Vec<String> {
        let own = self.own.iter().map(RelPath::as_str).filter(|path| self.start.contains(path));
        let patterns = self.protect.iter().flat_map(|(patterns, _)| abridge(patterns.clone()));
        abridge(own.map(str::to_owned).collect()).into_iter().chain(patterns).collect()
    }

    /// What the user lets the agent change, for a prompt.
    pub fn allowed_paths(&self) -> Vec<String> {
        abridge(self.allow.0.clone())
    }

    /// Where the project keeps its tests, for a prompt: folders first, each with a final slash.
    pub fn test_places(&self) -> Vec<String> {
        let tests = tests_among(self.start.iter().map(|(path, _)| path.as_str()));
        let mut places = BTreeSet::from_iter(tests.map(|(path, folder)| folder.map_or((true, path), |it| (false, it))));
        places.extend(
            self.scripts.iter().filter(|_| places.is_empty()).map(|it| (true, it.as_str())).collect::<Vec<_>>(),
        );
        let places = places.into_iter().filter(|(_, path)| self.role(path) != Role::Frozen);
        abridge(places.map(|(is_file, path)| if is_file { path.into() } else { format!("{path}/") }).collect())
    }

    /// A line of `source` that could make `command` exit 0 and mend nothing, with its file.
    pub fn shortcut(&self, source: &Patch, command: &str, blobs: &dyn Blobs) -> Result<Option<(String, String)>> {
        let reach = Reach::of([command], &self.start, blobs)?;
        for (path, change) in source.0.iter().filter(|(path, _)| !self.allows(path.as_str())) {
            let Some(after) = read_text(change.after, blobs)? else { continue };
            let before = read_text(change.before, blobs)?.unwrap_or_default();
            if let Some(line) = shortcuts::added(path.as_str(), &before, &after, &reach) {
                return Ok(Some((path.to_string(), line)));
            }
        }
        Ok(None)
    }
}

/// `None` for no file, a link, or one that is large or not UTF-8.
pub(crate) fn read_text(entry: Option<Entry>, blobs: &dyn Blobs) -> Result<Option<String>> {
    let Some(entry) = entry.filter(|entry| entry.mode != Mode::Link) else { return Ok(None) };
    if blobs.open(entry.hash)?.0 > LARGEST_TEXT {
        return Ok(None);
    }
    Ok(String::from_utf8(blobs.get(entry.hash)?).ok().filter(|text| !text.contains('\0')))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

fn abridge(mut items: Vec<String>) -> Vec<String> {
    if items.len() > NAMED {
        let more = items.split_off(NAMED - 1).len();
        items.push(format!("and {more} more like these"));
    }
    items
}
