//! `pipe tick`: through the binary, and over months of an injected clock.

mod months;
mod rig;

use serde_json::{Value, json};

use rig::{FIX, Project, id, until};

const NOTIFY: &str = "cat >> \"$PROBE/told\"; echo $PIPE_TURN >> \"$PROBE/turns\"";
/// Costs 1 with `style: b` and else 4, but the other way round once `$PROBE/drifted` exists.
/// Once `$PROBE/hard` does, it fails on all but the tasks of the file.
const PRICED: &str = r#"best=b; test -e "$PROBE/drifted" && best=a; cost=4; test $PIPE_VAR_STYLE = $best && cost=1
    echo x >> "$PROBE/calls"; test -e "$PROBE/hang" -a $(wc -l < "$PROBE/calls") = 4 && sleep 600
    echo "{\"cost_usd\": $cost}" > "$PIPE_USAGE_FILE"; test -e "$PROBE/hard" -a -z "$PIPE_TASK_ID" || echo ok"#;

fn run_of(signal: &str) -> Value {
    json!({"do": "run", "every": "7d", "signal": signal})
}

fn scheduled(project: &Project, agent: &str, schedules: Value) {
    project.harness(agent, json!({"schedules": schedules, "notify": NOTIFY}));
}

fn tick(project: &Project, code: i32) -> Vec<Value> {
    project.pipe(&["tick", "--json"]).exits(code).lines()
}

fn status(project: &Project) -> Value {
    project.pipe(&["status", "--json"]).exits(0).one()
}

fn told(project: &Project) -> Vec<Value> {
    project.noted("told").iter().map(|line| serde_json::from_str(line).expect("a JSON line")).collect()
}

fn flag(project: &Project, name: &str) {
    std::fs::write(project.probe.join(name), "").expect("a flag");
}

/// A project whose study finds that `style: b` is cheaper.
fn studied(promote: &str) -> Project {
    let project = Project::empty();
    let split = |number: usize| if number < 6 { "holdout" } else { "search" };
    project.tasks((0..9).map(|number| json!({"signal": format!("task {number}"), "split": split(number)})));
    let evolve = json!({
        "tasks": "tasks.jsonl", "objective": "cost", "trials": 8, "confirm": 6, "max_pass_drop": 0.7, "max_cost": 9000, "promote": promote,
        "settings": {"vars.style": ["a", "b"]},
    });
    let keys = json!({
        "vars": {"style": "a"}, "workspace": {"from": "none"}, "blocks": {"gates": {"g2": [{"matches": "ok"}]}},
        "evolve": evolve, "schedules": [{"do": "evolve", "every": "7d"}], "notify": NOTIFY,
    });
    project.harness(PRICED, keys);
    project
}

fn real_runs(project: &Project, name: &str, code: i32) {
    (0..5).for_each(|number| drop(project.pipe(&["run", &format!("{name} {number}")]).exits(code)));
}

fn style(project: &Project) -> Value {
    project.pipe(&["check", "--json"]).exits(0).one()["harness"]["vars"]["style"].clone()
}

#[test]
fn a_schedule_keeps_its_history_when_others_come_and_it_is_moved_or_edited() {
    let project = Project::new();
    scheduled(&project, FIX, json!([run_of("one")]));
    assert_eq!(tick(&project, 0)[0]["status"], "verified");
    let (edited, sibling) = (
        json!({"do": "run", "every": "9d", "signal": "one"}),
        json!({"do": "run", "cron": "0 3 1 1 *", "signal": "one"}),
    );
    scheduled(&project, FIX, json!([run_of("two"), sibling, run_of("one")]));
    assert_eq!(Vec::from_iter(tick(&project, 0).iter().map(|run| run["title"].clone())), ["two", "one"]);
    scheduled(&project, FIX, json!([edited, run_of("two"), sibling]));
    let quiet = project.pipe(&["tick"]).exits(0);
    assert_eq!((quiet.out.as_str(), quiet.err.as_str(), project.noted("turns")), ("", "", vec!["ready".into(); 3]));
}

#[test]
fn a_second_tick_leaves_the_work_to_the_first_and_a_killed_one_is_resumed() {
    let project = Project::new();
    let agent = format!(
        "echo $PIPE_ATTEMPT >> \"$PROBE/calls\"; test $PIPE_ATTEMPT = 1 && exit 1; test -e \"$PROBE/go\" || sleep 600; {FIX}"
    );
    scheduled(&project, &agent, json!([{"do": "run", "every": "7d", "signal": "add is wrong", "apply": true}]));
    let first = project.start(&["tick"]);
    until("the second attempt", || project.noted("calls").len() == 2);
    assert_eq!(tick(&project, 0), Vec::<Value>::new());
    first.kill();
    flag(&project, "go");
    let [run] = &tick(&project, 0)[..] else { panic!("one line") };
    assert_eq!((&run["applied"], project.noted("calls")), (&json!(true), vec!["1".into(), "2".into(), "2".into()]));
    assert_eq!((project.pipe(&["runs", "--json"]).lines().len(), tick(&project, 0).len()), (1, 0));
}

#[test]
fn a_killed_study_goes_on_without_paying_again_and_reads_like_a_run() {
    let project = studied("auto");
    flag(&project, "hang");
    let first = project.start(&["tick"]);
    until("the fourth trial", || project.noted("calls").len() == 4);
    first.kill();
    let lines = tick(&project, 0);
    assert_eq!((&lines[0]["promoted"], project.noted("calls").len()), (&json!(true), 8 + 2 * 6 + 1));
    assert_eq!((told(&project), project.noted("turns")), (lines.clone(), vec!["promoted".into()]));

    let shown = project.show(&lines[0]);
    assert_eq!(
        (&shown["status"], &shown["cost_usd"], &shown["pipes"]),
        (&json!("verified"), &lines[0]["cost_usd"], &json!([]))
    );
    let (question, answer) = (&shown["calls"][0], &shown["calls"][1]);
    assert!(question["output"].to_string().contains("the best") && answer["output"].to_string().contains("vars.style"));
    assert_eq!(answer["gates"][0]["passed"], true);
    assert!(project.pipe(&["runs", "--json"]).lines().is_empty());
    assert_eq!(
        status(&project)["composition"]["promotions"][0]["evidence"]["holdout"]["gain"],
        lines[0]["holdout"]["gain"]
    );
}

#[test]
fn failed_turns_are_shown_told_and_not_repeated_and_stop_no_other() {
    let project = Project::new();
    scheduled(
        &project,
        "exit 127",
        json!([{"do": "evolve", "every": "7d"}, {"do": "phoenix", "every": "7d"}, run_of("x")]),
    );
    let lines = tick(&project, 3);
    assert_eq!((lines.len(), &lines[0]["status"]), (1, &json!("error")));
    assert_eq!(tick(&project, 0).len(), 0);
    let (told, status) = (told(&project), status(&project));
    assert_eq!(
        (&told[0]["type"], &told[1]["do"], &told[2], told.len()),
        (&json!("turn"), &json!("phoenix"), &lines[0], 3)
    );
    assert_eq!(status["failed_turns"].as_array().map(Vec::len), Some(2));
    assert_eq!((&told[0]["status"], &status["waiting"][0]["kind"]), (&json!("skipped"), &json!("schedule")));
    assert!(project.pipe(&["status"]).out.contains("Seed"));

    scheduled(&project, FIX, json!([run_of("x")]));
    assert_eq!(tick(&project, 0)[0]["status"], "verified", "a mended harness is tried at once");
    assert_eq!(self::status(&project)["failed_turns"], json!([]));
}

#[test]
fn a_scheduled_phoenix_test_that_loses_something_tells_a_person() {
    let project = Project::new();
    project.write("SEED.md", "add.sh adds.\n");
    let keys =
        json!({"blocks": {"seed": true}, "schedules": [{"do": "phoenix", "cron": "0 3 1 1 *"}], "notify": NOTIFY});
    project.harness("echo nothing > add.sh", keys);
    let lines = tick(&project, 1);
    assert_eq!((&lines[0]["artifacts"][0]["verdict"], told(&project)), (&json!("lost"), lines.clone()));
    assert_eq!((tick(&project, 0).len(), &status(&project)["failed_turns"][0]["id"]), (0, &lines[0]["id"]));
}

#[test]
fn a_run_that_waits_is_told_and_gets_no_twin() {
    let project = Project::new();
    let schedules = json!([{"do": "run", "every": 0.001, "signal": "add is wrong"}]);
    project.harness(FIX, json!({"blocks": {"human": true}, "schedules": schedules, "notify": NOTIFY}));
    let lines = tick(&project, 4);
    assert_eq!((tick(&project, 0).len(), tick(&project, 0).len(), told(&project)), (0, 0, lines.clone()));
    project.pipe(&["approve", id(&lines[0])]).exits(0);
    assert_ne!(tick(&project, 4)[0]["id"], lines[0]["id"]);
}

#[test]
fn a_notify_that_hangs_is_ended_and_shown() {
    let project = Project::empty();
    let keys = json!({"limits": {"gate": 0.2}, "schedules": [{"do": "evolve", "every": "1d"}], "notify": "sleep 600"});
    project.harness("true", keys);
    assert!(project.pipe(&["tick"]).exits(0).err.contains("notify ran out of time"));
    assert!(project.pipe(&["status"]).out.contains("nobody was told"));
}

#[test]
fn an_agent_cannot_change_the_notify_script() {
    let project = Project::new();
    project.write("tell.sh", "true\n");
    project.harness(&format!("{FIX}; echo false > tell.sh"), json!({"notify": "sh tell.sh"}));
    assert_eq!(project.run(&["--apply"], 0)["discarded"], json!(["tell.sh"]));
}

#[test]
fn a_bad_cron_or_zone_exits_2_with_its_line_and_nothing_runs() {
    let project = Project::empty();
    for (keys, line, words) in [
        ("cron: 61 * * * *", 5, "no cron expression"),
        ("cron: 0 3 * * *\n    zone: Europe/Berlni", 6, "did you mean `Europe/Berlin`"),
        ("cron: 0 3 * * *\n    zone: tokyo", 6, "did you mean `Asia/Tokyo`"),
    ] {
        let agent = "agent: {kind: command, run: 'true'}";
        project.write(
            "harness.yaml",
            format!("{agent}\nschedules:\n  - {{do: run, every: 1d, signal: x}}\n  - do: phoenix\n    {keys}\n"),
        );
        for command in ["tick", "check", "status"] {
            let said = project.pipe(&[command]).exits(2).err;
            assert!(said.contains(words) && said.contains(&format!("harness.yaml:{line}")), "{said}");
        }
    }
    assert!(!project.dir.join(".pipe").exists());
}

#[test]
fn a_promotion_that_has_turned_worse_is_retested_once_and_rolled_back() {
    let project = studied("auto");
    let study = tick(&project, 0).remove(0);
    project.pipe(&["rollback"]).exits(0);
    flag(&project, "drifted");
    real_runs(&project, "before", 0);
    project.pipe(&["promote", id(&study)]).exits(0);
    real_runs(&project, "after", 0);
    assert!(project.pipe(&["status"]).out.contains("from $1.00 to $4.00"));
    assert_eq!(style(&project), "b");
    let [retest] = &tick(&project, 0)[..] else { panic!("one line") };
    assert_eq!((&retest["retest"]["rolled_back"], &retest["retest"]["study"]), (&json!(true), &study["id"]));
    assert_eq!((style(&project), told(&project).last()), (json!("a"), Some(retest)));
    assert_eq!((tick(&project, 0).len(), &project.show(retest)["status"]), (0, &json!("verified")));
}

#[test]
fn without_auto_a_lost_retest_only_advises_the_rollback() {
    let project = studied("ask");
    flag(&project, "hard");
    let study = tick(&project, 0).remove(0);
    assert_eq!((&status(&project)["waiting"][0]["id"], project.noted("turns")), (&study["id"], vec!["waiting".into()]));
    project.pipe(&["promote", id(&study)]).exits(0);
    real_runs(&project, "after", 1);
    std::fs::rename(project.probe.join("hard"), project.probe.join("drifted")).expect("a flag");
    assert_eq!(tick(&project, 0)[0]["verdict"], "proven");
    assert_eq!((tick(&project, 0).len(), style(&project)), (0, json!("b")));
    assert_eq!(status(&project)["advice"][0]["kind"], "roll_back");
    project.pipe(&["rollback"]).exits(0);
    assert_eq!(status(&project)["advice"], json!([]));
}

#[test]
fn runs_under_a_generation_that_was_rolled_back_cast_no_doubt_on_the_one_before() {
    let project = studied("auto");
    tick(&project, 0);
    flag(&project, "drifted");
    project.write("tasks.jsonl", project.read("tasks.jsonl").replace("task", "chore"));
    assert_eq!(project.pipe(&["evolve", "--json"]).exits(0).one()["promoted"], true);
    flag(&project, "hard");
    real_runs(&project, "after", 1);
    assert!(status(&project)["composition"]["retest"].is_object());
    project.pipe(&["rollback"]).exits(0);
    assert_eq!(status(&project)["composition"]["retest"], Value::Null);
}

#[test]
fn harder_work_alone_rolls_nothing_back() {
    let project = studied("auto");
    tick(&project, 0);
    flag(&project, "hard");
    real_runs(&project, "after", 1);
    let [retest] = &tick(&project, 0)[..] else { panic!("one line") };
    assert_eq!((&retest["verdict"], style(&project)), (&json!("not_proven"), json!("b")));
    assert_eq!((tick(&project, 0).len(), told(&project).len()), (0, 1));
}

#[test]
fn artifacts_that_nobody_explains_any_more_order_a_retest() {
    let project = studied("auto");
    project.pipe(&["understand", id(&project.run(&[], 0)), "--explain", "It says ok."]).exits(0);
    tick(&project, 0);
    real_runs(&project, "after", 0);
    let [retest] = &tick(&project, 0)[..] else { panic!("one line") };
    assert!(retest["retest"]["why"].to_string().contains("5 of 5 verified artifacts unexplained"), "{retest}");
    assert_eq!((style(&project), &status(&project)["advice"][0]["kind"]), (json!("b"), &json!("move_in")));
}
