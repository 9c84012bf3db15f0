//! Gates run on the dependencies that the artifact asks for, with a `setup` and without one.
//!
//! Version 1 of the package `dep` has a function `plus`, and version 2 has not.

use super::*;

/// The shell lines with which one package manager plays the scene.
struct Scene<'a> {
    gate: &'a str,
    file: &'a str,
    /// Asks for a version of `dep`.
    require: &'a dyn Fn(u32) -> String,
    /// The content of `file` that calls `dep`, with `SIGN` before its second argument.
    code: &'a str,
    /// Brings the user's own installation up to date.
    install: &'a str,
}

impl Scene<'_> {
    #[track_caller]
    fn play(&self, project: &Project, workspace: Value) {
        let write = |sign: &str| format!("echo '{}' > {}", self.code.replace("SIGN", sign), self.file);
        let judge = |agent: String, code| {
            project.harness(&format!("set -e; {agent}"), keys(self.gate, workspace.clone()));
            let run = project.run(&[], code);
            assert_eq!(run["failed_before"], true, "{agent}");
            project.show(&run).to_string()
        };
        sh(project, self.install);
        project.commit("Install");
        judge(format!("{}; {}", (self.require)(1), write("")), 0);
        judge(write(""), 1);
        sh(project, &format!("{}; {}; {}", (self.require)(1), write("-"), self.install));
        project.commit("Use the package, wrongly");
        let upgraded = judge(format!("{}; {}", (self.require)(2), write("")), 1);
        assert!(upgraded.contains("plus"), "{upgraded}");
        judge(write(""), 0);
    }
}

const WHEELS: &str = r#"
import zipfile
for version, code in (1, "def plus(a, b): return a + b"), (2, ""):
    with zipfile.ZipFile(f"../registry/dep-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("dep.py", code)
        wheel.writestr(f"dep-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: dep\nVersion: {version}\n")
        wheel.writestr(f"dep-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"dep-{version}.dist-info/RECORD", "dep.py,,\n")
"#;

fn python_scene(require: &dyn Fn(u32) -> String, install: &str, gate: &str, workspace: Value) {
    let project = python_project("src/calc/__init__.py", HATCHLING);
    project.write("../wheels.py", WHEELS);
    sh(&project, "python3 ../wheels.py");
    let code = "import dep; add = lambda a, b: dep.plus(a, SIGNb)";
    Scene { gate, file: "src/calc/__init__.py", require, code, install }.play(&project, workspace);
}

#[test]
#[ignore = "needs uv: .ci/projects.sh"]
fn with_uv_and_a_setup() {
    python_scene(
        &|version| format!("uv add -q dep=={version}"),
        "uv lock -q",
        "pytest -q",
        json!({"setup": "uv sync -q"}),
    );
}

#[test]
#[ignore = "needs uv: .ci/projects.sh"]
fn with_uv_and_no_setup() {
    python_scene(&|version| format!("uv add -q dep=={version}"), "uv sync -q", "uv run pytest -q", json!({}));
}

#[test]
#[ignore = "needs pip: .ci/projects.sh"]
fn with_pip_and_no_setup() {
    let install = "test -d .venv || { python3 -m venv .venv; .venv/bin/pip install -q pytest editables -e .; }
        touch requirements.txt; .venv/bin/pip install -q -r requirements.txt pytest";
    python_scene(
        &|version| format!("echo dep=={version} > requirements.txt"),
        install,
        ".venv/bin/pytest -q",
        json!({}),
    );
}

fn npm_scene(workspace: Value) {
    let mut project = Project::new();
    offline_npm(&mut project);
    for (version, code) in [(1, "exports.plus = (a, b) => a + b"), (2, "")] {
        let about = json!({"name": "dep", "version": format!("{version}.0.0")});
        project.write("../package/package.json", about.to_string()).write("../package/index.js", code);
        sh(&project, &format!("cd ..; mkdir -p registry; tar czf registry/dep-{version}.tgz package"));
    }
    project.write("package.json", json!({"name": "calc", "scripts": {"test": "node tests/add.js"}}).to_string());
    project.write("tests/add.js", "require('node:assert').equal(require('../calc.js').add(2, 3), 5)\n");
    project.write("calc.js", "exports.add = (a, b) => a - b\n").write(".gitignore", "node_modules\n");
    // npm writes a relative path for a file, and that would lead nowhere from a workspace.
    let require = |version| {
        let about = format!("file:{}/registry/dep-{version}.tgz", project.top.display());
        format!("npm pkg set dependencies.dep={about}; rm -f package-lock.json")
    };
    let code = "exports.add = (a, b) => require(\"dep\").plus(a, SIGNb)";
    let install = "npm install --no-package-lock";
    Scene { gate: "npm test", file: "calc.js", require: &require, code, install }.play(&project, workspace);
}

#[test]
#[ignore = "needs npm: .ci/projects.sh"]
fn with_npm_and_a_setup() {
    npm_scene(json!({"setup": "npm install"}));
}

#[test]
#[ignore = "needs npm: .ci/projects.sh"]
fn with_npm_and_no_setup() {
    npm_scene(json!({}));
}

#[test]
#[ignore = "needs npm: .ci/projects.sh"]
fn a_lock_file_that_lags_behind_its_manifest_fails_the_attempt_as_it_would_fail_ci() {
    let project = npm_workspace();
    let agent = format!("{}; npm pkg set dependencies.dep=1", rewrite("packages/calc/index.js", '+'));
    project.harness(&agent, keys("npm test", json!({})));
    let shown = project.show(&project.run(&[], 1)).to_string();
    assert!(shown.contains("no workspace.setup") && shown.contains("npm error"), "{shown}");
}

#[test]
#[ignore = "slow: .ci/projects.sh"]
fn with_cargo() {
    let project = cargo_project();
    for (version, code) in [(1, "pub fn plus(a: i32, b: i32) -> i32 { a + b }"), (2, "")] {
        let file = |name: &str, text: &str| project.write(&format!("../registry/dep-{version}/{name}"), text);
        file("Cargo.toml", &format!("[package]\nname = 'dep'\nversion = '{version}.0.0'\nedition = '2021'\n"));
        file("src/lib.rs", code);
        file(".cargo-checksum.json", r#"{"files": {}}"#);
    }
    let source = format!(
        "[source.crates-io]\nreplace-with = 'own'\n[source.own]\ndirectory = {}\n",
        json!(project.top.join("registry"))
    );
    project.write(".cargo/config.toml", source).write("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a - b }\n");
    project.write("tests/add.rs", "#[test]\nfn adds() { assert_eq!(calc::add(2, 3), 5) }\n");
    let require =
        |version| format!("grep -v ^dep Cargo.toml > new; echo 'dep = \"{version}\"' >> new; mv new Cargo.toml");
    let code = "pub fn add(a: i32, b: i32) -> i32 { dep::plus(a, SIGNb) }";
    let (gate, install) = ("cargo test --test add", "cargo generate-lockfile");
    Scene { gate, file: "src/lib.rs", require: &require, code, install }.play(&project, json!({}));
}
