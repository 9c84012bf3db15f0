//! Tools that need a project's git history, its tags or its filters.

use super::*;

const HATCH_VCS: &str =
    "[build-system]\nrequires = ['hatchling', 'hatch-vcs', 'editables']\nbuild-backend = 'hatchling.build'
[tool.hatch]\nversion.source = 'vcs'\nbuild.hooks.vcs.version-file = 'src/calc/_version.py'\n";
const SETUPTOOLS_SCM: &str = "[build-system]\nrequires = ['setuptools', 'setuptools-scm']
build-backend = 'setuptools.build_meta'\n[tool.setuptools_scm]\nversion_file = 'src/calc/_version.py'\n";
const FILE: &str = "src/calc/__init__.py";

/// A package at the tag `v1.2.0`, whose test fails with any other version.
fn versioned(build: &str) -> Project {
    let project = python_project(FILE, build);
    project.write("pyproject.toml", project.read("pyproject.toml").replace("version = '1'", "dynamic = ['version']"));
    project.write(
        FILE,
        format!("from ._version import version\nassert version.startswith('1.2.'), version\n{PYTHON_CODE}"),
    );
    sh(&project, "echo _version.py >> .gitignore");
    project.commit("Take the version from git");
    project.git(&["tag", "v1.2.0"]);
    project
}

#[test]
#[ignore = "needs uv: .ci/projects.sh"]
fn a_setup_takes_the_version_from_a_tag_with_the_history_and_without() {
    for build in [HATCH_VCS, SETUPTOOLS_SCM] {
        let project = versioned(build);
        project.harness(&rewrite(FILE, '+'), keys("pytest -q", json!({"setup": "uv sync -q"})));
        project.run(&[], 0);
        project.tasks([json!({"signal": "add is wrong"})]);
        project.pipe(&["run", "--tasks", "tasks.jsonl", "--set", "workspace.setup=uv sync"]).exits(0);
    }
}

#[test]
#[ignore = "needs uv: .ci/projects.sh"]
fn a_version_file_that_an_editable_install_wrote_is_there_unasked() {
    let project = versioned(HATCH_VCS);
    sh(&project, "uv sync -q");
    gates_judge_the_workspace(&project, FILE, ".venv/bin/pytest -q", json!({}));
}

#[test]
#[ignore = "needs uv: .ci/projects.sh"]
fn a_copy_in_the_users_environment_gives_its_version_and_no_other_code() {
    let project = versioned(HATCH_VCS);
    sh(&project, "uv sync -q --no-editable; rm src/calc/_version.py");
    gates_judge_the_workspace(&project, FILE, ".venv/bin/pytest -q", json!({}));
}

#[test]
#[ignore = "needs Git LFS: .ci/projects.sh"]
fn files_in_git_lfs_are_whole_today_and_at_a_base() {
    let mut project = Project::new();
    put_on_path(&mut project, &tools().join("lfs/bin"));
    sh(&project, "git lfs install; git lfs track '*.bin'; echo then > data.bin");
    project.commit("Add data");
    project.write("data.bin", "now\n").commit("Change the data");
    assert!(project.git(&["show", "HEAD~:data.bin"]).starts_with("version https://git-lfs"));
    let agent = format!("cat data.bin >> \"$PROBE/seen\"; echo more >> data.bin; {FIX}");
    project.harness(&agent, keys(&format!("git diff --quiet HEAD && grep -q more data.bin && {GATE}"), json!({})));
    project.tasks([json!({"signal": "one", "base": "HEAD~"}), json!({"signal": "two"})]);
    let before = sh(&project, "find .git -type f | sort | xargs cksum");
    project.pipe(&["run", "--tasks", "tasks.jsonl", "-j", "1"]).exits(0);
    assert_eq!(project.noted("seen"), ["then", "now"]);
    assert_eq!(sh(&project, "find .git -type f | sort | xargs cksum"), before);
}

#[test]
fn a_run_names_its_base_and_has_the_history_unless_something_is_withheld() {
    let project = Project::new();
    project.write("AGENTS.md", "Be brief.\n").commit("Add rules");
    project.harness(&format!("git log --format=%s | tr '\\n' , ; {FIX}"), json!({}));
    project.commit("Add the harness");
    let [head, parent] = ["HEAD", "HEAD~"].map(|name| json!(project.git(&["rev-parse", name]).trim()));
    let seen = |run: Value| (run["base"].clone(), run["output"].as_str().unwrap().trim().to_owned());
    assert_eq!(seen(project.run(&[], 0)), (head.clone(), "Add the harness,Add rules,Start,".into()));
    assert_eq!(seen(project.run(&["--without", "context"], 0)), (head.clone(), "Start,".into()));
    for (file, mut task, base, log) in [
        ("../tasks.jsonl", json!({}), &head, "Add the harness,Add rules,Start,"),
        ("../tasks.jsonl", json!({"base": "HEAD~"}), &parent, "Add rules,Start,"),
        ("../tasks.jsonl", json!({"files": {"add.sh": "echo 0"}}), &head, "Start,"),
        ("tasks.jsonl", json!({}), &head, "Start,"),
    ] {
        task["signal"] = json!("add is wrong");
        project.write(file, task.to_string());
        let run = project.pipe(&["run", "--tasks", file, "--json"]).exits(0).one();
        assert_eq!(seen(run), (base.clone(), log.into()), "{file} {task}");
    }
    sh(&project, "rm -rf .git");
    assert_eq!(seen(project.run(&[], 0)), (Value::Null, "Start,".into()));
}
