//! Nothing is lost or counted twice, whichever part goes away.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use crate::fleet::{Fleet, NOTE, RUN_BATCH, amend, batch, files, machines, visits};
use crate::rig::{FIDDLE, FIX, Project, is_alive, until};
use crate::servers::{Temporal, free_ports, point_at_s3};
use crate::studied::{CHEAP_WHEN_FAST, study};

const AWAIT_GO: &str = "until test -e $PROBE/go; do sleep 0.05; done";

/// Its first attempt fails, and its second waits for the file `go`.
fn waits_at_its_second_attempt() -> Project {
    let agent = format!("test $PIPE_ATTEMPT = 1 && {{ {FIDDLE}; exit; }}; echo $$ > $PROBE/pid; {AWAIT_GO}; {FIX}");
    batch(&agent, json!({}), &["one"])
}

/// The ids of the run that waits, and of its agent's process.
fn waiting(project: &Project) -> (String, String) {
    until("the second attempt", || !project.noted("pid").is_empty());
    (visits(project).remove(0).run, project.noted("pid").remove(0))
}

fn go(project: &Project) {
    fs::write(project.probe.join("go"), "").unwrap();
}

fn number(project: &Project, sql: &str) -> f64 {
    let record = rusqlite::Connection::open(project.dir.join(".pipe/record.db")).unwrap();
    record.query_row(sql, [], |row| row.get(0)).unwrap()
}

#[test]
#[ignore = "needs servers"]
fn a_study_counts_each_trial_once_though_a_worker_and_then_the_coordinator_are_killed() {
    // The first pair to reach its second side hangs there, and the other worker's next call waits.
    let script = format!(
        "{NOTE}; test -e $PROBE/once && {{ echo $PIPE_RUN >> $PROBE/held; {AWAIT_GO}; }}; \
         case $PIPE_TASK_ID$(grep -c \" $PIPE_TASK_ID \" $PROBE/visits) in held?2) \
           mkdir $PROBE/once && {{ echo $PIPE_TASK_ID > $PROBE/victim; exec sleep 600; }};; esac; {CHEAP_WHEN_FAST}"
    );
    let mut project = study(&script, json!({}));
    let fleet = Fleet::start(&mut project);
    let mut workers = Vec::from(["a", "b"].map(|name| fleet.worker(&project, name)));
    let coordinator = project.start(&["evolve", "-j", "2", "--rng-seed", "1"]);
    until("both workers to hang", || !project.noted("victim").is_empty() && !project.noted("held").is_empty());
    let cut_off = visits(&project).into_iter().find(|visit| visit.task == project.noted("victim")[0]).unwrap();
    fleet.await_checkpoint(&cut_off.run, "answer.1");
    workers.retain(|worker| worker.name != cut_off.machine);
    coordinator.kill();

    let record = || Vec::from_iter(files(&project.dir.join(".pipe")).iter().map(|file| fs::read(file).unwrap()));
    let (before, held) = (record(), project.noted("held").remove(0));
    go(&project);
    until("a trial that ends with no coordinator", || workers[0].said("run").iter().any(|run| run["id"] == held));
    assert!(record() == before, "a worker wrote the project's record");

    project.pipe(&["gc", "--older-than", "0s"]).exits(0);
    let found = project.pipe(&["resume", "--json"]).exits(0).one();
    assert_eq!(
        [&found["verdict"], &found["trials"], &found["holdout"]["pairs"]],
        [&json!("proven"), &json!(12), &json!(8)]
    );
    assert!((found["holdout"]["gain"].as_f64().unwrap() - 0.75).abs() < 1e-9);
    let counted = [
        "SELECT count(*) FROM runs WHERE kind = 'trial'",
        "SELECT count(*) FROM runs WHERE kind = 'trial' AND status = 'verified'",
        "SELECT count(*) FROM steps JOIN runs ON run = id WHERE runs.kind = 'trial' AND steps.kind = 'call'",
        "SELECT count(*) FROM entries WHERE topic = 'trial'",
    ];
    assert_eq!(counted.map(|sql| number(&project, sql)), [28.0; 4]);

    // Only the pair that was cut off ran twice, the second time all on the other worker. Its first side was paid twice.
    let again = visits(&project).into_iter().filter(|visit| visit.task == cut_off.task).map(|visit| visit.machine);
    let (lost, left) = (&*cut_off.machine, &*workers[0].name);
    assert_eq!(Vec::from_iter(again), [lost, lost, left, left]);
    assert_eq!(visits(&project).len(), 28 + 2);
    let recorded = number(&project, "SELECT sum(cost_usd) FROM steps JOIN runs ON run = id WHERE runs.kind = 'trial'");
    let wasted = project.show(&json!({"id": cut_off.run}))["cost_usd"].as_f64().unwrap();
    assert_eq!(found["cost_usd"], recorded + wasted);
}

#[test]
#[ignore = "needs servers"]
fn another_worker_goes_on_from_the_last_finished_step_of_one_that_is_killed() {
    let mut project = waits_at_its_second_attempt();
    let fleet = Fleet::start(&mut project);
    let (first, coordinator) = (fleet.worker(&project, "a"), project.start(&RUN_BATCH));
    let (run, agent) = waiting(&project);
    fleet.await_checkpoint(&run, "answer.1");
    drop(first);
    until("the agent to end with its worker", || !is_alive(&agent));
    go(&project);
    let _second = fleet.worker(&project, "b");
    assert_eq!(coordinator.code(), Some(0));
    assert_eq!(Vec::from_iter(visits(&project).into_iter().map(|visit| visit.machine)), ["a", "a", "b"]);
    assert_eq!(project.prompts(&json!({"id": run}), "answer").len(), 2);
}

#[test]
#[ignore = "needs servers"]
fn an_interrupt_ends_the_work_on_the_worker_and_keeps_its_finished_steps() {
    let mut project = waits_at_its_second_attempt();
    let fleet = Fleet::start(&mut project);
    let (_worker, coordinator) = (fleet.worker(&project, "a"), project.start(&RUN_BATCH));
    let (run, agent) = waiting(&project);
    fleet.await_checkpoint(&run, "answer.1");
    coordinator.signal(Signal::INT);
    assert_eq!(coordinator.code(), Some(130));
    until("the agent to end", || !is_alive(&agent));
    go(&project);
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).one()["attempts"], 2);
    assert_eq!(visits(&project).len(), 3);
}

#[test]
#[ignore = "needs servers"]
fn stop_reaches_the_worker_of_a_coordinator_that_was_killed() {
    let mut project = waits_at_its_second_attempt();
    let fleet = Fleet::start(&mut project);
    let (_worker, coordinator) = (fleet.worker(&project, "a"), project.start(&RUN_BATCH));
    let (run, agent) = waiting(&project);
    coordinator.kill();
    assert_eq!(project.pipe(&["stop", &run, "--json"]).exits(0).one()["status"], "stopped");
    until("the agent to end", || !is_alive(&agent));
}

#[test]
#[ignore = "needs servers"]
fn a_worker_that_is_asked_to_leave_finishes_what_it_has() {
    let mut project = waits_at_its_second_attempt();
    let fleet = Fleet::start(&mut project);
    let (mut worker, coordinator) = (fleet.worker(&project, "a"), project.start(&RUN_BATCH));
    waiting(&project);
    worker.process.signal(Signal::TERM);
    until("the worker to say so", || worker.errors().contains("finishing"));
    go(&project);
    assert_eq!(worker.process.0.wait().unwrap().code(), Some(0));
    // On a slow machine it may leave the workflow's last event to another.
    let _other = fleet.worker(&project, "b");
    assert_eq!((coordinator.code(), visits(&project).len()), (Some(0), 2));
}

#[test]
#[ignore = "needs servers"]
fn a_job_pauses_when_its_server_is_lost_and_goes_on_once_that_is_back() {
    let mut project = waits_at_its_second_attempt();
    let mut fleet = Fleet::start(&mut project);
    let (_worker, coordinator) = (fleet.worker(&project, "a"), project.start(&RUN_BATCH));
    fleet.await_checkpoint(&waiting(&project).0, "answer.1");
    fleet.server.kill();
    assert_eq!(coordinator.code(), Some(3));
    fleet.server.revive();
    go(&project);
    let run = project.pipe(&["resume", "--json"]).exits(0).one();
    assert_eq!(project.prompts(&run, "answer").len(), 2);
}

#[test]
#[ignore = "needs servers"]
fn a_broken_worker_is_tried_three_times_and_the_batch_can_be_resumed() {
    let mut project = batch(FIX, json!({}), &["one"]);
    let fleet = Fleet::start(&mut project);
    let broken = fleet.worker_with(&project, "a", &[("PIPE_CACHE_DIR", "out/cache")]);
    let err = project.pipe(&RUN_BATCH).exits(3).err;
    assert!(err.contains("the worker a cannot do its work") && err.contains("PIPE_CACHE_DIR"), "{err}");
    until("the worker's own words", || broken.errors().matches("set PIPE_CACHE_DIR").count() == 3);
    drop(broken);
    let _sound = fleet.worker(&project, "b");
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).one()["status"], "verified");
    assert_eq!(machines(&project), ["b"]);
}

#[test]
#[ignore = "needs servers"]
fn a_pair_whose_second_side_fails_hard_names_its_worker_and_is_run_whole_on_another() {
    let script = format!("{NOTE}; test $MACHINE$(grep -c . $PROBE/visits) = a2 && exit 127; cost=1");
    let mut project = study(&script, json!({"blocks": {"history": true}}));
    let fleet = Fleet::start(&mut project);
    let broken = fleet.worker(&project, "a");
    let err = project.pipe(&["ablate", "history", "--pairs", "6"]).exits(3).err;
    assert!(err.contains("on the worker a: the agent exited with code 127"), "{err}");
    drop(broken);
    let _sound = fleet.worker(&project, "b");
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).one()["pairs"], 6);
    assert_eq!(visits(&project).iter().filter(|visit| visit.machine == "b").count(), 2 * 6);
}

#[test]
#[ignore = "needs servers"]
fn a_damaged_file_in_the_store_is_never_used_and_is_sent_again() {
    let mut project = batch(FIX, json!({}), &["one"]);
    let fleet = Fleet::start(&mut project);
    let first = fleet.worker(&project, "a");
    project.pipe(&RUN_BATCH).exits(0);
    drop(first);
    let gate = project.read("tests/test_add.sh");
    let stored = files(Path::new(&fleet.store)).into_iter().find(|file| fs::read(file).unwrap() == gate.as_bytes());
    fs::write(stored.unwrap(), "#".repeat(gate.len())).unwrap();
    let _second = fleet.worker(&project, "b");
    let err = project.pipe(&RUN_BATCH).exits(3).err;
    assert!(err.contains("was damaged"), "{err}");
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).one()["failed_before"], true);
}

/// Each command that needs workers fails with these words, and leaves no job behind.
#[track_caller]
fn all_fail(project: &Project, code: i32, words: &str) {
    std::thread::scope(|threads| {
        for command in [&["worker"][..], &RUN_BATCH, &["evolve"]] {
            threads.spawn(move || {
                let err = project.pipe(command).exits(code).err;
                assert!(err.contains(words), "{command:?}: {err}");
            });
        }
    });
    assert_eq!(number(project, "SELECT count(*) FROM jobs"), 0.0);
}

/// The system completes each connection, and nothing ever reads from it.
fn silent_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn a_server_that_is_not_there_or_never_answers_is_an_error() {
    let (project, (_listener, silent), [closed]) = (study(CHEAP_WHEN_FAST, json!({})), silent_port(), free_ports());
    for (port, why) in [(closed, ""), (silent, "it does not answer")] {
        amend(&project, json!({"workers": {"temporal": format!("127.0.0.1:{port}"), "store": "../store"}}));
        all_fail(&project, 3, &format!("cannot reach the Temporal server at 127.0.0.1:{port}: {why}"));
    }
}

#[test]
#[ignore = "needs servers"]
fn a_store_or_a_namespace_that_is_not_there_is_an_error() {
    let (mut project, (_listener, silent)) = (study(CHEAP_WHEN_FAST, json!({})), silent_port());
    let (server, [closed]) = (Temporal::start(&project), free_ports());
    for (port, why) in [(closed, ""), (silent, "it does not answer")] {
        point_at_s3(&mut project, port);
        amend(&project, json!({"workers": {"temporal": server.address, "store": "s3://runs/pipe"}}));
        all_fail(&project, 3, &format!("cannot use the store s3://runs/pipe: {why}"));
    }
    amend(&project, json!({"workers": {"store": "../unmounted/store"}}));
    all_fail(&project, 3, "unmounted/store: cannot create it");
    amend(&project, json!({"workers": {"namespace": "nowhere"}}));
    all_fail(&project, 2, "has no namespace `nowhere`");
}
