use super::*;

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| item.to_string()).collect()
}

fn by_default(start: &Tree) -> Protection {
    Protection::new(None, &[], &[], start).unwrap()
}

#[test]
fn the_default_covers_existing_tests_and_any_runner_configuration() {
    let scratch = Scratch::new();
    let tests = "tests/data.json a/test_x.py a/x_test.go src/x.test.tsx src/__tests__/x.js src/test/java/X.java \
        spec/x.rb src/tests.rs XTest.kt";
    let sources = "src/contest.py latest.py spec/api.yaml docs/test_plan.md src/Attest.java coverage/a.py";
    let start = scratch.tree(&tests.split(' ').chain(sources.split(' ')).map(|path| (path, "")).collect::<Vec<_>>());
    let new = "a/conftest.py pytest.ini x.pth sitecustomize.py vitest.config.ts a/.cargo/config.toml .npmrc pytest.py \
        unittest/__main__.py src/_pytest/a.py x-1.dist-info/entry_points.txt";
    let protection = by_default(&start);
    for path in tests.split(' ').chain(new.split(' ')) {
        assert!(protection.covers(path), "{path}");
    }
    for path in sources.split(' ').chain(["tests/test_new.py", "pkg/pytest.py", "coverage/b.py", "coverage.md"]) {
        assert!(!protection.covers(path), "{path}");
    }
}

#[test]
fn allow_lifts_all_but_the_harnesss_own_files() {
    let start = Scratch::new().tree(&[("tests/a.py", ""), ("tests/gate.sh", ""), ("docs/a", "")]);
    let always = [RelPath::new("tests/gate.sh").unwrap()];
    let protection = Protection::new(None, &strings(&["tests/**"]), &always, &start).unwrap();
    assert!(!protection.covers("tests/a.py") && protection.covers("tests/gate.sh"));
    let protection = Protection::new(Some(&strings(&["docs"])), &[], &always, &start).unwrap();
    assert!(protection.covers("docs/new") && !protection.covers("tests/a.py") && !protection.covers("conftest.py"));
}

#[test]
fn a_manifest_may_change_in_all_but_its_runners_part() {
    let scripts = r#"{"scripts": {"test": "npm run unit", "unit": "jest", "build": "tsc"}, "dependencies": {}}"#;
    let pyproject = "[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n";
    let (setup, cargo) = ("[metadata]\nname = a\n[tool:pytest]\naddopts = -q\n", "[package]\nname = 'a'\n");
    for (name, before, from, to, stands) in [
        ("pyproject.toml", pyproject, "name = 'a'", "name = 'a'\ndependencies = ['b']", true),
        ("pyproject.toml", pyproject, "\n", "\r\n", true),
        ("pyproject.toml", pyproject, "[project]", "\u{feff}[project]", true),
        ("pyproject.toml", pyproject, "-q", "--co", false),
        ("pyproject.toml", pyproject, "name = 'a'", "name = ", false),
        ("pyproject.toml", cargo, "[package]", "tool.'pytest'.ini_options.addopts = '--co'\n[package]", false),
        ("setup.cfg", setup, "name = a", "name = b", true),
        ("setup.cfg", setup, "-q\n", "-q\n  --co\n", false),
        ("package.json", scripts, "{}", r#"{"a": "1"}"#, true),
        ("package.json", scripts, "tsc", "tsc -b", true),
        ("package.json", scripts, "jest", "true", false),
        ("package.json", scripts, "build", "pretest", false),
        ("package.json", scripts, "dependencies", "jest", false),
        ("Cargo.toml", cargo, "'a'\n", "'a'\n[dependencies]\nb = '1'\n", true),
        ("Cargo.toml", cargo, "'a'\n", "'a'\nautotests = false\n", false),
    ] {
        let scratch = Scratch::new();
        let start = scratch.tree(&[(name, before)]);
        let patch = start.diff(&scratch.tree(&[(name, &before.replace(from, to))]));
        let (kept, discarded) = by_default(&start).split(patch, &scratch.blobs).unwrap();
        assert_eq!((kept.0.len(), discarded.len()), if stands { (1, 0) } else { (0, 1) }, "{name}: {to}");
    }
}

#[test]
fn no_link_or_swap_gets_round_protection() {
    let scratch = Scratch::new();
    let link = (String::from("test_link.py"), Mode::Link, b"real.py".to_vec());
    let start = scratch.over(&scratch.tree_of(&vec![link]), &[("tests/test_a.py", "1"), ("real.py", "1")]);
    for (script, kept) in [
        ("mv tests fake; ln -s fake tests", &["fake/test_a.py"][..]),
        ("rm -r tests; echo > tests", &[]),
        ("rm tests/test_a.py; mkdir tests/test_a.py; touch tests/test_a.py/x", &[]),
        ("mkdir mine; touch mine/config.toml; ln -s mine .cargo", &["mine/config.toml"]),
        ("echo pass > test_link.py", &[]),
    ] {
        let (patch, _) = by_default(&start).split(scratch.changes(&start, script).unwrap(), &scratch.blobs).unwrap();
        assert_eq!(patch.paths(), kept, "{script}");
    }
}

#[test]
fn the_description_is_short_on_a_large_tree_and_empty_on_none() {
    let names: Vec<String> = (0..500).map(|number| format!("pkg{number}/x_test.go")).collect();
    let mut files: Vec<(&str, &str)> = names.iter().map(|name| (&**name, "")).collect();
    files.push(("tests/a", ""));
    let items = by_default(&Scratch::new().tree(&files)).describe();
    assert_eq!((items.len(), &*items[0], &*items[11]), (13, "the files now in tests/", "and 490 more like these"));
    assert!(by_default(&Tree::default()).describe().is_empty());
}

#[test]
fn a_file_is_a_test_or_not_whatever_its_neighbours_are() {
    let paths = "a/b.py a/spec/api.yaml a/spec/b.rb a/spec/tests/b.rb a/spec/tests/c.py a/tests/b a/z.py é_test.py z";
    assert_eq!(
        Vec::from_iter(conventions::tests_among(paths.split(' '))),
        [
            ("a/spec/b.rb", Some("a/spec")),
            ("a/spec/tests/b.rb", Some("a/spec")),
            ("a/spec/tests/c.py", Some("a/spec/tests")),
            ("a/tests/b", Some("a/tests")),
            ("é_test.py", None),
        ]
    );
}
