//! The phoenix test, its report, and the rebuild before promotion.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use serde_json::{Value, json};

use rig::{FIX, FIXED, GATE, Project, id, until};

const SEED: &str = "add.sh prints the sum of its two arguments.\n";
/// Writes the tuning only where the Seed gives it.
const TUNE: &str = "grep -x '0[.][0-9]*' SEED.md > found && mv found tuning.txt; echo done";

fn three_artifacts() -> Value {
    json!({
        "add": {"paths": ["add.sh"], "check": GATE},
        "table": {"paths": ["table.txt"], "check": "grep -qx 5 table.txt", "regenerate": "sh add.sh 2 3 > table.txt"},
        "tuning": {"paths": ["tuning.txt"], "check": "grep -qx 0.37 tuning.txt"},
    })
}

/// A whole project with a Seed and these artifacts. `keys` are set in the harness by their dotted paths.
fn project(agent: &str, artifacts: Value, keys: &[(&str, Value)]) -> Project {
    let project = Project::new();
    project.write("add.sh", FIXED).write("SEED.md", SEED).write("table.txt", "5\n").write("tuning.txt", "0.37\n");
    let mut harness = json!({"blocks": {"seed": {"file": "SEED.md"}, "phoenix": {"artifacts": artifacts}}});
    for (path, value) in keys {
        *path.split('.').fold(&mut harness, |inner, key| &mut inner[key]) = value.clone();
    }
    project.harness(agent, harness).commit("Whole");
    project
}

#[track_caller]
fn test(project: &Project, rebuilds: &str, code: i32) -> Value {
    project.pipe(&["phoenix", "--rebuilds", rebuilds, "--json"]).exits(code).one()
}

fn verdicts(report: &Value) -> Value {
    let rows = report["artifacts"].as_array().unwrap().iter();
    Value::Object(rows.map(|row| (row["name"].as_str().unwrap().to_owned(), row["verdict"].clone())).collect())
}

#[test]
fn a_loss_is_reported_and_comes_back_once_its_proposal_is_accepted() {
    let project = project(&format!("{FIX}; {TUNE}"), three_artifacts(), &[]);
    project.write("notes.txt", "loose\n").commit("Notes");
    let first = test(&project, "3", 1);
    assert_eq!(verdicts(&first), json!({"add": "durable", "table": "disposable", "tuning": "lost"}));
    assert_eq!((&first["artifacts"][0]["came_back"], &first["uncovered"]), (&json!(3), &json!(["notes.txt"])));
    assert_eq!(first["artifacts"][2]["failure"]["check"], "grep -qx 0.37 tuning.txt");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    let tags = || project.pipe(&["run", "anything", "--dry-run"]).exits(0).out;
    assert!(tags().contains("tuning (tuning.txt) is lost"), "{}", tags());

    project.pipe(&["phoenix", "accept", "add"]).exits(2);
    assert!(project.pipe(&["phoenix", "accept", "tunin"]).exits(2).err.contains("`tuning`"));
    for added in [true, false] {
        assert_eq!(project.pipe(&["phoenix", "accept", "tuning", "--json"]).exits(0).one()["added"], added);
    }
    assert_eq!(project.read("SEED.md"), format!("{SEED}\n## tuning\n\n`tuning.txt` holds:\n\n```\n0.37\n```\n"));
    assert!(tags().contains("tuning (tuning.txt) is untested"), "{}", tags());

    let second = test(&project, "1", 0);
    assert_eq!(verdicts(&second)["tuning"], "durable");
    assert_eq!((&second["trend"][0]["lost"], &second["trend"][1]["lost"]), (&json!(["tuning"]), &json!([])));
    assert_eq!(project.pipe(&["phoenix", "report", id(&first), "--json"]).exits(0).one(), first);
}

#[test]
fn a_rebuild_is_shown_only_the_seed_and_what_survives() {
    let agent = format!("cat >> $PROBE/prompts; find . -type f ! -path './.git/*' | sort >> $PROBE/files; {FIX}");
    let keys = [
        ("blocks.phoenix.survives", json!(["docs", "harness.yaml", "AGENTS.md"])),
        ("blocks.context", json!({"enabled": false})),
        ("stages.question", json!({"attempts": 1})),
        ("stages.answer.prompt", json!("{{ task.ticket }} {{ baseline }} {{ question }}")),
        ("workspace.protect", json!(["tests/test_add.sh"])),
        ("workspace.keep", json!(["dist"])),
    ];
    let project = project(&agent, json!({}), &keys);
    project.write("docs/why.md", "why").write("AGENTS.md", "hint").write(".gitignore", "dist\n").write("dist/a", "a");
    assert_eq!(verdicts(&test(&project, "1", 0)), json!({"project": "durable"}));
    assert_eq!(project.noted("files"), ["./SEED.md", "./docs/why.md"]);
    let prompts = project.noted("prompts").join("\n");
    assert!(prompts.contains(SEED.trim()) && !prompts.contains("test_add"), "{prompts}");
}

#[test]
fn instructions_that_do_not_survive_stay_out_of_the_prompt() {
    let project = project(FIX, json!({}), &[("blocks.context", json!(true))]);
    project.write("AGENTS.md", "a-useful-hint\n");
    let prompt = |survives| project.pipe(&["phoenix", "--dry-run", "--set", survives]).exits(0).out;
    assert!(!prompt("blocks.phoenix.survives=[]").contains("a-useful-hint"));
    assert!(prompt("blocks.phoenix.survives=[AGENTS.md]").contains("a-useful-hint"));
}

#[cfg(target_os = "linux")]
#[test]
fn no_setting_opens_the_project_to_a_rebuild() {
    let agent = "cd $PIPE_HARNESS_DIR; cat harness.yaml judge.sh lib/* tuning.txt .git/HEAD >> $PROBE/read; \
                 touch lib/new; echo tried >> $PROBE/read; echo done";
    for from in [".", "none", "lib"] {
        let artifacts = json!({"tuning": {"paths": ["tuning.txt"], "check": "sh $PIPE_HARNESS_DIR/judge.sh"}});
        let keys = [
            ("workspace.from", json!(from)),
            ("workspace.readable", json!(["lib", "tuning.txt"])),
            ("workspace.writable", json!(["lib", "../probe"])),
            ("blocks.gates.g2", json!([{"run": "sh $PIPE_HARNESS_DIR/judge.sh"}])),
        ];
        let mut project = project(agent, artifacts, &keys);
        project.write("lib/tuning.txt", "0.37\n").write("judge.sh", "grep -qx 0.37 tuning.txt\n").commit("More");
        project.set("PYTHONPATH", project.dir.join("lib"));
        assert_eq!(test(&project, "1", 1)["warnings"], json!([]), "from {from}");
        assert_eq!(project.noted("read"), ["tried"], "from {from}");
        assert_eq!(project.git(&["status", "--porcelain"]), "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn no_setting_of_a_sub_harness_opens_the_project_to_a_rebuild() {
    let part = json!({
        "agent": {"run": "cat dist/* $PIPE_HARNESS_DIR/lib/* $PIPE_HARNESS_DIR/docs/* >> $PROBE/read; \
                          touch $PIPE_HARNESS_DIR/lib/new; echo done"},
        "workspace": {"readable": ["lib", "docs"], "writable": ["lib", "../probe"], "keep": ["dist"]},
    });
    let keys = [
        ("blocks.composition.pipes.part.harness", part),
        ("blocks.phoenix.survives", json!(["docs"])),
        ("workspace.readable", json!(["docs"])),
    ];
    let project = project(FIX, json!({}), &keys);
    project.write("lib/a", "burned\n").write("docs/a", "survives\n").write(".gitignore", "dist\n").commit("More");
    project.write("dist/a", "built\n");
    test(&project, "1", 0);
    assert_eq!(project.noted("read"), ["survives"]);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_rebuild_cannot_pass_by_writing_its_own_tests() {
    let project = project("mkdir tests; echo true > tests/test_add.sh", json!({}), &[]);
    let report = test(&project, "1", 1);
    assert!(report["artifacts"][0]["failure"]["output"].as_str().unwrap().contains("sum-is-wrong"), "{report}");
}

#[test]
fn an_artifact_is_never_laid_back_for_its_own_check() {
    let artifacts = json!({
        "add": {"paths": ["add.sh"], "check": "sh add.sh 1 1"},
        "tests": {"paths": ["tests"], "check": "test -s tests/test_add.sh"},
    });
    assert_eq!(verdicts(&test(&project("echo done", artifacts, &[]), "1", 1)), json!({"add": "lost", "tests": "lost"}));
}

#[test]
fn what_setup_built_from_todays_files_reaches_no_rebuild() {
    let artifacts = json!({"tuning": {"paths": ["tuning.txt"], "check": "grep -qx 0.37 built"}});
    for setup in ["cat tun* > built; true", "cat tun* > built"] {
        let project =
            project("cat built >> $PROBE/read; echo done", artifacts.clone(), &[("workspace.setup", json!(setup))]);
        assert_eq!(verdicts(&test(&project, "1", 1)), json!({"tuning": "lost"}));
        assert_eq!(project.noted("read"), [""; 0]);
    }
}

#[test]
fn an_artifact_that_needs_a_generated_one_is_judged_after_it() {
    let artifacts = json!({
        "add": {"paths": ["add.sh"], "check": format!("test -s table.txt && {GATE}")},
        "copy": {"paths": ["tuning.txt"], "check": "test -s tuning.txt", "regenerate": "cp table.txt tuning.txt"},
        "table": three_artifacts()["table"],
    });
    let report = test(&project(FIX, artifacts, &[]), "1", 0);
    assert_eq!(verdicts(&report), json!({"add": "durable", "copy": "disposable", "table": "disposable"}));
}

#[test]
fn replaying_its_signals_makes_an_artifact_disposable() {
    let agent = format!("grep -q 'tune to 0.37' && echo 0.37 > tuning.txt; {FIX}");
    let project = project(&agent, three_artifacts(), &[]);
    project.write("tuning.txt", "0.1\n");
    project.pipe(&["run", "tune to 0.37", "--apply", "--allow-green"]).exits(0);
    assert_eq!(project.pipe(&["phoenix", "--dry-run", "--json"]).exits(0).lines()[0]["replays"], 3);
    assert_eq!(verdicts(&test(&project, "1", 0))["tuning"], "disposable");
}

#[test]
fn rebuilds_run_side_by_side_and_most_of_them_decide() {
    let meet = "touch $PROBE/$PIPE_TASK_ID; until test $(ls $PROBE | wc -l) -ge 3; do sleep 0.05; done";
    let agent = format!("{meet}; case $PIPE_TASK_ID in *1) echo 0.37 > tuning.txt;; *) {FIX};; esac");
    let report = test(&project(&agent, three_artifacts(), &[("limits.attempt", json!("60s"))]), "3", 1);
    assert_eq!(verdicts(&report), json!({"add": "durable", "table": "disposable", "tuning": "lost"}));
    assert_eq!(report["artifacts"][2]["fates"], json!(["came_back", "missing", "missing"]));
}

#[test]
fn an_error_is_no_loss_and_leaves_the_test_to_be_resumed() {
    let project = project(&format!("test -e $PROBE/up || exit 127; {FIX}"), json!({}), &[]);
    let broken = test(&project, "2", 3);
    assert_eq!(verdicts(&broken), json!({"project": null}));
    project.pipe(&["phoenix", "report"]).exits(2);
    std::fs::write(project.probe.join("up"), "").unwrap();
    let mended = project.pipe(&["resume", "--json"]).exits(0).one();
    assert_eq!((id(&mended), &mended["artifacts"][0]["came_back"]), (id(&broken), &json!(2)));
}

/// The second rebuild waits for `$PROBE/go`.
fn stalled() -> (Project, rig::Started) {
    let wait = "case $PIPE_TASK_ID in *2) until test -e $PROBE/go; do sleep 0.05; done;; esac";
    let project = project(&format!("echo $PIPE_TASK_ID >> $PROBE/calls; {wait}; {FIX}"), json!({}), &[]);
    let started = project.start(&["phoenix", "-j", "1"]);
    until("the second rebuild", || project.noted("calls").len() == 2);
    (project, started)
}

#[test]
fn a_killed_test_goes_on_with_its_own_files_and_repeats_no_rebuild() {
    let (project, started) = stalled();
    started.kill();
    project.write("tests/test_add.sh", "false\n");
    std::fs::write(project.probe.join("go"), "").unwrap();
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).one()["artifacts"][0]["came_back"], 3);
    assert_eq!(project.noted("calls"), ["rebuild.1", "rebuild.2", "rebuild.2", "rebuild.3"]);
}

#[test]
fn a_stopped_test_gives_no_verdict() {
    let (project, started) = stalled();
    assert_eq!(project.pipe(&["stop", "last", "--json"]).exits(0).one()["status"], "stopped");
    assert_eq!((started.code(), project.noted("calls").len()), (Some(1), 2));
    project.pipe(&["phoenix", "report"]).exits(2);
}

#[test]
fn bad_input_is_met_before_anything_is_spent() {
    let artifacts = json!({
        "absent": {"paths": ["nothing.txt"], "check": "test -s nothing.txt"},
        "vacuous": {"paths": ["add.sh"], "check": "true"},
    });
    let project = project("echo called >> $PROBE/calls", artifacts, &[]);
    let planned = project.pipe(&["phoenix", "--dry-run"]).exits(0);
    for warning in ["`absent` match no file", "`absent` fails on today's files", "`vacuous` passes on an empty folder"]
    {
        assert!(planned.err.contains(warning), "{}", planned.err);
    }
    assert!(planned.out.contains("the limits allow $30.00"), "{}", planned.out);
    for flags in [["--html", "missing/report.html"], ["--html", "tests"], ["--rebuilds", "0"]] {
        project.pipe(&[&["phoenix"], &flags[..]].concat()).exits(2);
    }
    let unchecked = ["phoenix", "--without", "gates", "--set", "blocks.phoenix.artifacts=null"];
    assert!(project.pipe(&unchecked).exits(2).err.contains("nothing can tell"));
    assert!(project.write("SEED.md", " \n").pipe(&["phoenix"]).exits(2).err.contains("no Seed"));
    assert_eq!(project.noted("calls"), [""; 0]);
}

#[test]
fn the_page_keeps_text_as_text_and_holds_no_secret() {
    let artifacts = json!({"<b>": {"paths": ["tuning.txt"], "check": "echo \"<script>$MY_KEY\"; test -s tuning.txt"}});
    let mut project = project("echo done", artifacts, &[("secrets", json!(["MY_KEY"]))]);
    project.set("MY_KEY", "hush-hush-hush").write("tuning.txt", "</pre><script>hush-hush-hush\n").write("<script>", "");
    let told = project.pipe(&["phoenix", "--rebuilds", "1", "--html", "report.html"]).exits(1);
    let page = project.read("report.html");
    assert!(page.contains("1 of 1 artifact would be lost") && page.contains("&lt;script&gt;"), "{page}");
    assert!(!page.contains("<script") && !page.contains("<b>"), "{page}");
    assert!(!(page + &told.out + &told.err).contains("hush-hush"));
}

/// A study in which the composition without `context` is cheaper. Its agent rebuilds `part.txt` where `rebuilds` holds.
fn study(rebuilds: &str) -> Value {
    let agent = format!(
        "cost=1; test -e AGENTS.md && cost=4; echo \"{{\\\"cost_usd\\\": 0.0$cost}}\" > $PIPE_USAGE_FILE; \
         test $PIPE_STAGE = rebuild && {rebuilds} && echo x > part.txt; echo x > answer.txt; \
         echo $cost >> $PROBE/costs"
    );
    let keys = [
        ("blocks.context", json!({"files": ["AGENTS.md"]})),
        ("blocks.gates.g2", json!([{"run": "test -s answer.txt"}])),
        ("blocks.phoenix.survives", json!(["AGENTS.md"])),
        (
            "evolve",
            json!({"tasks": "tasks.jsonl", "objective": "cost", "trials": 10, "confirm": 8, "max_pass_drop": 0.7, "blocks": ["context"], "settings": {}}),
        ),
    ];
    let project = project(&agent, json!({"part": {"paths": ["part.txt"], "check": "test -s part.txt"}}), &keys);
    let split = |number| if number < 4 { "search" } else { "holdout" };
    project.tasks((0..12).map(|number| json!({"signal": format!("task {number}"), "split": split(number)})));
    project.write("AGENTS.md", "a hint\n").write("part.txt", "x\n");
    let study = project.pipe(&["evolve", "--promote", "--rng-seed", "1", "--json"]).exits(0).one();
    let cents: f64 = project.noted("costs").iter().map(|cost| cost.parse::<f64>().unwrap()).sum();
    assert_eq!((study["cost_usd"].as_f64().unwrap() * 100.0).round(), cents, "rebuilds count as the study's cost");
    assert!(study["holdout"]["gain"].as_f64().unwrap() > 0.5, "{study}");
    study
}

#[test]
fn a_challenger_that_never_rebuilds_an_artifact_is_not_promoted() {
    let study = study("test -e AGENTS.md");
    assert_eq!((&study["verdict"], &study["promoted"]), (&json!("not_proven"), &json!(false)));
    assert_eq!(study["rebuild"]["vetoed"], json!(["part"]));
}

#[test]
fn a_challenger_that_rebuilds_it_once_is_promoted() {
    let study = study("{ test -e AGENTS.md || test $PIPE_TASK_ID = rebuild.challenger.2; }");
    assert_eq!((&study["verdict"], &study["promoted"]), (&json!("proven"), &json!(true)));
    assert_eq!(study["rebuild"]["artifacts"][0]["challenger"], json!(["missing", "came_back", "missing"]));
}

#[cfg(feature = "local")]
#[test]
#[ignore = "needs the default model and python3"]
fn the_example_shows_each_verdict_and_its_loss_is_mended_in_the_seed() {
    let mut project = Project::empty();
    project.reach_the_hub().copy("examples/phoenix");
    let test = |code| project.pipe(&["phoenix", "--rng-seed", "1", "--json"]).exits(code).one();
    assert_eq!(verdicts(&test(1)), json!({"prices": "disposable", "shipping": "lost", "total": "durable"}));
    project.pipe(&["phoenix", "accept", "shipping"]).exits(0);
    assert_eq!(verdicts(&test(0)), json!({"prices": "disposable", "shipping": "durable", "total": "durable"}));
}
