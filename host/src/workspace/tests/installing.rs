use super::*;

#[test]
fn setup_runs_again_only_for_new_manifests_and_gates_see_what_it_left() {
    let scratch = Scratch::new();
    let setup =
        "echo ran >> ../../../../count; mkdir deps; cp uv.lock deps/a; ln -s a deps/b; touch -t 200101010000 deps/a";
    let recipe = Recipe { setup: Some(setup.into()), ..scratch.recipe() };
    for (lock, code, runs) in [("1", "x", 1), ("1", "y", 1), ("2", "y", 2)] {
        let start = scratch.tree(&[("uv.lock", lock), ("code", code)]);
        let mut workspace = scratch.lease(&recipe, &start);
        scratch.turn(&mut workspace, &start, Side::Agent, "echo spoilt > deps/a; rm deps/b; touch deps/c");
        assert!(workspace.scan(&start, &scratch.blobs, &Secrets::default()).unwrap().is_empty());
        let seen = scratch.turn(&mut workspace, &start, Side::Gate, "ls deps; cat deps/b; find deps/a -mtime -9");
        assert_eq!(seen, format!("a\nb\n{lock}"));
        assert_eq!(fs::read_to_string(scratch.top.join("count")).unwrap().lines().count(), runs);
    }
}

#[test]
fn a_setup_that_failed_starts_afresh() {
    let scratch = Scratch::new();
    let (start, recipe) = (Tree::default(), Recipe { setup: Some("mkdir deps".into()), ..scratch.recipe() });
    let mut failing = |workspace: &Workspace, _: &Setup<'_>| {
        sh(workspace.root(), "mkdir deps half");
        Err(OrRefused::Refused(SetupFailure { own_manifests: true, output: "no network".into() }))
    };
    let mut workspace = Pool::new(scratch.cache.clone()).acquire(&recipe, &start, &scratch.blobs).unwrap();
    let failure = workspace.install(&start, &Patch::default(), &scratch.blobs, &mut failing).refusal().unwrap();
    assert_eq!(failure, Some(SetupFailure { own_manifests: true, output: "no network".into() }));
    drop(workspace);
    assert_eq!(scratch.turn(&mut scratch.lease(&recipe, &start), &start, Side::Gate, "ls"), "deps\n");
}

#[test]
fn an_artifact_that_changes_what_setup_reads_is_installed_once_and_for_its_own_attempt_alone() {
    let scratch = Scratch::new();
    let script = "echo $own >> ../../../../count; mkdir deps; cat uv.lock deps.list n* > deps/a; cp src/m.py deps";
    let files = [("install.sh", script), ("uv.lock", "1"), ("deps.list", "1"), ("src/m.py", "old"), ("note", "-")];
    let start = scratch.tree(&files);
    let mut workspace = scratch.lease(&Recipe { setup: Some(". ./install.sh".into()), ..scratch.recipe() }, &start);
    for (agent_first, files, seen, setups) in [
        (false, &[("other", "x")][..], "11-old", 1),
        (false, &[("uv.lock", "2"), ("note", "a")], "21aold", 2),
        (false, &[], "11-old", 2),
        (false, &[("uv.lock", "2"), ("note", "a"), ("other", "x")], "21aold", 2),
        (true, &[("uv.lock", "2"), ("note", "b")], "21bold", 3),
        (false, &[("deps.list", "2")], "12-old", 4),
        (false, &[("src/m.py", "new")], "11-new", 5),
    ] {
        if agent_first {
            scratch.turn(&mut workspace, &start, Side::Agent, "");
        }
        assert_eq!(scratch.gate(&mut workspace, &start, files, "cat deps/a deps/m.py"), seen);
        let count = fs::read_to_string(scratch.top.join("count")).unwrap();
        assert_eq!(count, format!("true\n{}", "false\n".repeat(setups - 1)), "{files:?}");
    }
}

#[test]
fn keep_adds_the_projects_files_to_what_setup_made() {
    let scratch = Scratch::new();
    sh(&scratch.project, "mkdir deps data; echo 1 > .env; touch deps/stale data/a");
    let keep = Some([".env", "deps", "data"].map(String::from).into());
    let recipe = Recipe { setup: Some("mkdir deps; cp .env deps/new; touch more".into()), keep, ..scratch.recipe() };
    for setting in ["1\n", "2\n"] {
        fs::write(scratch.project.join(".env"), setting).unwrap();
        let mut workspace = scratch.lease(&recipe, &Tree::default());
        assert_eq!(scratch.turn(&mut workspace, &Tree::default(), Side::Gate, "cat .env"), setting);
        assert_eq!(paths(&read(workspace.root())), [".env", "data/a", "deps/new", "more"]);
    }
}

/// The command that is run for `files` where the harness has no `setup`.
fn implied(prepare: &str, start: &[(&str, &str)], files: &[(&str, &str)]) -> Result<String, String> {
    let (scratch, mut line) = (Scratch::new(), String::new());
    sh(&scratch.project, prepare);
    let start = scratch.tree(start);
    let mut note = |_: &Workspace, setup: &Setup<'_>| {
        line = setup.line.to_owned();
        Ok(())
    };
    let patch = start.diff(&scratch.over(&start, files));
    let installed = scratch.lease(&scratch.recipe(), &start).install(&start, &patch, &scratch.blobs, &mut note);
    installed.refusal().map(|_| line).map_err(|halt| halt.to_string())
}

#[test]
fn with_no_setup_only_a_change_of_dependencies_is_installed() {
    const VENV: &str = "mkdir -p .venv/lib/python3/site-packages/Py_Test-8.dist-info; touch .venv/pyvenv.cfg";
    let (needs, lists) = (r#"{"dependencies": {"a": "1"}}"#, "[dependency-groups]\nt = ['py.test>1']\nx = ['x']\n");
    let project = |needs: &str| format!("[project]\nname = 'my-app'\ndependencies = [{needs}]\n{lists}");
    let (old, new) = (project("'a'"), project("'a', 'b>=2', 'My_App[x]'"));
    let nested = [("package.json", "{}"), ("pnpm-lock.yaml", ""), ("web/package.json", "{}")];
    let example = [("demo/package.json", "{}"), ("demo/yarn.lock", "")];
    let cfg = "[options]\ninstall_requires =\n    a\n    b<2\nzip_safe = no";
    for (prepare, start, files, ending) in [
        ("", &[("package.json", "{}")][..], ("package.json", r#"{"version": "2"}"#), None),
        ("", &[("package.json", "{}")], ("package.json", needs), Some("./ && npm install --no-audit --no-fund)")),
        ("", &nested, ("web/package.json", needs), Some("./ && pnpm install --frozen-lockfile)")),
        ("", &example, ("demo/package.json", needs), None),
        ("", &[("Cargo.toml", "")], ("Cargo.toml", "[dependencies]\na = '1'"), None),
        ("", &[("pyproject.toml", &old)], ("pyproject.toml", &format!("{old}[tool.ruff]")), None),
        ("", &[("pyproject.toml", &old)], ("pyproject.toml", &new), Some(".eggs 'b>=2'; fi")),
        (
            "",
            &[("requirements.txt", "a\r\n")],
            ("requirements.txt", "a # why\n-e .\nb \\\n --hash=1"),
            Some(".eggs b; fi"),
        ),
        (
            "",
            &[("setup.py", "install_requires=['a']")],
            ("setup.py", "install_requires=[\n'a', \"b[c]\"]"),
            Some(".eggs 'b[c]'; fi"),
        ),
        ("", &[("setup.cfg", "install_requires =\n a")], ("setup.cfg", cfg), Some(".eggs 'b<2'; fi")),
        (VENV, &[("pyproject.toml", &old), ("uv.lock", "")], ("uv.lock", "2"), Some("uv sync '--group=t'")),
    ] {
        let line = implied(prepare, start, &[files]).unwrap();
        assert!(ending.map_or(line.is_empty(), |ending| line.ends_with(ending)), "{files:?}: {line}");
    }
    let refusal = implied(VENV, &[("poetry.lock", "1")], &[("poetry.lock", "2")]).unwrap_err();
    assert!(refusal.contains("poetry.lock") && refusal.contains("`workspace.setup`"), "{refusal}");
}
