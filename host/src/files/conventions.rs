//! What the tools of each language call their files. In these tables `*` stands for any part of one name.

use std::sync::LazyLock;

use super::tree::{ancestors, file_name};

const TEST_FOLDERS: &str = "test tests Test Tests __tests__ __snapshots__ __mocks__ testdata e2e *.Tests androidTest \
    fixtures __fixtures__ test_data test-data test_fixtures test-fixtures golden goldens snapshots expected cassettes";
const TEST_FILES: &str = "test_* test-* test.* tests.* *_test.* *_tests.* *-test.* *.test.* *.spec.* *_spec.* \
    *_unittest.* *Test.* *Tests.* *Spec.scala *Spec.groovy *Spec.kt *Spec.hs *IT.java *.cy.* *.bats *.feature *.snap \
    *.t run_tests.* run-tests.* runtests.* *.golden *.golden.* *.expected *.expected.* *.approved.* *.ambr \
    expected*.txt expected*.json expected*.out expected*.csv *expected.txt *expected.json *expected.out *expected.csv \
    golden*.txt golden*.json *golden.txt *golden.json";
/// A file that is named like a test and ends so is only about tests.
const PROSE: &str = "*.md *.rst *.adoc";
/// A folder called `spec` holds tests in these languages, and a specification elsewhere.
const SPEC_FILES: &str = "*.rb *.js *.mjs *.ts *.lua *.cr";

const RUNNER_FILES: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py \
    .coveragerc sitecustomize.* usercustomize.* *.pth jest.config.* jest.setup.* vitest.config.* vitest.workspace.* \
    vitest.setup.* playwright.config.* cypress.config.* karma.conf.* ava.config.* .mocharc* .nycrc* .c8rc* .taprc \
    .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs bunfig.toml .rspec phpunit.xml phpunit.xml.dist phpunit.dist.xml \
    junit-platform.properties testng.xml *.runsettings";
const RUNNER_FOLDERS: &str = "sitecustomize usercustomize *.dist-info";
/// Configuration that is known by its folder and its name.
pub const RUNNER_PATHS: [&str; 5] =
    [".cargo/config.toml", ".cargo/config", ".config/nextest.toml", ".mvn/maven.config", ".mvn/jvm.config"];
/// Each linter, by the word that starts it, with the files that configure it.
const LINTER_FILES: [(&str, &str); 24] = [
    ("ruff", "ruff.toml .ruff.toml"),
    ("flake8", ".flake8"),
    ("pycodestyle", ".pycodestyle"),
    ("isort", ".isort.cfg"),
    ("mypy", "mypy.ini .mypy.ini"),
    ("pyright", "pyrightconfig.json"),
    ("ty", "ty.toml"),
    ("pylint", ".pylintrc pylintrc pylintrc.toml .pylintrc.toml"),
    ("bandit", ".bandit"),
    ("pre-commit", ".pre-commit-config.yaml"),
    ("eslint", ".eslintrc* eslint.config.* .eslintignore"),
    ("xo", ".xo-config* xo.config.*"),
    ("oxlint", ".oxlintrc*"),
    ("prettier", ".prettierrc* prettier.config.* .prettierignore .editorconfig"),
    ("biome", "biome.json biome.jsonc"),
    ("stylelint", ".stylelintrc* stylelint.config.* .stylelintignore"),
    ("tsc", "tsconfig*.json jsconfig.json"),
    ("clippy", "clippy.toml .clippy.toml"),
    ("fmt", "rustfmt.toml .rustfmt.toml"),
    ("golangci-lint", ".golangci.*"),
    ("staticcheck", "staticcheck.conf"),
    ("rubocop", ".rubocop*.yml"),
    ("shellcheck", ".shellcheckrc shellcheckrc"),
    ("markdownlint", ".markdownlint*"),
];
/// `python -m NAME` takes a module of this name from the working folder before the installed one.
const RUNNER_MODULES: &str = "pytest _pytest pluggy iniconfig unittest doctest nose2 tox nox coverage \
    ruff mypy flake8 pylint pyright black isort";

const LITTER: &str = "__pycache__ *.pyc *.pyo .pytest_cache .mypy_cache .ruff_cache .hypothesis .coverage .coverage.* \
    .nyc_output .eslintcache .DS_Store";
const INSTALLATIONS: &str = "node_modules *.egg-info .tox .nox .gradle";
/// A folder that holds one of these is a virtual environment or a tool's cache.
pub const TOOL_FOLDER_MARKS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

const MANIFESTS: &str = "package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml \
    pnpm-workspace.yaml bun.lock bun.lockb deno.json deno.lock .npmrc .nvmrc pyproject.toml setup.py setup.cfg \
    requirements*.txt *requirements.txt constraints*.txt uv.lock poetry.lock pdm.lock pylock.toml Pipfile Pipfile.lock \
    environment.yml pixi.toml pixi.lock .python-version Cargo.toml Cargo.lock rust-toolchain* go.mod go.sum go.work \
    Gemfile Gemfile.lock *.gemspec composer.json composer.lock pom.xml *.gradle *.gradle.kts *.csproj \
    packages.lock.json mix.exs mix.lock pubspec.yaml pubspec.lock Package.swift Package.resolved .tool-versions";

/// A table, taken apart once so that asking it about every file of a large tree is cheap.
struct Names(Vec<(Letters, Vec<&'static str>)>);

/// The bytes of some text as a set, in which bytes 128 apart count as one. It rules out most patterns in one step.
type Letters = u128;

fn letters(text: &str) -> Letters {
    text.bytes().fold(0, |letters, byte| letters | 1 << (byte % 128))
}

impl Names {
    fn new(table: &'static str) -> Self {
        let patterns = table.split_whitespace().map(|pattern| Vec::from_iter(pattern.split('*')));
        Self(patterns.map(|pieces| (letters(&pieces.concat()), pieces)).collect())
    }

    fn has(&self, name: &str) -> bool {
        let lacking = !letters(name);
        self.0.iter().filter(|(needed, _)| needed & lacking == 0).any(|(_, pieces)| match pieces[..] {
            [whole] => name == whole,
            [first, last] => name.strip_prefix(first).is_some_and(|rest| rest.ends_with(last)),
            [_, middle, ..] => name.contains(middle),
            [] => false,
        })
    }
}

macro_rules! listed {
    ($table:ident, $name:expr) => {{
        static NAMES: LazyLock<Names> = LazyLock::new(|| Names::new($table));
        NAMES.has($name)
    }};
}

pub fn is_test(path: &str) -> bool {
    tests_among([path]).next().is_some()
}

/// The tests among `paths`, each with the outermost folder of tests that holds it. Neighbours share the work.
pub fn tests_among<'a>(paths: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let (mut folder, mut of_tests, mut of_specs) = ("", None, None);
    paths.into_iter().filter_map(move |path| {
        let name = file_name(path);
        if std::mem::replace(&mut folder, &path[..path.len() - name.len()]) != folder {
            let outermost = |holds: fn(&str) -> bool| ancestors(path).find(|folder| holds(file_name(folder)));
            of_tests = outermost(|name| listed!(TEST_FOLDERS, name));
            of_specs = outermost(|name| name == "spec" || listed!(TEST_FOLDERS, name));
        }
        let holder = if of_specs.is_some() && listed!(SPEC_FILES, name) { of_specs } else { of_tests };
        (holder.is_some() || (listed!(TEST_FILES, name) && !listed!(PROSE, name))).then_some((path, holder))
    })
}

pub fn configures_runner(path: &str) -> bool {
    // On a file system that folds case, `Conftest.py` is found as `conftest.py`.
    let path = &path.to_ascii_lowercase();
    let ends_in = |end| path.strip_suffix(end).is_some_and(|rest: &str| rest.is_empty() || rest.ends_with('/'));
    listed!(RUNNER_FILES, file_name(path))
        || path.split('/').any(|name| listed!(RUNNER_FOLDERS, name))
        || RUNNER_PATHS.into_iter().any(ends_in)
}

/// The linter that `path` configures.
pub fn linter_of(path: &str) -> Option<&'static str> {
    static LINTERS: LazyLock<[(&str, Names); LINTER_FILES.len()]> =
        LazyLock::new(|| LINTER_FILES.map(|(linter, files)| (linter, Names::new(files))));
    LINTERS.iter().find(|(_, files)| files.has(file_name(path))).map(|(linter, _)| *linter)
}

/// Whether `python -m NAME` names a test runner or a linter.
pub fn is_python_tool(name: &str) -> bool {
    listed!(RUNNER_MODULES, name)
}

/// The file or package at `path` that Python would import in place of a test runner.
pub fn runner_module(path: &str) -> Option<&str> {
    let inner = path.strip_prefix("src/").unwrap_or(path);
    let name = inner.split('/').next()?;
    let (module, ending) = name.split_once('.').unwrap_or((name, "py"));
    let shadows = listed!(RUNNER_MODULES, module) && (ending == "py" || ending.ends_with("so"));
    shadows.then(|| &path[..path.len() - inner.len() + name.len()])
}

/// Names that no tree or patch ever holds.
pub fn is_reserved(name: &str) -> bool {
    name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case(".pipe")
}

/// What tools drop as they run, and nobody misses.
pub fn is_litter(name: &str) -> bool {
    listed!(LITTER, name)
}

/// What package managers make. It belongs to a project only where it is committed.
pub fn is_installation(name: &str) -> bool {
    listed!(INSTALLATIONS, name)
}

/// Whether `path` says what to install.
pub fn is_manifest(path: &str) -> bool {
    listed!(MANIFESTS, file_name(path)) || (path.ends_with(".txt") && path.contains("requirements/"))
}

/// A list to which every change adds its own entry.
pub fn is_changelog(path: &str) -> bool {
    let name = super::tree::file_name(path).to_lowercase();
    let (stem, ending) = name.split_once('.').unwrap_or((&name, ""));
    ["changelog", "changes", "history", "news", "releasenotes", "release-notes", "release_notes"].contains(&stem)
        && ["", "md", "rst", "txt", "adoc"].contains(&ending)
}
