//! Python: which runner, and in which environment.

use std::path::PathBuf;

use super::requirements::{self, Requirements};
use super::{Folder, Suite, each};
use crate::terminal::quoted;

pub const MANIFESTS: [&str; 8] =
    ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "pytest.ini", "tox.ini", "manage.py"];
/// How many test files are read to tell their style.
const SAMPLED: usize = 50;

/// How Python is started, and what makes that possible.
struct Environment {
    python: String,
    setup: Option<String>,
    has_pytest: bool,
    /// What the user's own install has built among the sources.
    built: Vec<String>,
}

pub fn suite(folder: &Folder) -> Option<Suite> {
    let tests: Vec<&str> = folder.files().filter(|path| is_test(path)).collect();
    let sample: String = tests.iter().take(SAMPLED).map(|path| format!("\n{}", folder.text(path))).collect();
    let names_pytest = |file: &&str| folder.text(file).contains("pytest");
    let configured = MANIFESTS.into_iter().chain(requirements::LISTS).find(names_pytest);
    let configured = configured.or(folder.first(&["pytest.ini", ".pytest.ini", "conftest.py", "tests/conftest.py"]));
    let sign = configured.or(tests.first().copied())?;
    let has_functions = ["\ndef test", "\nasync def test", "import pytest"].iter().any(|mark| sample.contains(mark));
    let has_cases = sample.contains("unittest") || sample.contains("TestCase");
    let needs_pytest = configured.is_some() || has_functions || !has_cases && sample.contains("def test");
    let Environment { python, setup, has_pytest, built } = environment(folder, needs_pytest);
    let suite = if configured.is_none() && folder.has("manage.py") {
        Suite::new("manage.py", &format!("{python} manage.py test"))
    } else if needs_pytest || has_cases && has_pytest && tests.iter().all(|path| is_collected(path)) {
        let (ignored, warning) = without_submodules(folder, &tests);
        let suite = Suite::new(sign, &format!("{python} -m pytest -q{ignored}"));
        Suite { missing: (!has_pytest).then(|| "pytest".into()), warning, ..suite }
    } else if has_cases {
        Suite::new(sign, &format!("{python} -m unittest{}", discovery(folder, sign)))
    } else {
        each(&python, &tests)?
    };
    Some(Suite { setup, keep: built, ..suite })
}

fn is_test(path: &str) -> bool {
    is_collected(path) || matches!(path.rsplit('/').next(), Some("test.py" | "tests.py"))
}

/// Whether pytest finds the file unasked.
fn is_collected(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
}

/// unittest looks only in packages, and only at files called `test*.py`.
fn discovery(folder: &Folder, test: &str) -> String {
    let outside =
        test.rsplit_once('/').map(|(place, _)| place).filter(|place| !folder.has(&format!("{place}/__init__.py")));
    let place = outside.map(|place| format!(" -s {}", quoted(place))).unwrap_or_default();
    let pattern = if test.ends_with("_test.py") { " -p '*_test.py'" } else { "" };
    if place.is_empty() && pattern.is_empty() { place } else { format!(" discover{place}{pattern}") }
}

/// The options that leave out the test files which read a submodule that is not checked out, and what to say of it.
fn without_submodules(folder: &Folder, tests: &[&str]) -> (String, Option<String>) {
    let modules = folder.text(".gitmodules");
    let paths = modules.lines().filter_map(|line| Some(line.trim().strip_prefix("path")?.split_once('=')?.1.trim()));
    let absent = paths.filter(|path| folder.is_empty(path)).filter_map(|path| path.rsplit('/').next());
    let absent: Vec<&str> = absent.collect();
    let reads_one = |test: &&&str| absent.iter().any(|name| folder.text(test).contains(name));
    let ignored: Vec<String> = tests.iter().filter(reads_one).map(|test| quoted(test)).collect();
    if ignored.is_empty() || ignored.len() == tests.len() {
        return (String::new(), None);
    }
    let warning = format!(
        "G2 leaves out {}, for want of the submodule {}. To run all tests, use `git submodule update --init` and \
         take `--ignore` out of the harness",
        ignored.join(", "),
        absent.join(", ")
    );
    (ignored.iter().map(|test| format!(" --ignore={test}")).collect(), Some(warning))
}

/// The project's own environment or else the one on PATH, if it has what the tests need. Else a new one.
fn environment(folder: &Folder, needs_pytest: bool) -> Environment {
    let needs = Requirements::of(folder, needs_pytest);
    let own = [".venv", "venv"].into_iter().find(|name| folder.has(&format!("{name}/pyvenv.cfg")));
    let on_path = || Some(folder.program("python3")?.parent()?.parent()?.to_owned());
    let prefix: Option<PathBuf> = own.map(|name| folder.path(name)).or_else(on_path);
    let installed = prefix.as_deref().and_then(requirements::installed);
    // Behind a version manager's shims no packages can be seen. One that pipx put on PATH cannot be imported.
    let has_script = own.is_none() && folder.program("python3").is_some_and(|it| it.with_file_name("pytest").exists());
    let is_enough = match &installed {
        Some(installed) => needs.are_among(installed),
        None => own.is_some() || needs.are_none() || needs.is_only_pytest() && (has_script || prefix.is_none()),
    };
    let setup = (!is_enough).then(|| needs.setup(folder));
    let python = own.filter(|_| is_enough).or(setup.as_ref().map(|_| ".venv"));
    let python = python.map_or("python3".into(), |name| format!("{name}/bin/python"));
    let has_src = folder.files().any(|path| path.starts_with("src/") && path.ends_with(".py"));
    let is_editable = setup.is_some() && needs.is_package;
    Environment {
        python: if has_src && !is_editable { format!("PYTHONPATH=src:$PYTHONPATH {python}") } else { python },
        has_pytest: if is_enough { installed.map_or(has_script, |all| all.contains("pytest")) } else { needs_pytest },
        built: if is_enough { needs.built(folder) } else { Vec::new() },
        setup,
    }
}
