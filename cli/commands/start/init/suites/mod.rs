//! Finding the commands that run a project's tests.

mod javascript;
mod python;
mod requirements;

use super::folder::Folder;
use crate::terminal::quoted;

/// Where runners that `pipe` does not know are told to write a report. What a gate leaves behind is dropped.
const REPORT: &str = "junit.xml";
/// Parts of a project that get a gate of their own.
const MOST_PARTS: usize = 4;
const NOT_PARTS: [&str; 7] = ["docs", "doc", "examples", "example", "third_party", "test", "tests"];

/// A file that pins the version of a tool, and the command that heeds it.
type Pinned = (&'static str, &'static str);
/// Projects that one file gives away: that file, and the command.
const PLAIN: [(&str, &str, Option<Pinned>); 9] = [
    ("pom.xml", "mvn -B -q test", Some(("mvnw", "./mvnw -B -q test"))),
    ("build.gradle", "gradle test", Some(("gradlew", "./gradlew test"))),
    ("build.gradle.kts", "gradle test", Some(("gradlew", "./gradlew test"))),
    (".rspec", "rspec", Some(("Gemfile", "bundle exec rspec"))),
    ("mix.exs", "mix test", None),
    ("Package.swift", "swift test", None),
    ("build.zig", "zig build test", None),
    ("deno.json", "deno test", None),
    ("build.sbt", "sbt test", None),
];

#[derive(Debug, Clone, Default)]
pub struct Suite {
    /// What gave it away.
    pub sign: String,
    /// The command as a person would type it.
    pub plain: String,
    /// The gate's command, and the report that it writes.
    pub run: String,
    pub junit: Option<String>,
    pub setup: Option<String>,
    /// Files that git ignores and the tests need.
    pub keep: Vec<String>,
    pub warning: Option<String>,
    /// A program that it needs, and PATH lacks.
    pub missing: Option<String>,
}

impl Suite {
    fn new(sign: &str, command: &str) -> Self {
        Self { sign: sign.into(), plain: command.into(), run: command.into(), ..Self::default() }
    }

    fn reporting(self, run: String) -> Self {
        Self { run, junit: Some(REPORT.into()), ..self }
    }

    fn needing(self, folder: &Folder, program: &str) -> Self {
        Self { missing: folder.program(program).is_none().then(|| program.into()), ..self }
    }

    /// For a command that starts with its program.
    fn of_program(folder: &Folder, sign: &str, command: &str) -> Self {
        Self::new(sign, command).needing(folder, command.split(' ').next().unwrap_or(command))
    }

    fn within(self, part: &str) -> Self {
        let enter = |command: &str| format!("cd {} && {command}", quoted(&format!("./{part}")));
        Self {
            sign: format!("{} in {part}", self.sign),
            plain: enter(&self.plain),
            run: enter(&self.run),
            junit: self.junit.map(|report| format!("{part}/{report}")),
            setup: self.setup.map(|setup| format!("({})", enter(&setup))),
            keep: self.keep.iter().map(|path| format!("{part}/{path}")).collect(),
            ..self
        }
    }
}

/// The suites at the top, or else those of the folders there, or else whatever runs tests at all.
pub fn find(folder: &Folder) -> Vec<Suite> {
    let mut suites = declared(folder);
    if suites.is_empty() {
        suites.extend(recipe(folder));
    }
    if suites.is_empty() {
        let parts = folder.children().filter(|(name, _)| !NOT_PARTS.contains(name));
        let parts =
            parts.map(|(name, part)| Vec::from_iter(declared(&part).into_iter().map(|suite| suite.within(name))));
        suites.extend(parts.filter(|suites| !suites.is_empty()).take(MOST_PARTS).flatten());
    }
    if suites.is_empty() {
        suites.extend(python::suite(folder).or_else(|| javascript::loose(folder)).or_else(|| shell_scripts(folder)));
    }
    suites
}

/// Those of projects with a manifest.
fn declared(folder: &Folder) -> Vec<Suite> {
    let python = folder.first(&python::MANIFESTS).and_then(|_| python::suite(folder));
    let plain = PLAIN.iter().find(|(sign, ..)| folder.has(sign)).map(|(sign, command, pinned)| {
        let pinned = pinned.filter(|(file, _)| folder.has(file));
        Suite::of_program(folder, sign, pinned.map_or(command, |(_, command)| command))
    });
    let others = [python, javascript::suite(folder), go(folder), php(folder), dotnet(folder), cmake(folder), plain];
    rust(folder).into_iter().chain(others.into_iter().flatten()).collect()
}

fn rust(folder: &Folder) -> Vec<Suite> {
    if !folder.has("Cargo.toml") {
        return Vec::new();
    }
    let manifest = folder.text("Cargo.toml");
    let all =
        if manifest.lines().any(|line| line.trim_start().starts_with("[workspace")) { " --workspace" } else { "" };
    let suite = Suite::of_program(folder, "Cargo.toml", &format!("cargo test{all}"));
    // `cargo test` runs the doctests too. Tests that are set up for nextest may need a process each.
    if !folder.has(".config/nextest.toml") || folder.program("cargo-nextest").is_none() {
        return vec![suite];
    }
    let has_library =
        folder.files().any(|path| path == "src/lib.rs" || !all.is_empty() && path.ends_with("/src/lib.rs"));
    let has_examples = has_library && !manifest.contains("cdylib") && !manifest.contains("staticlib");
    let examples = has_examples.then(|| Suite::new("the library", &format!("cargo test{all} --doc")));
    [Suite::new(".config/nextest.toml", &format!("cargo nextest run{all}"))].into_iter().chain(examples).collect()
}

fn go(folder: &Folder) -> Option<Suite> {
    Some(Suite::of_program(folder, folder.first(&["go.mod"])?, "go test ./..."))
}

fn php(folder: &Folder) -> Option<Suite> {
    let suite =
        Suite::new(folder.first(&["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"])?, "vendor/bin/phpunit");
    let suite = suite.reporting(format!("vendor/bin/phpunit --log-junit {REPORT}")).needing(folder, "composer");
    Some(Suite { setup: Some("composer install --no-interaction".into()), ..suite })
}

fn dotnet(folder: &Folder) -> Option<Suite> {
    let is_project =
        |path: &&str| !path.contains('/') && [".sln", ".slnx", ".csproj"].iter().any(|it| path.ends_with(it));
    Some(Suite::of_program(folder, folder.files().find(is_project)?, "dotnet test"))
}

fn cmake(folder: &Folder) -> Option<Suite> {
    let lists = folder.text("CMakeLists.txt").to_lowercase();
    let command =
        "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure --no-tests=error";
    let has_tests = lists.contains("enable_testing") || lists.contains("include(ctest");
    has_tests.then(|| Suite::of_program(folder, "CMakeLists.txt", command))
}

/// A `test` or `check` target.
fn recipe(folder: &Folder) -> Option<Suite> {
    let files = [
        ("GNUmakefile", "make"),
        ("Makefile", "make"),
        ("makefile", "make"),
        ("justfile", "just"),
        ("Justfile", "just"),
    ];
    let made = files.into_iter().find_map(|(file, program)| {
        let text = folder.text(file);
        let rules =
            || text.lines().filter(|line| !line.starts_with(['\t', ' ', '#'])).filter_map(|line| line.split_once(':'));
        let has = |target: &&str| {
            rules().any(|(names, rest)| {
                !rest.starts_with('=') && !names.contains('=') && names.split(' ').any(|it| it == *target)
            })
        };
        ["test", "tests", "check"].into_iter().find(has).map(|target| (file, format!("{program} {target}")))
    });
    let rake = || {
        folder
            .text("Rakefile")
            .contains("TestTask")
            .then(|| ("Rakefile", format!("{}rake test", if folder.has("Gemfile") { "bundle exec " } else { "" })))
    };
    made.or_else(rake).map(|(file, command)| Suite::of_program(folder, file, &command))
}

fn shell_scripts(folder: &Folder) -> Option<Suite> {
    let runner = folder.first(&["test.sh", "run_tests.sh", "run-tests.sh", "scripts/test.sh"]);
    let tests = || folder.files().filter(|path| path.starts_with("tests/test") && path.ends_with(".sh")).collect();
    let scripts: Vec<&str> = runner.map_or_else(tests, |runner| vec![runner]);
    let uses_bash = |script: &&str| folder.text(script).lines().next().is_some_and(|line| line.contains("bash"));
    each(if scripts.iter().any(uses_bash) { "bash" } else { "sh" }, &scripts)
}

/// Runs scripts one after another.
fn each(interpreter: &str, scripts: &[&str]) -> Option<Suite> {
    let words: Vec<String> = scripts.iter().map(|script| quoted(script)).collect();
    let command = match &words[..] {
        [only] => format!("{interpreter} {only}"),
        _ => format!("for script in {}; do {interpreter} \"$script\" || exit; done", words.join(" ")),
    };
    Some(Suite::new(scripts.first()?, &command))
}
