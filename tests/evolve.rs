//! `pipe evolve`, `promote` and `rollback`, through the binary.

mod rig;
mod studied;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use rig::{Project, id, until};
use studied::{CHEAP_WHEN_FAST, agent, blocks_on, calls, numbered, study};

#[track_caller]
fn evolve(project: &Project, flags: &[&str]) -> Value {
    project.pipe(&[&["evolve", "--json", "--rng-seed", "1"], flags].concat()).exits(0).one()
}

#[track_caller]
fn plan(project: &Project, flags: &[&str]) -> Value {
    evolve(project, &[&["--dry-run"], flags].concat())
}

fn vars(project: &Project) -> Value {
    project.pipe(&["check", "--json"]).exits(0).one()["harness"]["vars"].take()
}

#[test]
fn a_gain_is_proven_promoted_once_and_rolled_back() {
    let project = study(CHEAP_WHEN_FAST, json!({}));
    let (written, found) = (project.read("harness.yaml"), evolve(&project, &["-j", "2"]));
    assert_eq!((&found["verdict"], &found["trials"]), (&json!("proven"), &json!(12)));
    assert_eq!(project.pipe(&["show", "last", "--json"]).exits(0).one()["id"], found["id"]);
    assert_eq!(found["best"]["settings"], json!({"vars.fast": 1}));
    assert!((found["holdout"]["gain"].as_f64().unwrap() - 0.75).abs() < 1e-9);
    assert!(found["effects"][0]["interval"][0].as_f64().unwrap() > 0.0);
    assert_eq!((calls(&project).len(), &vars(&project)["fast"]), (12 + 2 * 8, &json!(0)));
    for _ in 0..2 {
        assert_eq!(project.pipe(&["promote", "last", "--json"]).exits(0).one()["generation"], 1);
    }
    assert_eq!(vars(&project)["fast"], 1);
    assert_eq!(project.pipe(&["resume", id(&found), "--json"]).exits(0).one()["promoted"], true);
    project.pipe(&["rollback"]).exits(0);
    project.pipe(&["rollback"]).exits(1);
    assert_eq!((&vars(&project)["fast"], project.read("harness.yaml")), (&json!(0), written));
}

#[test]
fn a_study_of_a_harness_that_has_since_changed_is_not_promoted() {
    let project = study(CHEAP_WHEN_FAST, json!({"agent": {"kind": "command", "run": "sh $PIPE_HARNESS_DIR/agent.sh"}}));
    project.write("agent.sh", agent(CHEAP_WHEN_FAST));
    evolve(&project, &[]);
    let written = project.read("harness.yaml");
    project.write("harness.yaml", written.replace("\"ok\"", "\"o\""));
    assert!(project.pipe(&["promote", "last"]).exits(1).err.contains("has changed"));
    project.write("harness.yaml", format!("# A comment changes nothing.\n{written}")).write("agent.sh", "echo ok");
    project.pipe(&["promote", "last"]).exits(1);
    project.write("agent.sh", agent(CHEAP_WHEN_FAST)).pipe(&["promote", "last"]).exits(0);
}

#[test]
fn a_cheaper_challenger_that_passes_less_is_not_proven() {
    let script = format!("{CHEAP_WHEN_FAST}; test $PIPE_VAR_FAST$PIPE_TASK_ID = 1held0 && reply=no");
    let project = study(&script, json!({"evolve": {"max_pass_drop": 0.1, "promote": "auto"}}));
    let found = evolve(&project, &[]);
    assert!(found["holdout"]["gain"].as_f64() > Some(0.7), "no penalty is part of a gain");
    assert_eq!((&found["verdict"], &found["promoted"]), (&json!("not_proven"), &json!(false)));

    assert!(project.pipe(&["promote", "last"]).exits(1).err.contains("max_pass_drop"));
}

#[test]
fn held_out_tasks_wear_out_and_earlier_trials_warm_the_next_study() {
    let project = study(CHEAP_WHEN_FAST, json!({"evolve": {"confirm": 6}}));
    let studies = [(); 3].map(|()| evolve(&project, &[]));
    assert_eq!(studies.each_ref().map(|study| study["holdout"]["alpha"].as_f64().unwrap()), [0.05, 0.05, 0.025]);
    assert_eq!(studies[1]["plan"]["earlier_trials"], 12);
    project.tasks(numbered("seen", "holdout", 8).chain(numbered("held", "search", 8)));
    let swapped = plan(&project, &[]);
    assert_eq!((&swapped["alpha"], &swapped["earlier_trials"]), (&json!(0.05), &json!(0)));
}

#[test]
fn trials_of_another_harness_warm_nothing() {
    let project = study(CHEAP_WHEN_FAST, json!({}));
    evolve(&project, &["--promote"]);
    assert_eq!(plan(&project, &[])["earlier_trials"], 12);
    project.write("harness.yaml", project.read("harness.yaml").replace("cost=4", "cost=5"));
    assert_eq!(plan(&project, &[])["earlier_trials"], 0);
}

#[test]
fn a_dry_run_spends_nothing_and_a_small_budget_searches_the_likeliest() {
    let names = ["fast", "b", "c", "d"];
    let keys = json!({
        "vars": {"b": 0, "c": 0, "d": 0},
        "evolve": {"settings": Value::from_iter(names.map(|name| (format!("vars.{name}"), json!([0, 1])))),
                   "priors": {"vars.d": 1, "vars.c": {"1": 0.8}, "wiki": 1}},
    });
    let project = study(CHEAP_WHEN_FAST, keys);
    let small = plan(&project, &["--trials", "10"]);
    assert_eq!((&small["searched"], &small["pairs"]), (&json!(["vars.c", "vars.d"]), &json!(8)));
    project.tasks(numbered("seen", "search", 8).chain(numbered("held", "holdout", 80)));
    let [fewer, more] =
        ["20", "80"].map(|pairs| plan(&project, &["--confirm", pairs])["smallest_gain"].as_f64().unwrap());
    assert!(fewer > more);
    assert!(calls(&project).is_empty());
    assert_eq!(evolve(&project, &["--trials", "10"])["best"]["settings"].as_object().unwrap().len(), 4);
}

#[test]
fn a_study_keeps_within_each_cap_and_still_confirms() {
    for (cap, field) in [("max_cost", "cost_usd"), ("max_tokens", "input_tokens")] {
        let project = study(CHEAP_WHEN_FAST, json!({"evolve": {cap: 100, "trials": 500}}));
        let found = evolve(&project, &["-j", "3"]);
        assert!(found[field].as_f64().unwrap() <= 100.0, "{found}");
        assert_eq!((&found["verdict"], &found["capped"]), (&json!("proven"), &json!(format!("evolve.{cap}"))));
    }
}

#[test]
fn a_killed_study_keeps_every_paid_trial() {
    // The first is in the search, and the second is the second half of a held-out pair.
    for hangs_at in [5, 16] {
        let hang = format!("test $(wc -l < $PROBE/calls) = {hangs_at} && sleep 600");
        let project = study(&format!("{CHEAP_WHEN_FAST}; {hang}"), json!({}));
        let started = project.start(&["evolve"]);
        until("the trial that hangs", || calls(&project).len() == hangs_at);
        started.kill();
        project.pipe(&["promote", "last"]).exits(1);
        let found = project.pipe(&["resume", "--json"]).exits(0).one();
        assert_eq!((&found["verdict"], &found["trials"]), (&json!("proven"), &json!(12)));
        assert_eq!((calls(&project).len(), &found["holdout"]["alpha"]), (12 + 2 * 8 + 1, &json!(0.05)));
    }
}

#[test]
fn a_provider_that_goes_down_pauses_the_study_and_colours_nothing() {
    let outage = "test $(wc -l < $PROBE/calls) -gt 14 && ! test -e $PROBE/up && exit 127";
    let project = study(&format!("{CHEAP_WHEN_FAST}; {outage}"), json!({}));
    let paused = project.pipe(&["evolve", "--json"]).exits(3);
    assert!(paused.out.is_empty() && paused.err.contains("pipe resume"), "{paused:?}");
    assert_eq!(calls(&project).len(), 15);
    std::fs::write(project.probe.join("up"), "").unwrap();
    let found = project.pipe(&["resume", "--json"]).exits(0).one()["holdout"].take();
    assert_eq!(
        [&found["pairs"], &found["pass_incumbent"], &found["pass_challenger"]],
        [&json!(8), &json!(1.0), &json!(1.0)]
    );
}

#[test]
fn a_stopped_study_scores_no_trial_that_was_cut_off() {
    let project = study(&format!("{CHEAP_WHEN_FAST}; test $(wc -l < $PROBE/calls) = 14 && sleep 600"), json!({}));
    let started = project.start(&["evolve"]);
    until("the trial that hangs", || calls(&project).len() == 14);
    let stopped = project.pipe(&["stop", "last", "--json"]).exits(0).one();
    assert_eq!((started.code(), &stopped["status"]), (Some(1), &json!("stopped")));
    let found = project.pipe(&["resume", id(&stopped), "--json"]).exits(0).one()["holdout"].take();
    assert_eq!(
        [&found["pairs"], &found["pass_incumbent"], &found["pass_challenger"]],
        [&json!(7), &json!(1.0), &json!(1.0)]
    );
}

#[test]
fn a_slow_trial_holds_up_no_other() {
    let wait = "mkdir $PROBE/first 2> /dev/null && until test $(wc -l < $PROBE/calls) -ge 12; do sleep 0.05; done";
    let project = study(&format!("{CHEAP_WHEN_FAST}; {wait}"), json!({"limits": {"attempt": "60s"}}));
    assert_eq!(evolve(&project, &["-j", "2", "--confirm", "0"])["holdout"], Value::Null);
    assert_eq!(calls(&project).len(), 12);
}

#[test]
fn what_makes_a_study_pointless_is_said_before_anything_is_spent() {
    let settings = |settings: Value| json!({"evolve": {"settings": settings}});
    let faults = [
        (settings(json!({"limits.cost": [1, 2]})), "not open to search"),
        (settings(json!({"blocks.gates.g2": [[], []]})), "not open to search"),
        (settings(json!({"stages.answer.atempts": [1, 2]})), "did you mean `attempts`"),
        (settings(json!({"stages.answer.attempts": [0, 2]})), "cannot try 0"),
        (settings(json!({"vars.fats": [1, 2]})), "did you mean `fast`"),
        (settings(json!({"blocks.wiki.recall": [1, 2]})), "has no such block"),
        (settings(json!({"vars.fast": {"values": [0, 1], "when": "vars.nope"}})), "neither searched nor"),
        (settings(json!({"vars.fast": [0]})), "nothing to search"),
        (json!({"evolve": {"blocks": ["gates"]}}), "evolve.unlock"),
        (json!({"evolve": {"priors": {"wikki": 1}}}), "did you mean `wiki`"),
        (json!({"evolve": {"tasks": null}}), "too few tasks"),
        (json!({"blocks": {"gates": false}}), "nothing could judge"),
        (
            json!({"blocks": {"gates": {"g2": [{"judge": "Right?"}]}}, "evolve": {"settings": {"agent.run": ["a"]}}}),
            "the judge",
        ),
    ];
    for (keys, said) in faults {
        let project = study(CHEAP_WHEN_FAST, keys);
        let refused = project.pipe(&["evolve"]).exits(2);
        assert!(refused.err.contains(said) && calls(&project).is_empty(), "{said}: {}", refused.err);
    }
}

#[test]
fn a_group_counts_once_among_the_held_out() {
    let project = study(CHEAP_WHEN_FAST, json!({}));
    let copies = (0..20).map(|number| json!({"signal": format!("copy {number}"), "split": "holdout", "group": "one"}));
    project.tasks(numbered("seen", "search", 8).chain(copies));
    assert!(project.pipe(&["evolve"]).exits(2).err.contains("--confirm 0"));
}

#[test]
fn a_cost_objective_ends_at_the_first_trial_that_reports_none() {
    let project = study("echo ok; exit", json!({}));
    assert!(project.pipe(&["evolve"]).exits(2).err.contains("PIPE_USAGE_FILE"));
    assert_eq!(calls(&project).len(), 1);
}

#[test]
fn a_plan_warns_where_the_latest_runs_did_not_report_the_objective() {
    for (cost, is_doubted) in [("cost=null", true), ("cost=1", false)] {
        let project = study(cost, json!({}));
        project.run(&[], 0);
        for (command, kind) in [(&["evolve"][..], "study_plan"), (&["ablate", "history"], "ablation_plan")] {
            let plan = project.pipe(&[command, &["--dry-run", "--json"]].concat()).exits(0).one();
            assert_eq!(plan["type"], kind);
            assert_eq!(plan["warnings"].to_string().contains("reported no cost"), is_doubted, "{plan}");
        }
    }
}

#[test]
fn past_signals_are_replayed_on_their_own_files_and_read_for_priors() {
    let script = format!("{CHEAP_WHEN_FAST}; cat era >> $PROBE/eras; test $PIPE_ATTEMPT = 1 && reply=no");
    let evolving = json!({"tasks": null, "settings": {"stages.answer.attempts": [2, 3]}});
    let project = study(&script, json!({"workspace": {"from": "."}, "evolve": evolving}));
    project.write("era", "then\n").pipe(&["run", "--tasks", "tasks.jsonl"]).exits(0);
    project.write("era", "now\n");
    let found = evolve(&project, &[]);
    let read = found["plan"]["read"].to_string();
    assert_eq!((&found["verdict"], &found["plan"]["holdout_tasks"]), (&json!("proven"), &json!(8)));
    assert!(read.contains("at G2: 16 times") && read.contains("toward more attempts"), "{read}");
    assert_eq!(BTreeSet::from_iter(project.noted("eras")), BTreeSet::from(["then".to_owned()]));
}

#[test]
fn the_memory_wipe_shows_a_gain_that_is_all_memory() {
    let script = "case $(cat) in *remembered*) cost=1;; *) cost=4;; esac";
    let project = study(script, json!({"blocks": {"context": false}, "evolve": {"settings": {"vars.fast": [0]}}}));
    let run = project.run(&[], 0);
    project.pipe(&["understand", id(&run), "--explain", "It adds.", "--note", "context=remembered"]).exits(0);
    let found = evolve(&project, &["--promote", "--trials", "20"]);
    assert_eq!((&found["memory"]["pairs"], &found["memory"]["share"]), (&json!(4), &json!(1.0)));
    assert!(blocks_on(&project).contains("context"));
}

#[test]
fn no_trial_is_served_what_was_learned_from_a_held_out_task() {
    let project = study("cost=1; cat >> $PROBE/prompts", json!({"blocks": {"context": true}}));
    for (signal, note) in [("held 3", "context=leaked"), ("other work", "context=shared")] {
        let run = project.pipe(&["run", signal, "--json"]).exits(0).one();
        project.pipe(&["understand", id(&run), "--explain", "It adds.", "--note", note]).exits(0);
    }
    std::fs::remove_file(project.probe.join("prompts")).unwrap();
    evolve(&project, &[]);
    let prompts = project.noted("prompts").concat();
    assert!(prompts.contains("shared") && !prompts.contains("leaked"), "{prompts}");
}

#[test]
fn a_fast_composition_that_people_cannot_explain_loses_to_a_slower_one_that_they_can() {
    let keys = json!({"vars": {"idle": 0}, "blocks": {"gates": {"g3": [{"matches": "because"}]}},
                      "evolve": {"trials": 20, "confirm": 0, "settings": {"vars.idle": [0, 1]}}});
    let project = study("cost=$((3 - PIPE_VAR_FAST))", keys);
    assert_eq!(evolve(&project, &[])["best"]["settings"]["vars.fast"], 1);
    for (fast, explanation, code) in [("vars.fast=0", "It works because it adds.", 0), ("vars.fast=1", "No idea.", 1)] {
        for _ in 0..5 {
            let run = project.run(&["--set", fast], 0);
            project.pipe(&["understand", id(&run), "--explain", explanation]).exits(code);
        }
    }
    let found = evolve(&project, &[]);
    assert_eq!(found["best"]["settings"]["vars.fast"], 0);
    assert!(found["plan"]["read"].to_string().contains("5 of 5 verified artifacts unexplained"));
}

#[test]
fn the_blocks_offer_the_settings_and_those_that_guard_stay_on() {
    let blocks = json!({"wiki": false, "human": false, "constraints": true, "composition": true});
    let project = study(CHEAP_WHEN_FAST, json!({"blocks": blocks, "evolve": {"settings": null, "trials": 100}}));
    let searched = ["wiki", "composition", "blocks.wiki.recall", "blocks.composition.parallel"];
    assert_eq!(plan(&project, &[])["searched"], json!(searched));
}

#[test]
fn a_study_in_which_nothing_passes_stops_early() {
    let project = study("cost=1; reply=no", json!({"evolve": {"trials": 100}, "stages": {"answer": {"attempts": 1}}}));
    let found = evolve(&project, &[]);
    assert_eq!(
        (&found["verdict"], &found["best"], calls(&project).len()),
        (&json!("not_proven"), &found["incumbent"], 20)
    );
}
