//! `pipe report`.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use serde_json::{Value, json};

use rig::{FIDDLE, FIX, FIXED, GATE, Project};

fn report(project: &Project) -> Value {
    project.pipe(&["report", "--json", "--html", "report.html"]).exits(0).one()
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn with_no_runs_it_says_how_to_start_and_makes_no_record() {
    let project = Project::empty();
    assert!(project.pipe(&["report"]).exits(0).out.contains("pipe run"));
    let all = report(&project);
    assert_eq!((&all["type"], &all["runs"], &all["pass_rate"]), (&json!("report"), &json!(0), &Value::Null));
    assert!(project.read("report.html").contains("No runs yet") && !project.dir.join(".pipe").exists());
    assert!(project.pipe(&["report", "--html", "missing/report.html"]).exits(2).err.contains("missing"));
}

#[test]
fn its_figures_causes_and_grid_are_those_of_the_runs() {
    let project = Project::new();
    let agent = format!(
        r#"echo '{{"cost_usd": 0.25}}' > $PIPE_USAGE_FILE
           if [ $PIPE_TASK_ID$PIPE_VAR_CARE = hardlow ]; then {FIDDLE}; else {FIX}; fi"#
    );
    project.harness(&agent, json!({"vars": {"care": "low"}, "stages": {"answer": {"attempts": 1}}}));
    project.tasks(["easy", "hard"].map(|id| json!({"id": id, "signal": format!("an {id} one")})));
    project.pipe(&["run", "--tasks", "tasks.jsonl"]).exits(1);
    project.pipe(&["run", "--tasks", "tasks.jsonl", "--set", "vars.care=high"]).exits(0);
    let all = report(&project);
    assert_eq!(json!([all["pass_rate"], all["cost_usd"], all["ttu_s"]]), json!([0.75, 1.0, null]));
    assert_eq!(each(&all["periods"], "pass_rate"), json!([0.5, 1.0]));
    assert_eq!(each(&all["causes"], "title"), json!(["`tests` failed: sum-is-wrong"]));
    assert_eq!(each(&all["grid"]["compositions"], "settings"), json!([["vars.care=high"], ["vars.care=low"]]));
    assert_eq!(each(&all["grid"]["tasks"], "name"), json!(["hard", "easy"]));
    assert_eq!(each(&all["grid"]["tasks"][0]["cells"], "verified"), json!([1, 0]));
    for shown in [project.pipe(&["report"]).exits(0).out, project.read("report.html")] {
        assert!(["75%", "$0.25", "sum-is-wrong", "vars.care=low", "an hard one"].iter().all(|it| shown.contains(it)));
    }
}

#[test]
fn the_file_stands_alone_and_text_stays_text_there_and_in_the_terminal() {
    let project = Project::new();
    project.harness(&format!(r"{FIX}; printf '<img src=x> \033[2J'"), json!({}));
    project.pipe(&["run", "marker </style><script>alert(1)</script> \x1b]0;title\x07"]).exits(0);
    report(&project);
    let page = project.read("report.html");
    assert!(page.contains("&lt;script&gt;alert(1)") && page.contains("&lt;img src=x&gt;") && page.contains("<svg"));
    assert!(["<script", "<img", "://", "url(", "@import", "href=\"/", "\x1b"].iter().all(|it| !page.contains(it)));
    let shown = project.pipe(&["report"]).exits(0).out;
    assert!(shown.contains("marker") && !shown.contains(['\x1b', '\x07']));
}

#[test]
fn a_study_shows_its_effects_and_pairs_and_its_promotion_parts_the_runs() {
    let project = Project::new();
    let evolve = json!({
        "tasks": "tasks.jsonl", "objective": "pass", "trials": 12, "confirm": 8, "blocks": [],
        "settings": {"vars.care": ["low", "high"]},
    });
    let agent = format!("if [ $PIPE_VAR_CARE = low ]; then {FIDDLE}; else {FIX}; fi");
    project.harness(&agent, json!({"vars": {"care": "low"}, "stages": {"answer": {"attempts": 1}}, "evolve": evolve}));
    let split = |number: u32| if number < 4 { "search" } else { "holdout" };
    project.tasks((0..12).map(|n| json!({"id": format!("t{n}"), "signal": format!("case {n}"), "split": split(n)})));
    project.run(&[], 1);
    let study =
        project.pipe(&["evolve", "--promote", "--rng-seed", "1", "-j", "2", "--json"]).exits(0).lines().pop().unwrap();
    project.run(&[], 0);
    let all = report(&project);
    let shown = &all["studies"][0];
    assert_eq!((&shown["id"], &shown["verdict"]), (&study["id"], &json!("proven")));
    assert_eq!(shown["holdout"]["interval"], study["holdout"]["interval"]);
    assert_eq!(each(&shown["effects"], "interval"), each(&study["effects"], "interval"));
    assert_eq!(each(&all["periods"], "generation"), json!([0, 1]));
    let page = project.read("report.html");
    assert!(["8 held-out pairs", "Generation 1 was promoted", "vars.care=high"].iter().all(|it| page.contains(it)));
}

#[test]
fn it_has_the_history_of_phoenix_tests() {
    let project = Project::new();
    let phoenix = json!({"artifacts": {"add": {"paths": ["add.sh"], "check": GATE}}});
    project.write("add.sh", FIXED).write("SEED.md", "add.sh prints a sum.\n");
    for (agent, code) in [(FIDDLE, 1), (FIX, 0)] {
        project.harness(agent, json!({"blocks": {"seed": true, "phoenix": phoenix}}));
        project.pipe(&["phoenix", "--rebuilds", "1"]).exits(code);
    }
    let all = report(&project);
    assert_eq!([0, 1].map(|test| &all["phoenix"][test]["artifacts"][0]["verdict"]), ["durable", "lost"]);
    assert!(["badge durable", "badge lost"].iter().all(|it| project.read("report.html").contains(it)));
}

#[test]
fn naming_workers_makes_no_other_composition() {
    let project = Project::new();
    project.harness(FIX, json!({"vars": {"care": "low"}}));
    project.run(&[], 0);
    project.run(&["--set", r#"workers={"temporal": "localhost:1", "store": "../store"}"#], 0);
    project.run(&["--set", "vars.care=high"], 0);
    assert_eq!(each(&report(&project)["grid"]["compositions"], "verified"), json!([2, 1]));
}
