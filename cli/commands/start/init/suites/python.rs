//! Python: which runner, and in which environment.

use super::{Folder, REPORT, Suite, each};
use crate::terminal::quoted;

pub const MANIFESTS: [&str; 8] =
    ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "pytest.ini", "tox.ini", "manage.py"];
const REQUIREMENTS: [&str; 4] =
    ["requirements.txt", "requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt"];
/// How many test files are read to tell their style.
const SAMPLED: usize = 50;

/// How Python is started, and what makes that possible.
struct Environment {
    python: String,
    setup: Option<String>,
    has_pytest: bool,
}

pub fn suite(folder: &Folder) -> Option<Suite> {
    let tests: Vec<&str> = folder.files().filter(|path| is_test(path)).collect();
    let sample: String = tests.iter().take(SAMPLED).map(|path| format!("\n{}", folder.text(path))).collect();
    let names_pytest = |file: &&str| folder.text(file).contains("pytest");
    let configured = MANIFESTS.into_iter().chain(REQUIREMENTS).find(names_pytest);
    let configured = configured.or(folder.first(&["pytest.ini", ".pytest.ini", "conftest.py", "tests/conftest.py"]));
    let sign = configured.or(tests.first().copied())?;
    let has_functions = ["\ndef test", "\nasync def test", "import pytest"].iter().any(|mark| sample.contains(mark));
    let has_cases = sample.contains("unittest") || sample.contains("TestCase");
    let needs_pytest = configured.is_some() || has_functions || !has_cases && sample.contains("def test");
    let Environment { python, setup, has_pytest } = environment(folder, needs_pytest);
    let suite = if configured.is_none() && folder.has("manage.py") {
        Suite::new("manage.py", &format!("{python} manage.py test"))
    } else if needs_pytest || has_cases && has_pytest && tests.iter().all(|path| is_collected(path)) {
        let command = format!("{python} -m pytest -q");
        let suite = Suite::new(sign, &command).reporting(format!("{command} --junitxml={REPORT}"));
        Suite { missing: (!has_pytest).then(|| "pytest".into()), ..suite }
    } else if has_cases {
        Suite::new(sign, &format!("{python} -m unittest{}", discovery(folder, sign)))
    } else {
        each(&python, &tests)?
    };
    Some(Suite { setup, ..suite })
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

fn environment(folder: &Folder, needs_pytest: bool) -> Environment {
    let own = [".venv", "venv"].into_iter().find(|name| folder.has(&format!("{name}/pyvenv.cfg")));
    let is_active =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().any(|name| std::env::var_os(name).is_some_and(|it| !it.is_empty()));
    let setup = if own.is_some() || is_active { None } else { installation(folder, needs_pytest) };
    let (python, has_pytest) = match (own, &setup) {
        (Some(name), _) => (format!("{name}/bin/python"), folder.has(&format!("{name}/bin/pytest"))),
        (None, Some(_)) => (".venv/bin/python".to_owned(), needs_pytest),
        (None, None) => {
            // One that pipx put on PATH cannot be imported.
            let beside = |python: std::path::PathBuf| python.with_file_name("pytest").exists();
            ("python3".to_owned(), folder.program("python3").is_some_and(beside))
        }
    };
    let has_src = folder.files().any(|path| path.starts_with("src/") && path.ends_with(".py"));
    let python = if has_src { format!("PYTHONPATH=src:$PYTHONPATH {python}") } else { python };
    Environment { python, setup, has_pytest }
}

/// Makes `.venv` in the workspace, for a project that has dependencies and no environment.
fn installation(folder: &Folder, needs_pytest: bool) -> Option<String> {
    let locks = [
        ("uv.lock", "uv sync --all-extras"),
        ("poetry.lock", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras"),
        ("Pipfile.lock", "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev"),
    ];
    if let Some((_, command)) = locks.into_iter().find(|(lock, _)| folder.has(lock)) {
        return Some(command.into());
    }
    let lists = REQUIREMENTS.into_iter().filter(|file| !folder.text(file).trim().is_empty());
    let mut wanted: Vec<String> = lists.map(|file| format!("-r {file}")).collect();
    let project = folder.text("pyproject.toml").replace(' ', "");
    if project.contains("\ndependencies=[") && !project.contains("\ndependencies=[]") {
        wanted.push("-e .".into());
    }
    let pytest = if needs_pytest { " pytest" } else { "" };
    (!wanted.is_empty())
        .then(|| format!("python3 -m venv .venv && .venv/bin/pip install -q {}{pytest}", wanted.join(" ")))
}
