//! `pipe compare`, through the binary.

mod rig;
mod studied;

use serde_json::{Value, json};

use rig::{Project, until};
use studied::{CHEAP_WHEN_FAST, calls, numbered, study};

fn with_many_tasks(script: &str, mut keys: Value) -> Project {
    rig::merge(
        &mut keys,
        json!({"evolve": {"confirm": 60, "max_pass_drop": 0.2}, "stages": {"answer": {"attempts": 1}}}),
    );
    let project = study(script, keys);
    project.tasks(numbered("task", "search", 60));
    project
}

#[track_caller]
fn compare(project: &Project, flags: &[&str]) -> Value {
    project.pipe(&[&["compare", "--json", "--rng-seed", "1"], flags].concat()).exits(0).one()
}

#[test]
fn a_change_is_better_worse_or_the_same_before_the_last_pair() {
    let project = with_many_tasks("cost=$((4 - PIPE_VAR_FAST))", json!({}));
    for (change, verdict, gain) in
        [("vars.fast=1", "better", 0.25), ("vars.fast=-4", "worse", -1.0), ("stages.answer.attempts=2", "same", 0.0)]
    {
        let found = compare(&project, &["--set", change]);
        assert!(found["verdict"] == verdict && found["pairs"].as_u64() < Some(60), "{found}");
        assert!((found["gain"].as_f64().unwrap() - gain).abs() < 1e-9, "{found}");
        assert_eq!(found["sides"]["incumbent"]["cost_usd"], 4.0);
    }
}

#[test]
fn a_cheaper_side_that_breaks_a_third_of_the_tasks_is_not_better() {
    let script = format!("{CHEAP_WHEN_FAST}; test $PIPE_VAR_FAST = 1 -a $((${{PIPE_TASK_ID#task}} % 3)) = 0 && exit 3");
    let found = compare(&with_many_tasks(&script, json!({})), &["--set", "vars.fast=1"]);
    assert_ne!(found["verdict"], "better", "{found}");
}

#[test]
fn the_verdict_is_the_same_at_any_width_and_after_a_kill() {
    let script = "cost=$((4 + ${PIPE_TASK_ID#task} % 5 * (1 - PIPE_VAR_FAST))); \
                  test -e $PROBE/hang -a $(wc -l < $PROBE/calls) = 9 && sleep 600";
    let figures = |found: Value| json!([found["verdict"], found["pairs"], found["gain"], found["p"]]);
    let [narrow, wide] = ["1", "4"]
        .map(|jobs| figures(compare(&with_many_tasks(script, json!({})), &["--set", "vars.fast=1", "-j", jobs])));
    let project = with_many_tasks(script, json!({}));
    std::fs::write(project.probe.join("hang"), "").unwrap();
    let started = project.start(&["compare", "--rng-seed", "1", "--set", "vars.fast=1"]);
    until("the trial that hangs", || calls(&project).len() == 9);
    started.kill();
    let resumed = figures(project.pipe(&["resume", "--json"]).exits(0).one());
    assert_eq!((&narrow[0], &wide, &resumed), (&json!("better"), &narrow, &narrow));
}

#[test]
fn each_side_sees_its_own_text_once_and_never_the_other() {
    let script = "cost=1; echo $(cat | grep -o '[a-z]*-rule') $(ls *.md) $(cat *.md) >> $PROBE/seen";
    let project = study(script, json!({"workspace": {"from": "."}, "blocks": {"context": true}}));
    project.write("AGENTS.md", "old-rule\n").write("new.md", "new-rule\n");
    compare(&project, &["--text", "AGENTS.md=new.md", "--pairs", "1"]);
    let mut seen = project.noted("seen");
    seen.sort();
    assert_eq!(seen, ["new-rule AGENTS.md new-rule", "old-rule AGENTS.md old-rule"]);
}

#[test]
fn a_slip_or_a_budget_that_could_prove_nothing_spends_nothing() {
    let project = with_many_tasks("cost=1", json!({}));
    for flags in [&["--drop", "absent.md"][..], &["--text", "AGENTS.md=absent.md"]] {
        project.pipe(&[&["compare"], flags].concat()).exits(2);
    }
    project.run(&[], 0);
    let said = project.pipe(&["compare", "--set", "vars.fast=1", "--set", "evolve.max_cost=4"]).exits(2).err;
    assert!(said.contains("max_cost") && calls(&project).len() == 1, "{said}");
}
