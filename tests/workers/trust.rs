//! What keeps a worker's result as trustworthy as a local one, and secrets where they are.

use std::path::Path;

use serde_json::json;

use crate::fleet::{Fleet, RUN_BATCH, amend, batch, holds, machines};
use crate::rig::{BROKEN, FIX, id};

const SECRET: &str = "a-made-up-value-of-some-length";

#[test]
#[ignore = "needs servers"]
fn a_workers_secret_is_used_there_and_goes_nowhere() {
    let agent = format!("echo $LICENCE > $PROBE/seen; {FIX}; echo $LICENCE $OTHER_TOKEN");
    let gates = json!({"g2": [{"run": "echo $LICENCE; seq 20000; sh tests/test_add.sh"}]});
    let mut project = batch(&agent, json!({"secrets": ["LICENCE"], "blocks": {"gates": gates}}), &["one"]);
    let fleet = Fleet::start(&mut project);
    let _worker = fleet.worker_with(&project, "a", &[("LICENCE", SECRET), ("OTHER_TOKEN", "withheld-from-commands")]);
    let run = project.pipe(&RUN_BATCH).exits(0).one();
    assert_eq!((&run["output"], project.noted("seen")), (&json!("[secret LICENCE]\n"), vec![SECRET.into()]));

    let (store, history) = (Path::new(&fleet.store), &*fleet.server.home);
    for place in [store, history, &project.dir] {
        assert!(holds(place, id(&run)) && !holds(place, SECRET), "{}", place.display());
    }
    assert!(holds(store, "add is wrong") && !holds(history, "add is wrong"), "the server is told only hashes");
}

#[test]
#[ignore = "needs servers"]
fn the_coordinators_secrets_never_reach_the_store() {
    let mut project = batch(FIX, json!({"secrets": ["LICENCE"]}), &[]);
    let fleet = Fleet::start(&mut project);
    let _worker = fleet.worker(&project, "a");
    project.set("LICENCE", SECRET).tasks([json!({"id": "one", "signal": format!("add is wrong, says {SECRET}")})]);
    project.pipe(&RUN_BATCH).exits(0);
    let refused = |code, words: &str| {
        let err = project.pipe(&RUN_BATCH).exits(code).err;
        assert!(err.contains(words) && !err.contains(SECRET), "{err}");
    };
    project.tasks([json!({"id": "one", "signal": "add is wrong", "files": {"given.txt": SECRET}})]);
    refused(3, "given.txt holds the value of the secret LICENCE");
    project.write("notes.txt", format!("the key is {SECRET}"));
    refused(2, "notes.txt holds the value of the secret LICENCE");
    amend(&project, json!({"env": {"SERVICE_TOKEN": "written-in-the-harness"}}));
    refused(2, "a secret cannot go to the workers");
    assert!(![SECRET, "written-in-the-harness"].iter().any(|secret| holds(Path::new(&fleet.store), secret)));
}

#[test]
#[ignore = "needs servers"]
fn commands_on_a_worker_reach_no_answer_and_write_only_their_workspace() {
    let mut project = batch(FIX, json!({}), &["one"]);
    let fleet = Fleet::start(&mut project);
    let (dir, store) = (project.dir.display(), &fleet.store);
    let pry = format!(
        "echo x > {dir}/add.sh; echo x > ~/planted; cat $PIPE_HARNESS_DIR/open.txt >> $PROBE/open; \
         cat {dir}/tasks.jsonl {dir}/.git/HEAD {dir}/.pipe/.gitignore {store}/*/* $PIPE_HARNESS_DIR/harness.yaml \
             $PIPE_CACHE_DIR/slots/worker-*/records/*/.pipe/record.db >> $PROBE/read"
    );
    let gates = json!({"g2": [{"run": format!("({pry}) 2> /dev/null; sh tests/test_add.sh")}]});
    let (agent, workspace) = (json!({"run": format!("{pry}; {FIX}")}), json!({"readable": ["open.txt", "data"]}));
    amend(&project, json!({"agent": agent, "workspace": workspace, "blocks": {"gates": gates}}));
    project.write("open.txt", "open\n").write(".gitignore", "data/\n").write("data/table", "x");
    let _worker = fleet.worker(&project, "a");
    let ran = project.pipe(&RUN_BATCH).exits(0);
    assert_eq!(ran.one()["sandboxed"], true);
    assert!(
        ran.err.contains("data of workspace.readable does not go") && !ran.err.contains("open.txt of"),
        "{}",
        ran.err
    );
    assert_eq!(project.noted("open"), ["open"; 4]);
    assert_eq!(std::fs::read(project.probe.join("read")).unwrap(), b"");
    assert!(!project.top.join("a/planted").exists() && project.read("add.sh") == BROKEN);
}

#[test]
#[ignore = "needs servers"]
fn gates_test_the_workspace_though_a_workers_tools_point_at_a_copy_of_the_project() {
    let agent = "cat $VIRTUAL_ENV/../tasks.jsonl >> $PROBE/read; echo 'ANSWER = 5' > src/sums.py";
    let gates = json!({"g2": [{"run": "python -c 'import sums; assert sums.ANSWER == 5'"}]});
    let keys = json!({"blocks": {"gates": gates}, "evolve": {"tasks": "tasks.jsonl"}});
    let mut project = batch(agent, keys, &["one"]);
    let fleet = Fleet::start(&mut project);
    project.write("src/sums.py", "ANSWER = 4\n").write(".gitignore", ".venv\n").commit("Sums");
    project.git(&["clone", "-q", ".", "../clone"]);
    // One worker shares the coordinator's folder, and the other is started in a clone.
    for (name, copy) in [("beside", project.dir.clone()), ("clone", project.top.join("clone"))] {
        let venv = copy.join(".venv");
        assert!(
            project.command("python3").args(["-m", "venv", "--without-pip"]).arg(&venv).status().unwrap().success()
        );
        let packages = venv.join("lib").read_dir().unwrap().next().unwrap().unwrap().path().join("site-packages");
        std::fs::write(packages.join("editable.pth"), copy.join("src").to_str().unwrap()).unwrap();
        let path = format!("{}/bin:{}", venv.display(), project.env["PATH"].display());
        let mut worker = fleet.worker_with(&project, name, &[("PATH", &path), ("VIRTUAL_ENV", venv.to_str().unwrap())]);
        assert_eq!(project.pipe(&RUN_BATCH).exits(0).one()["failed_before"], true, "{name}");
        worker.process.signal(rustix::process::Signal::TERM);
        worker.process.0.wait().unwrap();
    }
    assert_eq!((machines(&project), project.noted("read")), (vec!["beside".into(), "clone".into()], vec![]));
}

#[test]
#[ignore = "needs servers"]
fn a_worker_refuses_the_work_of_another_version() {
    let mut project = batch(FIX, json!({}), &["one"]);
    let fleet = Fleet::start(&mut project);
    let _worker = fleet.worker(&project, "a");
    for (version, format) in [("0.0.1", 1), (env!("CARGO_PKG_VERSION"), 0)] {
        let ticket = json!({"version": version, "format": format, "assignment": {"of": "another shape"}}).to_string();
        let start = ["workflow", "execute", "--type", "pipe-trial", "--task-queue", "pipe", "--input", &ticket];
        let (completed, said) = fleet.server.ask(&start);
        assert!(!completed && said.contains(&format!("the coordinator is pipe {version} (format {format})")), "{said}");
    }
    project.pipe(&RUN_BATCH).exits(0);
}
