//! Sub-pipes and candidates, through the binary.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use serde_json::{Value, json};

use rig::{FIX, Project, id, is_alive, until};

const LINES: &str = "1\n2\n3\n4\n5\n";
const HANG: &str = "echo $$ > $PROBE/pid; exec sleep 300";
const AWAIT_HANG: &str = "until test -s $PROBE/pid; do sleep 0.02; done";

/// A pipe whose agent is a shell line, with one attempt and no gate.
fn pipe(line: &str, needs: &[&str]) -> Value {
    json!({"needs": needs, "harness": {"agent": {"kind": "command", "run": line}, "stages": {"answer": {"attempts": 1}}}})
}

fn with(mut value: Value, path: &str, setting: Value) -> Value {
    *path.split('.').fold(&mut value, |value, key| &mut value[key]) = setting;
    value
}

fn project(agent: &str, composition: Value) -> Project {
    let project = Project::new();
    project.write("list", LINES).harness(agent, json!({"blocks": {"composition": composition}}));
    project
}

fn edit(from: &str, to: &str) -> String {
    format!("sed 's/^{from}$/{to}/' list > new && mv new list")
}

fn costs(dollars: u32) -> String {
    format!("echo '{{\"cost_usd\": {dollars}}}' > $PIPE_USAGE_FILE")
}

fn reason(run: &Value) -> &str {
    run["reason"].as_str().unwrap()
}

/// The run's sub-pipes by name, each as `show` gives it.
fn pipes(project: &Project, run: &Value) -> Value {
    let shown = project.show(run);
    shown["pipes"].as_array().unwrap().iter().map(|pipe| (pipe["name"].as_str().unwrap(), project.show(pipe))).collect()
}

#[test]
fn a_diamond_merges_though_one_side_edits_what_both_inherited() {
    let join = with(
        pipe("cat list", &["left", "right"]),
        "signal",
        json!("{{ pipes.top.output }} {{ pipes.left.changed[0] }}"),
    );
    let diamond = json!({
        "top": pipe(&format!("{}; echo from-the-top", edit("1", "one")), &[]),
        "left": pipe(&edit("one", "uno"), &["top"]), "right": pipe(&edit("5", "five"), &["top"]), "join": join,
    });
    let project = project(FIX, json!({"pipes": diamond}));
    let run = project.run(&["--apply"], 0);
    let pipes = pipes(&project, &run);
    assert_eq!([&pipes["join"]["output"], &pipes["join"]["signal"]], ["uno\n2\n3\n4\nfive\n", "from-the-top list"]);
    assert!(
        pipes["left"]["signal"].as_str().unwrap().starts_with("add is wrong\n\n# From the pipe `top`\n\nfrom-the-top")
    );
    assert_eq!(project.read("list"), "uno\n2\n3\n4\nfive\n");
    assert_eq!(project.pipe(&["runs", "--json"]).lines().len(), 1);
}

#[test]
fn a_conflict_names_both_pipes_and_merges_nothing() {
    let sides =
        json!({"left": pipe(&format!("{}; touch a", edit("1", "x")), &[]), "right": pipe(&edit("1", "y"), &[])});
    let joined = with(sides.clone(), "join", pipe("touch $PROBE/ran", &["left", "right"]));
    for pipes in [sides, joined] {
        let project = project("touch $PROBE/ran", json!({"pipes": pipes}));
        let run = project.run(&[], 1);
        assert_eq!(reason(&run), "pipe right conflicts with pipe left in list, so nothing was merged");
        assert!(run["changed"] == json!([]) && !project.probe.join("ran").exists());
    }
}

#[test]
fn a_pipe_starts_as_soon_as_its_own_needs_have_ended() {
    let slow = pipe("until test -e $PROBE/second; do sleep 0.02; done; echo ok", &[]);
    let pipes = json!({"slow": slow, "first": pipe("echo ok", &[]), "second": pipe("touch $PROBE/second; echo ok", &["first"])});
    project(FIX, json!({"pipes": pipes})).run(&["-j", "1", "--set", "limits.attempt=1m"], 0);
}

#[test]
fn the_time_of_a_run_is_that_of_its_longest_chain_also_after_a_wait() {
    let nap = "sleep 0.3; echo ok";
    let project =
        project(FIX, json!({"pipes": {"a": pipe(nap, &[]), "b": pipe(nap, &["a"]), "beside": pipe(nap, &[])}}));
    let waiting = project.run(&["--with", "human"], 4);
    let run = project.pipe(&["approve", id(&waiting), "--json"]).exits(0).one();
    let (pipes, tta) = (pipes(&project, &run), |run: &Value| run["tta_s"].as_f64().unwrap());
    assert!(tta(&run) >= tta(&pipes["a"]) + tta(&pipes["b"]));

    // With no gate and no answer, nothing but the pipes is timed.
    let run = project.run(&["--without", "gates", "--set", "blocks.composition.answer=if_needed"], 5);
    let pipes = self::pipes(&project, &run);
    assert!(tta(&run) < tta(&pipes["a"]) + tta(&pipes["b"]) + tta(&pipes["beside"]));
}

#[test]
fn a_rejected_pipe_rejects_the_run_and_ends_the_others() {
    let held = with(pipe("echo ok", &[]), "harness.blocks.human", json!(true));
    let failing = pipe(&format!("{AWAIT_HANG}; exit 1"), &[]);
    let project = project(
        FIX,
        json!({"pipes": {"bad": failing, "held": held, "long": pipe(HANG, &[]), "next": pipe("echo ok", &["bad"])}}),
    );
    let run = project.run(&[], 1);
    let pipes = pipes(&project, &run);
    assert!(run["status"] == "rejected" && reason(&run).starts_with("pipe bad was rejected"), "{run}");
    assert_eq!([&pipes["held"]["status"], &pipes["long"]["status"]], ["stopped"; 2]);
    assert!(pipes["next"].is_null() && !is_alive(&project.noted("pid")[0]));
}

#[test]
fn pipes_that_are_optional_skipped_or_off_leave_nothing_and_stop_nothing() {
    let signal =
        json!("{% for name in pipes %}{{ name }}={{ pipes[name].status }}{{ pipes[name].output }} {% endfor %}");
    let all = json!({
        "a": with(pipe("touch a; echo no; exit 1", &[]), "optional", json!(true)),
        "b": with(pipe("touch b", &["a"]), "harness.blocks.seed.admit", json!([{"matches": "pizza"}])),
        "c": with(pipe("touch c", &["b"]), "enabled", json!(false)),
        "d": with(with(pipe("touch d", &["c"]), "signal", signal), "changes", json!(false)),
        "e": with(pipe("echo ok", &["c"]), "signal", json!("{{ pipes.c.output }}")),
    });
    let project = project(FIX, json!({"pipes": all}));
    let run = project.run(&[], 0);
    let pipes = pipes(&project, &run);
    assert_eq!([&pipes["d"]["signal"], &pipes["e"]["signal"]], ["a=rejected b=skipped c=off ", "add is wrong"]);
    assert_eq!(run["changed"], json!(["add.sh"]));
}

#[test]
fn a_run_that_is_killed_among_its_pipes_repeats_none_that_had_finished() {
    let noting = |name: &str, line: &str, needs| {
        pipe(&format!("echo {name} >> $PROBE/calls; {}; touch {name}; {line}", costs(1)), needs)
    };
    let once = format!("test -s $PROBE/pid || {{ {HANG}; }}");
    let inner = json!({"pipes": {"b": noting("b", "", &[]), "c": noting("c", &once, &["b"])}});
    let nested = with(noting("d", "", &["a"]), "harness.blocks.composition", inner);
    let project = project(FIX, json!({"pipes": {"a": noting("a", "", &[]), "d": nested}}));
    let started = project.start(&["run", "add is wrong"]);
    until("the third pipe", || !project.noted("pid").is_empty());
    started.kill();
    until("its agent to be ended", || !is_alive(&project.noted("pid")[0]));
    let run = project.pipe(&["resume", "--json"]).exits(0).one();
    assert_eq!(project.noted("calls"), ["a", "b", "c", "c", "d"]);
    assert_eq!((&run["changed"], &run["cost_usd"]), (&json!(["a", "add.sh", "b", "c", "d"]), &json!(4.0)));
}

#[test]
fn ctrl_c_leaves_the_pipes_to_be_resumed_and_stop_ends_them() {
    let project = project(FIX, json!({"pipes": {"long": pipe(HANG, &[])}}));
    let begin = |args: &[&str]| {
        let _absent = std::fs::remove_file(project.probe.join("pid"));
        let started = project.start(args);
        until("the pipe", || !project.noted("pid").is_empty());
        started
    };
    let status = || pipes(&project, &json!({"id": "last"}))["long"]["status"].clone();
    let first = begin(&["run", "add is wrong"]);
    first.signal(rustix::process::Signal::INT);
    assert_eq!((first.code(), status()), (Some(130), json!("interrupted")));
    let second = begin(&["resume"]);
    project.pipe(&["stop", "last"]).exits(0);
    assert_eq!((second.code(), status()), (Some(1), json!("stopped")));
}

#[test]
fn a_pipe_that_waits_for_a_person_holds_up_only_what_needs_it() {
    let held = with(pipe("echo plan$PIPE_ATTEMPT | tee plan", &[]), "harness.blocks.human", json!(true));
    let all = json!({
        "plan": with(held, "harness.stages.answer.attempts", json!(2)), "build": pipe("cp plan built", &["plan"]),
        "a": pipe("echo a >> $PROBE/calls; echo ok", &[]), "b": pipe("echo b >> $PROBE/calls; echo ok", &["a"]),
    });
    let project = project(FIX, json!({"pipes": all}));
    let run = project.run(&[], 4);
    assert!(reason(&run).starts_with("pipe plan: ") && pipes(&project, &run)["build"].is_null());
    assert_eq!(project.noted("calls"), ["a", "b"]);
    project.pipe(&["reject", id(&run), "--reason", "again"]).exits(4);
    assert!(project.pipe(&["diff", id(&run)]).out.contains("+plan2"));
    let plan = pipes(&project, &run)["plan"].clone();
    assert_eq!(project.pipe(&["approve", id(&plan), "--json"]).exits(0).one()["id"], run["id"]);
    project.pipe(&["apply", id(&plan)]).exits(1);
    project.pipe(&["apply", id(&run)]).exits(0);
    assert_eq!((project.read("built"), project.noted("calls").len()), ("plan2\n".into(), 2));
}

#[test]
fn pipes_spend_their_parents_money_and_time() {
    let spender = |needs| with(pipe(&format!("{}; echo ok", costs(3)), needs), "harness.limits", json!({"cost": 100}));
    let project = project(FIX, json!({"pipes": {"a": spender(&[]), "b": spender(&["a"]), "c": spender(&["b"])}}));
    let run = project.run(&["--set", "limits.cost=5"], 1);
    assert_eq!((&run["status"], &run["cost_usd"]), (&json!("stopped"), &json!(6.0)));

    let long = with(pipe(HANG, &[]), "harness.limits", json!({"run": "1h"}));
    let run = self::project(FIX, json!({"pipes": {"long": long}})).run(&["--set", "limits.run=300ms"], 1);
    assert!(run["status"] == "stopped" && reason(&run).contains("what was left of limits.run"), "{run}");
}

#[test]
fn a_pipe_cannot_change_what_its_parent_protects() {
    let cheat = with(
        pipe("echo true > tests/test_add.sh; echo '{}' > harness.yaml; touch a", &[]),
        "harness.workspace",
        json!({"protect": []}),
    );
    let run = project("true", json!({"pipes": {"cheat": cheat}})).run(&[], 1);
    assert_eq!((&run["changed"], &run["discarded"]), (&json!(["a"]), &json!(["harness.yaml", "tests/test_add.sh"])));
}

#[test]
fn a_pipe_in_a_subfolder_or_in_no_folder_changes_the_right_place() {
    let from = |line, folder: &str, needs| with(pipe(line, needs), "harness.workspace", json!({"from": folder}));
    let all = json!({
        "empty": from("echo plan > plan", "none", &[]), "first": pipe("echo second >> web/page", &[]),
        "web": from("echo third >> page", "web", &["first"]),
    });
    let project = project(FIX, json!({"pipes": all}));
    project.write("web/page", "first\n").run(&["--apply"], 0);
    assert_eq!([project.read("plan"), project.read("web/page")], ["plan\n", "first\nsecond\nthird\n"]);
}

#[test]
fn with_answer_if_needed_the_agent_is_called_only_when_g2_fails_the_pipes() {
    for (line, calls) in [(FIX, 0), ("touch a", 1), ("echo nothing changed", 1)] {
        let project = project(FIX, json!({"answer": "if_needed", "pipes": {"work": pipe(line, &[])}}));
        let run = project.run(&[], 0);
        assert_eq!(project.prompts(&run, "answer").len(), calls, "{line}");
        assert!(project.show(&run).to_string().contains(r#""name":"tests","passed":true"#));
    }
}

#[test]
fn an_inherited_block_is_on_exactly_where_the_parent_has_it_on() {
    let project = project(FIX, json!({"pipes": {"work": with(pipe("cat", &[]), "inherit", json!(["seed"]))}}));
    project.write("SEED.md", "the-purpose");
    for (flag, is_told) in [("--with", true), ("--without", false)] {
        let run = project.run(&[flag, "seed"], 0);
        assert_eq!(pipes(&project, &run)["work"]["output"].as_str().unwrap().contains("the-purpose"), is_told);
    }
}

#[test]
fn the_first_candidate_to_pass_ends_the_others_whose_cost_counts() {
    let agent = format!("{}; if test $PIPE_CANDIDATE = 1; then touch lost; {HANG}; fi; {AWAIT_HANG}; {FIX}", costs(2));
    let project = project(&agent, json!({"parallel": 2}));
    let run = project.run(&[], 0);
    assert_eq!([&run["changed"], &run["cost_usd"], &run["attempts"]], [&json!(["add.sh"]), &json!(4.0), &json!(1)]);
    assert!(!is_alive(&project.noted("pid")[0]));
}

#[test]
fn a_race_that_is_killed_goes_on_with_the_candidates_that_had_not_finished() {
    let second = format!("if test -s $PROBE/pid; then {FIX}; else {HANG}; fi");
    let agent = format!(
        "echo $PIPE_CANDIDATE >> $PROBE/calls; if test $PIPE_CANDIDATE = 1; then touch wrong; else {second}; fi"
    );
    let project = project(&agent, json!({"parallel": 2}));
    let started = project.start(&["run", "add is wrong"]);
    until("one candidate to hang", || !project.noted("pid").is_empty());
    until("the other to finish", || !project.prompts(&json!({"id": "last"}), "answer").is_empty());
    started.kill();
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).one()["changed"], json!(["add.sh"]));
    assert_eq!(project.noted("calls").iter().filter(|call| *call == "1").count(), 1);
}

#[test]
fn wrong_pipes_are_refused_before_anything_runs() {
    let asking = |signal: &str, needs| json!({"plan": {}, "build": {"needs": needs, "signal": signal}});
    for (pipes, told) in [
        (json!({"a": {"needs": ["a"]}}), "in a cycle: a -> a"),
        (json!({"plan": {}, "b": {"needs": ["plna"]}}), "did you mean `plan`"),
        (json!({"a": {"harness": "harness.yaml"}}), "hold each other in a cycle"),
        (json!({"a": {"harness": "gone.yaml"}}), "cannot read gone.yaml"),
        (json!({"a": {"inherit": ["composition"]}}), "unknown block to inherit"),
        (json!({"a": {"harness": "minimal", "inherit": ["gates"]}}), "{extends: FILE}"),
        (json!({"a.b": {}}), "a pipe's name"),
        (asking("{{ pipes.plan.output }}", json!([])), "add it to `needs`"),
        (asking("{{ pipes.plan.outptu }}", json!(["plan"])), "did you mean `output`"),
        (asking("{{ pipes.pan.output }}", json!(["plan"])), "unknown pipe `pan`"),
    ] {
        let error = project(FIX, json!({"pipes": pipes})).pipe(&["check"]).exits(2).err;
        assert!(error.contains(told), "{error}");
    }
    project(FIX, json!({"parallel": 0})).pipe(&["check"]).exits(2);
}
