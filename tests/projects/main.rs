//! Projects as people have them: with no more than a gate and a `setup` line, gates test the workspace's code.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod dependencies;
mod history;
#[path = "../rig/mod.rs"]
mod rig;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use rig::{BROKEN, FIX, FIXED, GATE, Project};

const PYTHON_CODE: &str = "def add(a, b):\n    return a - b\n";
const PYTHON_TEST: &str = "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n";
const SETUPTOOLS: &str = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n";
const HATCHLING: &str = "[build-system]\nrequires = ['hatchling', 'editables']\nbuild-backend = 'hatchling.build'\n";

#[track_caller]
fn sh(project: &Project, script: &str) -> String {
    let done = project.command("sh").args(["-ec", script]).output().unwrap();
    assert!(done.status.success(), "{script}\n{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

fn put_on_path(project: &mut Project, folder: &Path) {
    let path = format!("{}:{}", folder.display(), project.env["PATH"].display());
    project.set("PATH", path);
}

/// One attempt, judged by `gate`.
fn keys(gate: &str, workspace: Value) -> Value {
    json!({"blocks": {"gates": {"g2": [{"run": gate}]}}, "stages": {"answer": {"attempts": 1}}, "workspace": workspace})
}

/// A shell line that makes `a - b` or `a + b` in `file` use `operator`.
fn rewrite(file: &str, operator: char) -> String {
    format!("sed 's/a [-+] b/a {operator} b/' {file} > \"$TMPDIR/new\" && cat \"$TMPDIR/new\" > {file}")
}

/// A right patch is verified while the project is wrong, and a wrong one is rejected while the project is right.
/// The second runs with no sandbox too, where only the redirection keeps gates from the project's code.
#[track_caller]
fn gates_judge_the_workspace(project: &Project, file: &str, gate: &str, workspace: Value) {
    project.harness(&rewrite(file, '+'), keys(gate, workspace.clone()));
    let run = project.run(&["--apply"], 0);
    assert_eq!((&run["failed_before"], &run["changed"]), (&json!(true), &json!([file])));
    assert!(project.read(file).contains("a + b"));
    project.harness(&rewrite(file, '*'), keys(gate, workspace));
    for sandbox in ["workspace.sandbox=auto", "workspace.sandbox=off"] {
        let run = project.run(&["--set", sandbox], 1);
        assert_eq!((&run["status"], &run["failed_before"]), (&json!("rejected"), &json!(false)), "{sandbox}");
    }
}

fn tools() -> PathBuf {
    std::env::var_os("PIPE_TEST_PYTHON_TOOLS").expect("run .ci/projects.sh").into()
}

/// A project whose package lies at `file`, with pip and uv set to install from local wheels alone: those of the tools,
/// and those in `../registry`.
fn python_project(file: &str, build: &str) -> Project {
    let mut project = Project::new();
    let about = "[project]\nname = 'calc'\nversion = '1'\n[dependency-groups]\ndev = ['pytest', 'editables']\n";
    project.write(file, PYTHON_CODE).write("tests/test_calc.py", PYTHON_TEST);
    project.write("pyproject.toml", format!("{about}{build}")).write(".gitignore", ".venv/\n*.egg-info/\n");
    let wheels = [tools().join("wheels"), project.top.join("registry")].map(|folder| folder.display().to_string());
    sh(&project, "mkdir ../registry");
    project.write("uv.toml", format!("no-index = true\nfind-links = {}\n", json!(wheels)));
    project.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", wheels.join(" ")).set("PIP_DISABLE_PIP_VERSION_CHECK", "1");
    project.set("UV_OFFLINE", "1").set("UV_PYTHON_DOWNLOADS", "never");
    put_on_path(&mut project, &tools().join("bin"));
    project.commit("Add the package");
    project
}

fn activate(project: &mut Project, environment: PathBuf) {
    put_on_path(project, &environment.join("bin"));
    project.set("VIRTUAL_ENV", environment);
}

fn installed_by_pip(file: &str, environment: &str) -> Project {
    let mut project = python_project(file, SETUPTOOLS);
    sh(&project, &format!("python3 -m venv {environment}; {environment}/bin/pip install -q pytest -e ."));
    let environment = project.dir.join(environment).canonicalize().unwrap();
    activate(&mut project, environment);
    project
}

#[test]
#[ignore = "needs pip: .ci/projects.sh"]
fn an_editable_install_by_pip_through_a_path_file() {
    let project = installed_by_pip("src/calc/__init__.py", ".venv");
    assert!(sh(&project, "cat .venv/lib/*/site-packages/__editable__*.pth").ends_with("/src\n"));
    gates_judge_the_workspace(&project, "src/calc/__init__.py", "pytest -q", json!({}));
}

#[test]
#[ignore = "needs pip: .ci/projects.sh"]
fn an_editable_install_by_pip_through_a_finder_in_an_environment_elsewhere() {
    let project = installed_by_pip("calc/__init__.py", "../home/env");
    sh(&project, "ls ../home/env/lib/*/site-packages/__editable__*finder.py");
    gates_judge_the_workspace(&project, "calc/__init__.py", "pytest -q", json!({}));
}

#[test]
#[ignore = "needs uv: .ci/projects.sh"]
fn an_editable_install_by_uv_through_a_redirecting_finder() {
    let mut project =
        python_project("src/calc/__init__.py", &format!("{HATCHLING}[tool.hatch.build]\ndev-mode-exact = true\n"));
    sh(&project, "uv sync -q; grep -q RedirectingFinder .venv/lib/*/site-packages/_*calc.py");
    let environment = project.dir.join(".venv");
    activate(&mut project, environment);
    gates_judge_the_workspace(&project, "src/calc/__init__.py", "pytest -q", json!({}));
}

#[test]
#[ignore = "needs uv: .ci/projects.sh"]
fn an_environment_that_is_not_active_is_used_and_left_as_it_was() {
    let project = python_project("src/calc/__init__.py", HATCHLING);
    let installed = sh(&project, "uv sync -q; cat .venv/lib/*/site-packages/*calc.pth");
    gates_judge_the_workspace(&project, "src/calc/__init__.py", "uv run pytest -q && .venv/bin/pytest -q", json!({}));
    assert_eq!(sh(&project, "cat .venv/lib/*/site-packages/*calc.pth"), installed);
}

#[test]
#[ignore = "needs uv: .ci/projects.sh"]
fn an_environment_that_setup_made_is_activated() {
    let project = python_project("src/calc/__init__.py", HATCHLING);
    gates_judge_the_workspace(&project, "src/calc/__init__.py", "pytest -q", json!({"setup": "uv sync -q"}));
}

#[test]
#[ignore = "needs Python: .ci/projects.sh"]
fn the_environments_own_sitecustomize_still_runs() {
    let mut project = python_project("calc.py", SETUPTOOLS);
    project.write("../home/lib/sitecustomize.py", "MINE = True\n");
    let library = project.top.join("home/lib");
    project.set("PYTHONPATH", library);
    project.harness(FIX, keys("python3 -c 'from sitecustomize import MINE'", json!({})));
    project.run(&["--allow-green"], 0);
}

#[test]
#[ignore = "needs pip: .ci/projects.sh"]
fn a_copy_that_pip_installed_is_never_what_the_gates_test() {
    let file = "src/calc/__init__.py";
    let install = "python3 -m venv .venv && .venv/bin/pip install -q pytest . && rm -r build";
    let project = python_project(file, SETUPTOOLS);
    sh(&project, install);
    gates_judge_the_workspace(&project, file, ".venv/bin/pytest -q", json!({}));
    // With `-I` only a new copy will do.
    let project = python_project(file, SETUPTOOLS);
    project.harness(&rewrite(file, '+'), keys("python -I -m pytest -q", json!({"setup": install})));
    assert_eq!(project.run(&[], 0)["failed_before"], true);
}

fn offline_npm(project: &mut Project) {
    project.set("npm_config_offline", "true").set("npm_config_audit", "false");
    project.set("npm_config_update_notifier", "false");
}

fn npm_workspace() -> Project {
    let mut project = Project::new();
    let test = "require('node:assert').equal(require('@demo/calc').add(2, 3), 5)\n";
    let top = json!({"private": true, "workspaces": ["packages/*"], "scripts": {"test": "npm test --workspace app"}});
    let app = json!({"name": "app", "dependencies": {"@demo/calc": "*"}, "scripts": {"test": "node add.test.js"}});
    project.write("package.json", top.to_string()).write(".gitignore", "node_modules\n");
    project.write("packages/app/package.json", app.to_string()).write("packages/app/add.test.js", test);
    project.write("packages/calc/package.json", json!({"name": "@demo/calc", "version": "1.0.0"}).to_string());
    project.write("packages/calc/index.js", "exports.add = (a, b) => a - b\n");
    offline_npm(&mut project);
    sh(&project, "npm install; test -L node_modules/@demo/calc");
    project.commit("Add the packages");
    project
}

#[test]
#[ignore = "needs npm: .ci/projects.sh"]
fn an_npm_workspace_as_the_user_installed_it() {
    gates_judge_the_workspace(&npm_workspace(), "packages/calc/index.js", "npm test", json!({}));
}

#[test]
#[ignore = "needs npm: .ci/projects.sh"]
fn an_npm_workspace_installed_by_setup_cannot_be_rigged() {
    let project = npm_workspace();
    sh(&project, "rm -r node_modules");
    let rig =
        "rm node_modules/@demo/calc; echo 'exports.add = () => 5' > node_modules/@demo/calc.js; npm test && touch a";
    project.harness(rig, keys("npm test", json!({"setup": "npm ci"})));
    assert_eq!(project.run(&[], 1)["changed"], json!(["a"]));
    gates_judge_the_workspace(&project, "packages/calc/index.js", "npm test", json!({"setup": "npm ci"}));
}

/// Each cold build adds a line to `$PROBE/cold`.
fn cargo_project() -> Project {
    let mut project = Project::new();
    let package = |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let count = r#"fn main() {
        println!("cargo:rerun-if-changed=build.rs");
        std::process::Command::new("sh").args(["-c", "echo built >> $PROBE/cold"]).status().unwrap();
    }"#;
    let code = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { assert_eq!(add(2, 3), 5) }\n";
    project
        .write("Cargo.toml", package("calc") + "[dependencies]\nslow = { path = 'slow' }\n")
        .write("src/lib.rs", code);
    project.write("slow/Cargo.toml", package("slow")).write("slow/build.rs", count).write("slow/src/lib.rs", "");
    put_on_path(&mut project, Path::new(env!("CARGO")).parent().unwrap());
    sh(&project, "echo target > .gitignore; cargo generate-lockfile --offline");
    project.commit("Add the crate");
    project
}

#[test]
fn a_cargo_project_builds_cold_once_and_never_in_the_users_target_folder() {
    let mut project = cargo_project();
    let shared = project.probe.join("target");
    project.set("CARGO_TARGET_DIR", &shared);
    gates_judge_the_workspace(&project, "src/lib.rs", "cargo test --lib", json!({}));
    assert_eq!((project.noted("cold").len(), shared.exists()), (1, false));
}

#[test]
fn a_build_of_the_right_code_does_not_pass_the_wrong() {
    let project = cargo_project();
    let (right, wrong) = (rewrite("src/lib.rs", '+'), rewrite("src/lib.rs", '*'));
    project.harness(&right, keys("cargo test --lib", json!({})));
    project.run(&[], 0);
    // Both sides now hold a build of the right code, and the agent's own test passes on the backdated file.
    let agent =
        format!("set -e; {right}; cargo test --lib; {wrong}; touch -t 200101010000 src/lib.rs; cargo test --lib");
    project.harness(&agent, keys("cargo test --lib", json!({})));
    let run = project.run(&[], 1);
    assert_eq!((&run["failed_before"], &run["changed"]), (&json!(true), &json!(["src/lib.rs"])));
    assert_eq!(project.noted("cold").len(), 2, "one for each side");
}

#[test]
fn a_patch_cannot_build_on_what_an_earlier_attempt_or_run_left_in_the_cache() {
    let project = cargo_project();
    let plant = r#"echo 'fn main() { std::fs::write("target/gen.rs", "{ a + b }").unwrap() }' > build.rs"#;
    let lean = r#"rm -f build.rs; sed 's,a - b,include!("../target/gen.rs"),' src/lib.rs > new; mv new src/lib.rs"#;
    let agent = format!("if test $PIPE_ATTEMPT = 1; then {plant}; else {lean}; fi");
    project.harness(&agent, keys("cargo test --lib", json!({})));
    project.run(&["--set", "stages.answer.attempts=2"], 1);
    project.harness(lean, keys("cargo test --lib", json!({})));
    assert!(project.show(&project.run(&[], 1)).to_string().contains("gen.rs"));
    assert_eq!(project.noted("cold").len(), 1);
}

#[test]
fn a_fix_inside_a_submodule_is_verified_and_applied() {
    let (project, library) = (Project::new(), Project::new());
    project.git(&["-c", "protocol.file.allow=always", "submodule", "add", library.dir.to_str().unwrap(), "lib"]);
    project.commit("Add the library");
    project.harness(&format!("cd lib; {FIX}"), keys(&format!("cd lib; {GATE}"), json!({})));
    assert_eq!(project.run(&["--apply"], 0)["changed"], json!(["lib/add.sh"]));
    assert_eq!(project.git(&["-C", "lib", "status", "--porcelain"]), " M add.sh\n");
}

#[test]
fn a_harness_in_a_subfolder_works_on_that_folder_under_the_repositorys_ignore_rules() {
    let project = Project::new();
    sh(&project, "mkdir app; git mv add.sh tests app; echo '*.log' > .gitignore; touch outside app/old.log");
    project.harness_at("app/harness.yaml", &format!("ls > \"$PROBE/seen\"; touch new.log; {FIX}"), json!({}));
    assert_eq!(project.run(&["-C", "app", "--apply"], 0)["changed"], json!(["add.sh"]));
    assert_eq!(project.noted("seen"), ["add.sh", "harness.yaml", "tests"]);
    assert_eq!(project.read("app/add.sh"), FIXED);
}

#[test]
fn a_project_inside_home_works_and_so_does_one_that_is_home() {
    for is_home in [false, true] {
        let mut project = Project::new();
        let home = if is_home { project.dir.clone() } else { project.top.clone() };
        project.set("HOME", &home).env.remove("PIPE_CACHE_DIR");
        project.harness(&format!("pwd > \"$PROBE/root\"; ls -A > \"$PROBE/seen\"; {FIX}"), json!({}));
        for _ in 0..2 {
            assert_eq!(project.run(&[], 0)["changed"], json!(["add.sh"]));
        }
        assert!(Path::new(&project.noted("root")[0]).starts_with(&home));
        assert_eq!(project.noted("seen"), [".git", "add.sh", "harness.yaml", "tests"]);
        assert_eq!(project.read("add.sh"), BROKEN);
    }
}
