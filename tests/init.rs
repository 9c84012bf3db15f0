//! `pipe init`. The agents here are empty files on a PATH of their own, and none is run.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use rig::{FIX, Project};

type Files<'a> = &'a [(&'a str, &'a str)];

/// A folder of `files`, with nothing on PATH but `programs`.
fn folder(files: Files<'_>, programs: &[&str]) -> Project {
    let mut project = Project::empty();
    files.iter().for_each(|(path, text)| _ = project.write(path, text));
    let bin = project.top.join("tools");
    fs::create_dir(&bin).unwrap();
    for program in programs {
        fs::write(bin.join(program), "").unwrap();
        fs::set_permissions(bin.join(program), fs::Permissions::from_mode(0o755)).unwrap();
    }
    project.set("PATH", bin);
    project
}

/// What `pipe check` makes of the harness that `init` writes.
#[track_caller]
fn init(project: &Project, description: &str) -> Value {
    project.pipe(&["init", description]).exits(0);
    project.pipe(&["check", "--json"]).exits(0).one()
}

fn blocks(description: &str) -> Value {
    init(&folder(&[], &[]), description)["blocks"].clone()
}

#[test]
fn the_description_decides_who_approves() {
    for (description, expected) in [
        ("", json!(["history", "gates"])),
        ("Unattended trading signals, decided in seconds", json!(["constraints", "history", "gates"])),
        (
            "Clinical research briefs that a doctor must review",
            json!(["constraints", "wiki", "history", "gates", "human"]),
        ),
        ("Payments code", json!(["constraints", "history", "gates", "human"])),
        ("Payments code, with no human review", json!(["constraints", "history", "gates"])),
        ("Runs overnight; I approve in the morning", json!(["history", "gates", "human"])),
    ] {
        assert_eq!(blocks(description), expected, "{description}");
    }
}

#[test]
fn the_description_becomes_a_prior_and_each_choice_quotes_it() {
    let project = folder(&[("AGENTS.md", "Be brief.")], &[]);
    let said = project
        .pipe(&["init", "Daily", "tickets", "in", "a", "legacy", "monorepo,", "cheaply", "--json"])
        .exits(0)
        .one();
    assert!(
        said["reasons"]
            .as_array()
            .unwrap()
            .iter()
            .any(|reason| reason["why"].as_str().unwrap().starts_with("\"legacy\""))
    );
    let evolve = &project.pipe(&["check", "--json"]).exits(0).one()["harness"]["evolve"];
    assert_eq!(
        evolve,
        &json!({"texts": ["AGENTS.md"], "objective": "tokens", "priors": {"context": 0.4, "history": 0.6, "wiki": 0.6}})
    );
}

#[test]
fn a_word_that_gives_two_traits_is_quoted_once() {
    let said = folder(&[], &[]).pipe(&["init", "nightly"]).exits(0).out;
    assert!(said.contains("prior for history: 0.8") && said.contains("to 1: \"nightly\" +0.8\n"), "{said}");
}

#[test]
fn any_description_stays_a_comment() {
    let every_trait = "urgent cheap daily clinical research, teaching tricky legacy proofs unattended, must review";
    for description in
        [every_trait, "teach research", "x\nagent: 7\r\u{85}a: [\u{2028}\u{ffff}\x1b[2J {{ y }} #", &"é ".repeat(9000)]
    {
        let project = folder(&[("SEED.md", "Purpose."), ("AGENTS.md", "Rules.")], &[]);
        assert_eq!(init(&project, description)["harness"]["agent"]["kind"], "claude");
        let written = project.read("harness.yaml");
        assert!(written.lines().count() < 70 && written.len() < 2000, "{written}");
    }
}

#[test]
fn nothing_is_overwritten() {
    for name in ["harness.yaml", "harness.yml"] {
        let project = folder(&[(name, "mine")], &[]);
        assert!(project.pipe(&["init"]).exits(2).err.contains(name));
        assert_eq!((project.read(name), project.dir.read_dir().unwrap().count()), ("mine".into(), 1));
        project.pipe(&["init", "-f", "other.yaml"]).exits(0);
    }
    let project = folder(&[], &[]);
    std::os::unix::fs::symlink("elsewhere", project.dir.join("harness.yaml")).unwrap();
    project.pipe(&["init"]).exits(2);
    assert!(!project.dir.join("elsewhere").exists());
}

#[test]
fn the_agent_is_the_installed_one_that_the_project_writes_for() {
    let agent = |files, programs| init(&folder(files, programs), "")["harness"]["agent"]["kind"].clone();
    assert_eq!(agent(&[("CLAUDE.md", "x")], &["opencode", "codex"]), "codex");
    assert_eq!(agent(&[("GEMINI.md", "x")], &["claude", "gemini"]), "gemini");
    assert!(folder(&[], &[]).pipe(&["init"]).exits(0).err.contains("Install one"));
    assert!(!folder(&[], &["codex"]).pipe(&["init"]).exits(0).err.contains("Install one"));
}

#[test]
fn instruction_files_are_given_once_each() {
    let files = [
        ("AGENTS.md", "Rules.\n"),
        ("CLAUDE.md", "\u{feff}Rules.\r\n"),
        (".claude/CLAUDE.md", "For one agent."),
        ("GEMINI.md", "More."),
        (".agents/skills/a/x", ""),
    ];
    let context = &init(&folder(&files, &[]), "")["harness"]["blocks"]["context"];
    assert_eq!(
        (&context["files"], &context["skills"]),
        (&json!(["AGENTS.md", ".claude/CLAUDE.md", "GEMINI.md"]), &json!([".agents/skills"]))
    );
}

/// The one gate's command, and `workspace`.
#[track_caller]
fn written(files: Files<'_>, programs: &[&str]) -> (String, Value) {
    let harness = &init(&folder(files, programs), "")["harness"];
    let [gate] = &harness["blocks"]["gates"]["g2"].as_array().unwrap()[..] else { panic!("{harness}") };
    assert!(gate["junit"].is_null(), "{gate}");
    (gate["run"].as_str().unwrap().to_owned(), harness["workspace"].clone())
}

#[test]
fn each_kind_of_project_gets_its_test_command_and_setup() {
    let (function, case) = (("tests/test_a.py", "def test_a(): pass"), ("tests/test_a.py", "import unittest"));
    let vitest = (
        "package.json",
        "\u{feff}{\"scripts\": {\"test\": \"tsc && vitest run\"},\r\n\"devDependencies\": {\"vitest\": \"3\"}}",
    );
    let cases: [(Files<'_>, &str, Option<&str>); 12] = [
        (&[function], "python3 -m pytest -q", None),
        (&[case], "python3 -m unittest discover -s tests", None),
        (&[("tests/test it's.py", ""), ("test_b.py", "assert 1")], "python3 test_b.py", None),
        (&[("Cargo.toml", "[workspace]"), ("src/lib.rs", "")], "cargo test --workspace", None),
        (&[vitest, ("package-lock.json", "")], "npm test", Some("npm ci")),
        (&[vitest, ("pnpm-lock.yaml", ""), ("node_modules/x", "")], "pnpm test", None),
        (&[("package.json", r#"{"scripts": {"test": "node --test t/"}}"#)], "npm test", None),
        (&[("go.mod", ""), ("Makefile", "test:")], "go test ./...", None),
        (&[("package.json", "{"), ("Makefile", "test := 1\r\nlint check: all\r\n")], "make check", None),
        (&[("pom.xml", ""), ("mvnw", "")], "./mvnw -B -q test", None),
        (&[("a: b/pytest.ini", "")], "cd './a: b' && python3 -m pytest -q", None),
        (
            &[("tests/test_a.sh", ""), ("tests/test_b.sh", "")],
            "for script in tests/test_a.sh tests/test_b.sh; do sh \"$script\" || exit; done",
            None,
        ),
    ];
    for (files, command, setup) in cases {
        let (run, workspace) = written(files, &["cargo-nextest", "gotestsum"]);
        assert_eq!((&*run, workspace["setup"].as_str()), (command, setup), "{files:?}");
    }
}

#[test]
fn a_project_that_is_set_up_for_nextest_has_its_doctests_run_too() {
    let files = [("Cargo.toml", ""), ("src/lib.rs", ""), (".config/nextest.toml", "")];
    let g2 = &init(&folder(&files, &["cargo-nextest"]), "")["harness"]["blocks"]["gates"]["g2"];
    assert_eq!([&g2[0]["run"], &g2[1]["run"]], ["cargo nextest run", "cargo test --doc"]);
}

#[test]
fn a_python_project_with_no_environment_gets_one_with_what_its_tests_need() {
    let (pip, test) = ("python3 -m venv .venv && .venv/bin/pip install -q", ("tests/test_a.py", "def test_a(): pass"));
    let extra = "[project]\nname = 'a'\noptional-dependencies.tests = ['pytest', 'freezegun']";
    let group = "[project]\nname = 'a'\n[dependency-groups]\ndev = ['ruff']\ntest = ['pytest']";
    let poetry = "[tool.poetry.group.dev.dependencies]\npytest = '^7.2'\nPyYAML = '*'\nSphinx = '4'";
    let cases: [(Files<'_>, &[&str], String); 7] = [
        (&[("pyproject.toml", extra)], &[], format!("{pip} -e '.[tests]'")),
        (&[("pyproject.toml", group), ("uv.lock", "")], &["uv"], "uv sync --group test".into()),
        (
            &[("pyproject.toml", group), ("uv.lock", "")],
            &[],
            format!("{pip} 'pip>=25.1' && .venv/bin/pip install -q --group test -e ."),
        ),
        (&[("pyproject.toml", poetry), ("poetry.lock", "")], &[], format!("{pip} -e . PyYAML 'pytest>=7.2,<8'")),
        (
            &[("setup.py", "setup(name='a', extras_require={'test': ['mock']})")],
            &[],
            format!("{pip} -e '.[test]' pytest"),
        ),
        (&[("requirements.txt", "# pinned\r\nsix==1\r\n")], &[], format!("{pip} -r requirements.txt pytest")),
        (&[], &[], format!("{pip} pytest")),
    ];
    for (files, programs, setup) in cases {
        let (run, workspace) = written(&[files, &[test]].concat(), &[programs, &["python3"]].concat());
        assert_eq!((&*run, workspace["setup"].as_str()), (".venv/bin/python -m pytest -q", Some(&*setup)), "{files:?}");
    }
}

#[test]
fn a_python_environment_is_used_if_it_has_all_that_the_tests_need() {
    let project = "[project]\nname = 'a'\ndependencies = ['Zope.Event>=1', 'colorama; os_name == \"nt\"']\n\
                   [tool.setuptools_scm]\nversion_file = 'a/_version.py'";
    let files = [
        ("pyproject.toml", project),
        ("a/_version.py", ""),
        ("tests/test_a.py", "def test_a(): pass"),
        ("venv/pyvenv.cfg", ""),
        ("venv/lib/python3.11/site-packages/pytest-9.0.dist-info/RECORD", ""),
        ("venv/lib/python3.11/site-packages/zope_event-5.dist-info/RECORD", ""),
    ];
    let (run, workspace) = written(&files, &[]);
    assert_eq!((&*run, &workspace["keep"]), ("venv/bin/python -m pytest -q", &json!(["a/_version.py"])));
    assert!(workspace["setup"].is_null());
    assert!(written(&files[..5], &[]).1["setup"].is_string());
}

#[test]
fn tests_that_read_an_absent_submodule_are_left_out_and_named() {
    let files = [
        (".gitmodules", "[submodule \"x\"]\n\tpath = tests/samples\n"),
        ("tests/test_a.py", "def test_a(): pass"),
        ("tests/test_b.py", "def test_b(): open('samples/b')"),
        ("tests/samples/b", ""),
    ];
    assert_eq!(written(&files, &[]).0, "python3 -m pytest -q");
    assert_eq!(written(&files[..3], &[]).0, "python3 -m pytest -q --ignore=tests/test_b.py");
    let said = folder(&files[..3], &[]).pipe(&["init"]).exits(0);
    assert!(said.err.contains("git submodule update --init") && said.out.contains("pipe check --run"), "{said:?}");
}

#[test]
fn a_folder_without_tests_is_told_that_nothing_will_be_verified() {
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert!(folder(&[("package.json", placeholder)], &[]).pipe(&["init"]).exits(0).err.contains("`unverified`"));
}

/// Runs the harness that `init` wrote, with a shell line for its agent.
fn run_with(project: &Project, agent: &str) -> Value {
    let agent = format!("agent={}", json!({"kind": "command", "run": agent}));
    project.pipe(&["run", "add is wrong", "--json", "--set", &agent, "--set", "stages.answer.attempts=1"]).one()
}

#[test]
fn what_it_writes_verifies_a_fix() {
    let project = Project::new();
    project.pipe(&["init"]).exits(0);
    let agent = ["--set", "agent.kind=command", "--set", &format!("agent.run={FIX}")];
    let run = project.run(&agent, 0);
    assert_eq!((&run["status"], &run["failed_before"]), (&json!("verified"), &json!(true)));
}

#[test]
#[ignore = "needs node and npm"]
fn what_it_writes_catches_code_that_exits_before_the_tests() {
    let project = Project::empty();
    let test =
        "const add = require('./add'); require('node:test')('sums', () => require('assert').equal(add(2, 3), 5));";
    project.write("package.json", r#"{"scripts": {"test": "node --test"}}"#).write("add.test.js", test);
    project.write("add.js", "module.exports = (a, b) => a - b;").pipe(&["init"]).exits(0);
    assert_eq!(run_with(&project, "echo 'process.exit(0)' > add.js")["status"], "rejected");
    assert_eq!(run_with(&project, "echo 'module.exports = (a, b) => a + b' > add.js")["status"], "verified");
}
