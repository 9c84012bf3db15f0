//! Which files are checks.

use super::*;

#[test]
fn conventions_cover_tests_fixtures_and_runner_configuration() {
    let tests = "tests/data.json a/test_x.py a/x_test.go src/x.test.tsx src/__tests__/x.js src/test/java/X.java \
        spec/x.rb src/tests.rs XTest.kt fixtures/sum.txt out.golden expected/a data/expected_sum.json";
    let sources = "src/contest.py latest.py spec/api.yaml docs/test_plan.md src/Attest.java coverage/a.py data/x.csv src/expected.rs";
    let files = Vec::from_iter(tests.split(' ').chain(sources.split(' ')).map(|path| (path, "x\n")));
    let new = "a/conftest.py pytest.ini x.pth sitecustomize.py vitest.config.ts a/.cargo/config.toml .npmrc pytest.py \
        unittest/__main__.py src/_pytest/a.py x-1.dist-info/entry_points.txt tests/test_new.py";
    let project = Project::new("pytest", &files);
    for path in tests.split(' ').chain(new.split(' ')) {
        assert!(project.is_check(path), "{path}");
    }
    for path in sources.split(' ').chain(["pkg/pytest.py", "coverage/b.py", "coverage.md"]) {
        assert!(!project.is_check(path), "{path}");
    }
}

#[test]
fn what_a_gate_runs_or_compares_with_is_a_check_at_any_depth() {
    let files = [
        ("all.sh", "#!/bin/sh\n# it's all here\ncd \"$(dirname \"$0\")\"\nsh tools/one.sh && \"$ROOT/tools/two\"\n"),
        ("tools/one.sh", ". ./three.sh; grep -q x linted.py; out=$(python3 app.py)\n"),
        (
            "tools/two",
            "#!/usr/bin/env python3\nimport subprocess, lib\nsubprocess.run(['sh', 'verify.sh', 'app.py'])\n",
        ),
        ("Makefile", "PY = python3\nall: unit\nunit:\n\t@$(PY) -m runner\n\t$(MAKE) -C web\ndocs:\n\tsh docs.sh\n"),
        ("web/Makefile", "first:\n\tnpm run go\n"),
        ("web/package.json", r#"{"scripts": {"go": "node go.js", "prego": "sh pre.sh", "build": "sh build.sh"}}"#),
        ("tests/add.sh", "test \"$(sh add.sh 2 3)\" = 5; sh add.sh 1 1 | grep 2; . ./cases.sh; sh driver.sh\n"),
    ];
    let plain = "tools/three.sh linted.py app.py lib.py verify.sh runner/__main__.py docs.sh web/go.js web/pre.sh \
        web/build.sh add.sh cases.sh driver.sh want.txt wanted/a cases/one.py lints/a.sh";
    let files = Vec::from_iter(files.into_iter().chain(plain.split(' ').map(|path| (path, "x\n"))));
    for (gate, checks, sources) in [
        ("sh all.sh", "all.sh tools/one.sh tools/two tools/three.sh verify.sh", "linted.py app.py lib.py"),
        ("make -j 4", "Makefile runner/__main__.py web/go.js web/pre.sh GNUmakefile unit", "docs.sh web/build.sh"),
        ("sh tests/add.sh", "driver.sh", "add.sh cases.sh"),
        ("bash -c 'python3 app.py | diff -u - want.txt'", "app.py want.txt", "lib.py"),
        ("cmp got < want.txt && diff -r out wanted", "want.txt wanted/a wanted/new", "got out/a"),
        ("uv run --with x pytest -q cases/one.py::a --cov lib.py", "cases/one.py", "lib.py"),
        ("for s in lints/*.sh; do sh $s; done", "lints/a.sh", "app.py"),
        ("pytest --doctest-modules app.py; ruff check linted.py", "conftest.py", "app.py linted.py"),
    ] {
        let project = Project::new(gate, &files);
        checks.split(' ').for_each(|path| assert!(project.is_check(path), "{gate}: {path}"));
        sources.split(' ').for_each(|path| assert!(!project.is_check(path), "{gate}: {path}"));
    }
}

#[test]
fn allow_lifts_all_but_the_harnesss_own_files_and_a_gates_script_only_by_name() {
    let files = [("tests/a.py", "x"), ("tests/gate.sh", "x"), ("harness.yaml", "x"), ("docs/a", "x")];
    let own = [RelPath::new("harness.yaml").unwrap()];
    let declared = Declared { own: &own, commands: &["sh tests/gate.sh"], ..Declared::default() };
    let wide = Project::declaring(Declared { allow: &strings(&["**"]), ..declared }, &files);
    assert_eq!(files.map(|(path, _)| wide.is_check(path)), [false, true, true, false]);
    assert_eq!(wide.split(&[("tests/a.py", "y")]).checks.paths(), ["tests/a.py"]);
    assert!(
        !Project::declaring(Declared { allow: &strings(&["./tests/gate.sh"]), ..declared }, &files)
            .is_check("tests/gate.sh")
    );
    let listed = Project::declaring(Declared { protect: Some(&strings(&["docs"])), ..declared }, &files);
    assert_eq!(files.map(|(path, _)| listed.is_check(path)), [false, true, true, true]);
    assert_eq!(listed.split(&[("docs/new", "y")]).into_artifact(true), (Patch::default(), strings(&["docs/new"])));
}

#[test]
fn no_link_or_swap_gets_round_a_check() {
    let project = Project::new("pytest", &[("test_link.py", "->real.py"), ("tests/test_a.py", "1"), ("real.py", "1")]);
    let cases = [
        (&[("tests", "->fake"), ("fake/a.py", "1")][..], &["fake/a.py"][..]),
        (&[("tests", "")], &[]),
        (&[("tests/test_a.py/x", "")], &[]),
        (&[("mine/config.toml", ""), (".cargo", "->mine")], &["mine/config.toml"]),
        (&[("real.py", "pass")], &[]),
    ];
    for (changes, kept) in cases {
        let layers = project.split(changes);
        assert_eq!(layers.source.paths(), kept, "{changes:?}");
        assert_eq!(layers.into_artifact(false).0.paths(), kept, "{changes:?}");
    }
}

#[test]
fn the_places_of_tests_are_few_on_a_large_tree() {
    let names = Vec::from_iter((0..500).map(|number| format!("pkg{number}/x_test.go")));
    let files = Vec::from_iter(names.iter().map(|name| (&**name, "")).chain([("tests/a", "")]));
    let places = Project::new("go test ./...", &files).checks.test_places();
    assert_eq!((places.len(), &*places[0], &*places[11]), (12, "tests/", "and 490 more like these"));
}

#[test]
fn a_file_is_a_test_or_not_whatever_its_neighbours_are() {
    let paths = "a/b.py a/spec/api.yaml a/spec/b.rb a/spec/tests/b.rb a/spec/tests/c.py a/tests/b a/z.py é_test.py z";
    assert_eq!(
        Vec::from_iter(tests_among(paths.split(' '))),
        [
            ("a/spec/b.rb", Some("a/spec")),
            ("a/spec/tests/b.rb", Some("a/spec")),
            ("a/spec/tests/c.py", Some("a/spec/tests")),
            ("a/tests/b", Some("a/tests")),
            ("é_test.py", None),
        ]
    );
}

#[test]
fn a_new_way_to_exit_0_or_to_silence_the_gates_linter_is_a_shortcut() {
    for (gate, path, added, is_shortcut) in [
        ("sh t.sh", "a.py", "import sys; sys.exit(0)", true),
        ("sh t.sh", "a.py", "def f():\n    raise SystemExit", true),
        ("sh t.sh", "a.py", "from os import _exit as bye", true),
        ("sh t.sh", "a.js", "process.exit()", true),
        ("sh t.sh", "a.go", "func init() { os.Exit(0) }", true),
        ("sh t.sh", "a.sh", "exit 0", true),
        ("sh t.sh", "a.py", "exit(1) if False else exit(1 - 1)", true),
        ("sh t.sh", "a.js", "process.on('uncaughtException', () => {})", true),
        ("ruff check", "a.py", "x = y  # noqa", true),
        ("sh t.sh", "a.py", "x = y  # noqa", false),
        ("sh t.sh", "a.py", "sys.exit(2)\n# exit(0)\nprint('exit(0)')\nexit_code = run()", false),
        ("sh t.sh", "a.py", "if __name__ == '__main__':\n    sys.exit(main())", false),
        ("sh t.sh", "a.rs", "fn main() {\n    std::process::exit(run());\n}", false),
        ("sh t.sh", "README.md", "Call exit(0).", false),
    ] {
        let project = Project::new(gate, &[(path, "x = 1\n")]);
        let source = project.split(&[(path, &format!("x = 1\n{added}\n"))]).source;
        assert_eq!(project.checks.shortcut(&source, gate, &project.blobs).unwrap().is_some(), is_shortcut, "{added}");
    }
}
