//! Taking a patch apart into its source and its checks.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use ignore::gitignore::GitignoreBuilder;
use pipe_host::Result;
use pipe_host::files::conventions::{configures_runner, is_test, linter_of};
use pipe_host::files::tree::{ancestors, file_name, folder_of};
use pipe_host::files::{Blobs, Change, Entry, Patch, RelPath, lines};

use super::manifests::Manifest;
use super::{Checks, Role, additions, disarming, inline, links, reach, read_text};

/// The parts of one patch. Each is itself a patch to the starting files.
#[derive(Debug, Clone, Default)]
pub struct Layers {
    /// All but the changes to frozen paths.
    pub whole: Patch,
    /// The source, with the checks that were only added.
    pub additions: Patch,
    /// The source, with the checks as they stood.
    pub source: Patch,
    /// The checks, with the source as it stood.
    pub checks: Patch,
    /// The paths that `whole` leaves out.
    pub frozen: Vec<String>,
    /// What `additions` leaves out of `whole`.
    pub altered: Vec<Alteration>,
    /// The checks that existed and have changed in any way.
    pub edited: Vec<String>,
    /// Tests that the user lets the agent change have changed, so some may be gone.
    pub edits_allowed_tests: bool,
    /// A new test lies within new code that it uses, so no tree can run it without the change.
    pub tests_new_code: bool,
}

/// A change to a check that is no mere addition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alteration {
    pub path: String,
    /// Each after `-` or `+`. None where the file is no text.
    pub lines: Vec<String>,
}

/// What one path holds in each layer.
struct Versions {
    additions: Option<Entry>,
    source: Option<Entry>,
    checks: Option<Entry>,
    altered: Option<Vec<String>>,
    tests_new_code: bool,
}

impl Versions {
    fn of_source(change: &Change) -> Self {
        let Change { before, after } = *change;
        Self { additions: after, source: after, checks: before, altered: None, tests_new_code: false }
    }

    fn of_check(change: &Change) -> Self {
        Self { source: change.before, checks: change.after, ..Self::of_source(change) }
    }
}

/// One patch being taken apart.
struct Splitter<'a> {
    checks: &'a Checks,
    blobs: &'a dyn Blobs,
    /// The text of the starting files' checks, in lower case, once it has been needed.
    text_of_checks: OnceCell<String>,
}

impl Checks {
    pub fn split(&self, patch: &Patch, blobs: &dyn Blobs) -> Result<Layers> {
        let splitter = Splitter { checks: self, blobs, text_of_checks: OnceCell::new() };
        let (mut layers, linked) = (Layers::default(), self.linked(blobs)?);
        for (path, change) in &patch.0 {
            let name = path.as_str();
            let through_link = ancestors(name).chain([name]).find_map(|path| linked.get(path).copied());
            let role = match self.role(name) {
                Role::Frozen => Role::Frozen,
                role => through_link.or_else(|| self.role_of_new_link(name, change)).unwrap_or(role),
            };
            let versions = match role {
                Role::Frozen => {
                    layers.frozen.push(name.to_owned());
                    continue;
                }
                Role::Allowed => Versions::of_source(change),
                Role::AllowedTest => Versions { checks: change.after, ..Versions::of_source(change) },
                Role::Test => splitter.test(name, change)?,
                Role::Settings => splitter.altered(change)?,
                Role::Source => splitter.source(name, change)?,
            };
            layers.edits_allowed_tests |= change.before.is_some() && (role == Role::AllowedTest || self.allows(name));
            layers.add(path, change, versions);
        }
        let crowded_out = links::drop_crowded_out(&mut layers.whole, &self.start);
        layers.frozen.extend(crowded_out.iter().map(RelPath::to_string));
        for path in links::drop_crowded_out(&mut layers.additions, &self.start).difference(&crowded_out) {
            layers.altered.push(Alteration { path: path.to_string(), lines: Vec::new() });
        }
        links::drop_crowded_out(&mut layers.source, &self.start);
        links::drop_crowded_out(&mut layers.checks, &self.start);
        Ok(layers)
    }
}

impl Layers {
    fn add(&mut self, path: &RelPath, change: &Change, versions: Versions) {
        let Versions { additions, source, checks, altered, tests_new_code } = versions;
        let before = change.before;
        for (layer, after) in [
            (&mut self.whole, change.after),
            (&mut self.additions, additions),
            (&mut self.source, source),
            (&mut self.checks, checks),
        ] {
            layer.0.extend((before != after).then(|| (path.clone(), Change { before, after })));
        }
        self.edited.extend((altered.is_some() || before.is_some() && source != change.after).then(|| path.to_string()));
        self.altered.extend(altered.map(|lines| Alteration { path: path.to_string(), lines }));
        self.tests_new_code |= tests_new_code;
    }

    /// The artifact, and the paths whose changes it lacks in whole or in part.
    pub fn into_artifact(self, keeps_alterations: bool) -> (Patch, Vec<String>) {
        let is_lacking =
            |path: &String| !keeps_alterations && self.whole.0.get(&**path) != self.additions.0.get(&**path);
        let altered = self.altered.iter().map(|alteration| alteration.path.clone()).filter(is_lacking);
        let discarded = BTreeSet::from_iter(altered.chain(self.frozen.iter().cloned()));
        (if keeps_alterations { self.whole } else { self.additions }, discarded.into_iter().collect())
    }
}

impl Splitter<'_> {
    /// A file's text before and after, where a missing file is empty. `None` where either is no text.
    fn texts(&self, change: &Change) -> Result<Option<(String, String)>> {
        let read =
            |entry: Option<Entry>| if entry.is_none() { Ok(Some(String::new())) } else { read_text(entry, self.blobs) };
        let Some(after) = read(change.after)? else { return Ok(None) };
        Ok(read(change.before)?.map(|before| (before, after)))
    }

    /// The entry of a file that `change` would leave with `text`.
    fn entry(&self, change: &Change, (before, after): &(String, String), text: &str) -> Result<Option<Entry>> {
        Ok(match change.before.or(change.after) {
            _ if text == after => change.after,
            Some(Entry { mode, .. }) if text != before => Some(Entry { mode, hash: self.blobs.put(text.as_bytes())? }),
            _ => change.before,
        })
    }

    /// A check of which no part can be kept as an addition.
    fn altered(&self, change: &Change) -> Result<Versions> {
        let lines = self.texts(change)?.map(|(before, after)| changed_lines(&before, &after)).unwrap_or_default();
        Ok(Versions { additions: change.before, altered: Some(lines), ..Versions::of_check(change) })
    }

    fn test(&self, path: &str, change: &Change) -> Result<Versions> {
        let (texts, is_conftest) = (self.texts(change)?, configures_runner(path));
        let modes = [change.before, change.after].map(|entry| entry.map(|entry| entry.mode));
        match &texts {
            Some((_, after)) if change.before.is_none() && disarming::patches_on_load(path, after) => {
                self.altered(change)
            }
            _ if change.before.is_none() && !is_conftest => Ok(Versions::of_check(change)),
            // A `conftest.py` is kept for its fixtures, and is otherwise the runner's configuration.
            Some((before, after)) if is_conftest && before.matches("def ").count() >= after.matches("def ").count() => {
                self.altered(change)
            }
            Some(texts) if change.before.is_none() || modes[0] == modes[1] => {
                let sorted = additions::sort(path, &texts.0, &texts.1);
                let additions = self.entry(change, texts, &sorted.kept)?;
                let altered = Some(sorted.altered).filter(|lines| !lines.is_empty());
                Ok(Versions { additions, altered, ..Versions::of_check(change) })
            }
            _ => self.altered(change),
        }
    }

    fn source(&self, path: &str, change: &Change) -> Result<Versions> {
        let is_ignore_file = matches!(file_name(path), ".gitignore" | ".ignore");
        if linter_of(path).is_some_and(|linter| self.runs(linter))
            || is_ignore_file && self.hides_from_linter(path, change)?
        {
            return self.altered(change);
        }
        if Manifest::is_one(path, &self.checks.reach) {
            return self.manifest(path, change);
        }
        let may_hold_tests = [".rs", ".py", ".js", ".mjs", ".jsx", ".ts", ".mts", ".tsx", ".md", ".rst", ".txt"]
            .iter()
            .any(|ending| path.ends_with(ending));
        let texts = if may_hold_tests && self.checks.reads_inline_tests { self.texts(change)? } else { None };
        let Some(texts) =
            texts.filter(|(before, after)| self.holds_tests(path, before) || self.holds_tests(path, after))
        else {
            return Ok(Versions::of_source(change));
        };
        let parts = inline::take_apart(path, &texts.0, &texts.1);
        let altered = Some(parts.altered).filter(|lines| !lines.is_empty());
        let whole = Versions { altered, tests_new_code: parts.tests_new_code, ..Versions::of_source(change) };
        if change.before.is_none() || change.after.is_none() {
            return Ok(whole);
        }
        Ok(Versions {
            additions: self.entry(change, &texts, &parts.additions)?,
            source: self.entry(change, &texts, &parts.source)?,
            checks: if parts.checks == texts.0 { change.before } else { self.entry(change, &texts, &parts.checks)? },
            ..whole
        })
    }

    fn manifest(&self, path: &str, change: &Change) -> Result<Versions> {
        // A new package in a workspace brings its own settings, as does a project's first manifest.
        let is_new_package = file_name(path) != "pyproject.toml" && file_name(path) != "setup.cfg";
        let Some(texts) = self.texts(change)? else { return self.altered(change) };
        if change.before.is_none() && is_new_package || self.checks.start.is_empty() {
            return Ok(Versions::of_source(change));
        }
        let manifest = Manifest { path, reach: &self.checks.reach, runs: &|tool| self.runs(tool) };
        let [source, additions] = [false, true].map(|adds| manifest.without_changed_settings(&texts.0, &texts.1, adds));
        if source == texts.1 {
            return Ok(Versions::of_source(change));
        }
        Ok(Versions {
            additions: self.entry(change, &texts, &additions)?,
            source: self.entry(change, &texts, &source)?,
            altered: (additions != texts.1).then(|| changed_lines(&additions, &texts.1)),
            ..Versions::of_check(change)
        })
    }

    /// Whether a gate would run what looks like a test in this source file or document.
    fn holds_tests(&self, path: &str, text: &str) -> bool {
        let mentions = |word: &str| {
            self.checks.reach.words.iter().any(|own| own.contains(word)) || self.text_of_checks().contains(word)
        };
        let name = file_name(path).to_lowercase();
        let is_included = || {
            let lib = [folder_of(path), "src/lib.rs"].join("/");
            let lib = read_text(self.checks.start.get(lib.trim_start_matches('/')), self.blobs).ok().flatten();
            lib.is_some_and(|lib| {
                lib.lines().any(|line| line.contains("include_str!") && line.contains(file_name(path)))
            })
        };
        match path.rsplit('.').next() {
            Some("rs") => text.contains("test") || text.contains("```"),
            Some("py") => text.contains(">>> ") && mentions("doctest"),
            Some("js" | "mjs" | "jsx" | "ts" | "mts" | "tsx") => text.contains("import.meta.vitest"),
            _ if text.contains(">>> ") => {
                let is_named =
                    || reach::words(&name).all(|word| self.checks.reach.words.contains(word)) || mentions(&name);
                mentions("doctest-glob") || mentions("doctest") && is_named()
            }
            _ => text.contains("```") && is_included(),
        }
    }

    /// Whether a gate starts a tool, or one of the checks may.
    fn runs(&self, tool: &str) -> bool {
        // These are everyday words, which a test can have for other reasons.
        let is_common = matches!(tool, "fmt" | "ty" | "task" | "black" | "standard" | "hatch" | "poe");
        self.checks.reach.words.contains(tool)
            || !is_common && reach::words(self.text_of_checks()).any(|word| word == tool)
    }

    /// A file that cannot be read here has already failed the run where it was checked out.
    fn text_of_checks(&self) -> &str {
        self.text_of_checks.get_or_init(|| {
            let is_run = |path: &str| {
                !path.contains("tox.") && !path.contains("noxfile") || self.checks.reach.settings.contains(path)
            };
            let is_code = |path: &str| [".py", ".js", ".ts", ".sh"].iter().any(|ending| path.ends_with(ending));
            let mut text = String::new();
            for (path, entry) in self.checks.start.iter().map(|(path, entry)| (path.as_str(), Some(*entry))) {
                let is_manifest = matches!(file_name(path), "pyproject.toml" | "setup.cfg" | "tox.ini");
                if is_manifest || is_test(path) && is_code(path) || configures_runner(path) && is_run(path) {
                    let own = read_text(entry, self.blobs).ok().flatten().unwrap_or_default().to_lowercase();
                    // Only the options that pytest is started with count in a manifest, and no comment counts.
                    let counts = |line: &&str| {
                        let is_option =
                            line.contains("addopts") || line.trim_start_matches([' ', '"', '\'']).starts_with("--");
                        if is_manifest {
                            is_option
                        } else {
                            !line.contains('#') && !line.contains("//") && !line.contains("/*")
                        }
                    };
                    text.extend(own.split_inclusive('\n').filter(counts));
                }
            }
            text
        })
    }

    /// Some linters pass over the files that git ignores, though they are committed.
    fn hides_from_linter(&self, path: &str, change: &Change) -> Result<bool> {
        let heeds = ["ruff", "black", "prettier", "biome", "ty", "oxlint", "xo"]
            .iter()
            .any(|it| self.checks.reach.words.contains(*it));
        let Some((before, after)) = self.texts(change)?.filter(|_| heeds) else { return Ok(false) };
        let mut rules = GitignoreBuilder::new(folder_of(path));
        for line in after.lines().filter(|line| before.lines().all(|old| old != *line)) {
            // Git, too, passes over a line that is no pattern.
            let _ = rules.add_line(None, line);
        }
        let (Ok(rules), start) = (rules.build(), &self.checks.start) else { return Ok(false) };
        let mut files = start.iter().map(|(file, _)| file.as_str()).filter(|file| file.starts_with(folder_of(path)));
        Ok(files.any(|file| rules.matched_path_or_any_parents(file, false).is_ignore()))
    }
}

fn changed_lines(before: &str, after: &str) -> Vec<String> {
    let [old, new] = [before, after].map(|text| Vec::from_iter(text.lines()));
    let marked = |edit: lines::Edit| {
        let removed = old[edit.old].iter().map(|line| format!("-{line}"));
        removed.chain(new[edit.new].iter().map(|line| format!("+{line}"))).collect::<Vec<_>>()
    };
    lines::edits(&old, &new).into_iter().flat_map(marked).collect()
}
