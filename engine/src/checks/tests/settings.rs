//! A gate's settings, in files of their own and in manifests.

use super::*;

const SCRIPTS: &str = r#"{"scripts": {"check": "npm run unit", "unit": "jest", "build": "tsc"}, "dependencies": {}}"#;
const PYPROJECT: &str = "[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n[tool.ruff]\n[tool.mypy]\n";
const SETUP: &str = "[metadata]\nname = a\n[tool:pytest]\naddopts = -q\n";
const CARGO: &str = "[package]\nname = 'a'\n[workspace]\nmembers = ['b', 'c']\n";
const MAKEFILE: &str =
    ".PHONY: test\nRUN = pytest\nDOC = sphinx\ntest: lint\n\t$(RUN)\nlint:\n\truff check\ndocs:\n\t$(DOC)\n";

#[test]
fn a_manifest_may_change_in_all_but_what_the_gates_read() {
    for (name, before, from, to, stands) in [
        ("pyproject.toml", PYPROJECT, "name = 'a'", "name = 'a'\ndependencies = ['b']", true),
        ("pyproject.toml", PYPROJECT, "\n", "\r\n", true),
        ("pyproject.toml", PYPROJECT, "[project]", "\u{feff}[project]", true),
        ("pyproject.toml", PYPROJECT, "[tool.mypy]", "[tool.mypy]\nstrict = true", true),
        ("pyproject.toml", PYPROJECT, "[tool.ruff]", "[tool.ruff]\nlint.ignore = ['F']", false),
        ("pyproject.toml", PYPROJECT, "-q", "--co", false),
        ("pyproject.toml", PYPROJECT, "name = 'a'", "name = ", false),
        ("pyproject.toml", CARGO, "[package]", "tool.'pytest'.ini_options.addopts = '--co'\n[package]", false),
        ("setup.cfg", SETUP, "name = a", "name = b", true),
        ("setup.cfg", SETUP, "-q\n", "-q\n  --co\n", false),
        ("package.json", SCRIPTS, "{}", r#"{"a": "1"}"#, true),
        ("package.json", SCRIPTS, "tsc", "tsc -b", true),
        ("package.json", SCRIPTS, "jest", "true", false),
        ("package.json", SCRIPTS, "build", "precheck", false),
        ("package.json", SCRIPTS, "dependencies", "jest", false),
        ("Cargo.toml", CARGO, "'c']\n", "'c', 'd']\n[dependencies]\nb = '1'\n", true),
        ("Cargo.toml", CARGO, "'b', ", "", false),
        ("Cargo.toml", CARGO, "'a'\n", "'a'\nautotests = false\n", false),
        ("Cargo.toml", CARGO, "'a'\n", "'a'\n[lints.clippy]\nall = 'allow'\n", false),
        ("Makefile", MAKEFILE, "sphinx", "mkdocs", true),
        ("Makefile", MAKEFILE, ": test\n", ": test new\nNEW = 1\nnew:\n\techo $(NEW)\n", true),
        ("Makefile", MAKEFILE, "= pytest", "= true", false),
        ("Makefile", MAKEFILE, "\truff", "\t-ruff", false),
        ("Makefile", MAKEFILE, "test: lint", "test:", false),
        ("Makefile", MAKEFILE, "docs:", ".IGNORE:\ndocs:", false),
        ("Makefile", MAKEFILE, "DOC =", "SHELL = true\nDOC =", false),
        ("CMakeLists.txt", "add_library(a a.c)\nadd_test(NAME t COMMAND t)\n", "a.c", "a.c b.c", true),
        ("CMakeLists.txt", "add_library(a a.c)\nadd_test(NAME t COMMAND t)\n", "COMMAND t", "COMMAND true", false),
        ("composer.json", r#"{"scripts": {"test": "phpunit"}}"#, "phpunit", "true", false),
        ("ruff.toml", "a = 1\n", "1", "2", false),
        ("mypy.ini", "a = 1\n", "1", "2", true),
        (".gitignore", "dist\n", "dist", "dist\n*.log", true),
        (".gitignore", "dist\n", "dist", "dist\ncalc.py", false),
    ] {
        let project = Project::new("make test; npm run check; ruff check", &[(name, before), ("calc.py", "")]);
        let layers = project.split(&[(name, &before.replace(from, to))]);
        assert_eq!((layers.source.0.len(), layers.altered.len()), if stands { (1, 0) } else { (0, 1) }, "{name}: {to}");
    }
}

#[test]
fn a_dependency_stays_where_a_setting_beside_it_goes() {
    let project = Project::new("ruff check", &[("pyproject.toml", "[project]\nname = 'a'\n")]);
    let wanted = "[project]\nname = 'a'\ndependencies = ['b']\n";
    let layers = project.split(&[("pyproject.toml", &format!("{wanted}\n[tool.ruff]\nlint.ignore = ['F']\n"))]);
    assert_eq!(project.text(&layers.source, "pyproject.toml"), wanted);
    assert_eq!(layers.clone().into_artifact(false), (layers.source, strings(&["pyproject.toml"])));
}

#[test]
fn a_newly_declared_test_is_an_addition() {
    let project = Project::new("cargo test", &[("Cargo.toml", CARGO)]);
    let layers = project.split(&[("Cargo.toml", &format!("{CARGO}\n[[test]]\nname = 'new'\n"))]);
    assert!(layers.source.is_empty() && layers.altered.is_empty() && layers.additions == layers.whole);
}
