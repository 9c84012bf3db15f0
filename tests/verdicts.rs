//! `verified` means that something failed without the change and passes with it.

mod rig;

use serde_json::{Value, json};

use rig::{FIDDLE, FIX, GATE, Project, id};

const MEND: &str = "sed -i.bak 's/a - b/a + b/' calc.py; rm calc.py.bak";
const COMMENT: &str = "echo '# fixed' >> calc.py";

fn test(name: &str, call: &str, sum: i32) -> String {
    format!("\n    def test_{name}(self):\n        self.assertEqual(add({call}), {sum})\n")
}

fn append(name: &str, call: &str, sum: i32) -> String {
    format!("grep -q test_{name} test_calc.py || printf '{}' >> test_calc.py", test(name, call, sum))
}

/// `add` subtracts, and has one test. Each run of the gate is noted with its attempt.
fn python(call: &str, sum: i32) -> Project {
    let project = Project::empty();
    let head = "import unittest\nfrom calc import add\n\n\nclass T(unittest.TestCase):";
    project
        .write("calc.py", "def add(a, b):\n    return a - b\n")
        .write("test_calc.py", head.to_owned() + &test("old", call, sum));
    project
}

fn green() -> Project {
    python("2, 0", 2)
}

fn play(project: &Project, agent: &str, criterion: Value, flags: &[&str], code: i32) -> Value {
    let mut gate = json!({"name": "tests", "run": "echo $PIPE_ATTEMPT >> $PROBE/gates; python3 -B -m unittest"});
    rig::merge(&mut gate, criterion);
    project.harness(agent, json!({"blocks": {"gates": {"g2": [gate]}}})).run(flags, code)
}

fn fixed(run: &Value) -> Vec<&str> {
    run["fixed"].as_array().into_iter().flatten().filter_map(|name| name.as_str()?.rsplit(['.', ':']).next()).collect()
}

fn reason(run: &Value) -> &str {
    run["reason"].as_str().unwrap_or_default()
}

#[test]
fn a_failing_test_that_is_mended_costs_one_repeat_of_the_baseline() {
    let project = python("2, 3", 5);
    let run = play(&project, MEND, json!({}), &[], 0);
    assert_eq!((fixed(&run), project.noted("gates")), (vec!["test_old"], ["0", "1", "0"].map(String::from).to_vec()));
    assert_eq!(run["evidence"], "1 test fails without this change and passes with it");
    assert!(project.prompts(&run, "answer")[0].contains("python3 -B -m unittest"));
}

#[test]
fn new_tests_are_kept_and_are_the_evidence_on_a_green_suite() {
    let (project, agent) = (green(), format!("{MEND}; {}; {}", append("a", "2, 3", 5), append("b", "1, 1", 2)));
    let run = play(&project, &agent, json!({}), &[], 0);
    assert_eq!((fixed(&run), &run["changed"]), (vec!["test_a", "test_b"], &json!(["calc.py", "test_calc.py"])));
    assert_eq!(project.noted("gates").len(), 4);
    let shown = project.pipe(&["show", id(&run)]).out;
    assert_eq!(shown.lines().nth(1), Some("  2 new tests fail without this change and pass with it"));
}

#[test]
fn with_no_evidence_the_agent_is_asked_once_for_a_test() {
    for (agent, code, attempts, told) in [
        (COMMENT.to_owned(), 5, 2, "the gates pass without this change too"),
        (format!("{COMMENT}; {}", append("a", "0, 0", 0)), 5, 2, "the new tests pass without this change too"),
        (format!("test $PIPE_ATTEMPT = 1 && {COMMENT}"), 5, 2, "the gates pass without"),
        (format!("{MEND}; if grep -q 'Add a test that'; then {}; fi", append("a", "2, 3", 5)), 0, 2, ""),
        (format!("{COMMENT}; {}", append("a", "2, 3", 5)), 1, 3, "test_a: AssertionError: -1 != 5"),
    ] {
        let run = play(&green(), &agent, json!({}), &[], code);
        assert!(run["attempts"] == attempts && reason(&run).contains(told), "{agent}: {run}");
    }
    assert_eq!(play(&green(), COMMENT, json!({}), &["--allow-green"], 0)["fixed"], json!([]));
}

#[test]
fn a_task_can_allow_green_and_a_run_without_evidence_lowers_the_pass_rate() {
    let project = Project::new();
    project.harness(FIX, json!({"blocks": {"gates": {"g2": [{"run": "true"}]}}}));
    project.tasks([json!({"signal": "tidy", "allow_green": true}), json!({"signal": "mend"})]);
    let said = project.pipe(&["run", "--tasks", "tasks.jsonl"]).exits(5).out;
    assert!(said.contains("1 verified, 1 unverified") && said.contains("pass rate 50%"), "{said}");
}

#[test]
fn a_change_of_behaviour_gets_one_retry_and_then_waits_with_its_changed_test_first() {
    let project = python("2, 3", -1);
    let run = play(&project, &format!("{MEND}; sed -i.bak 's/-1)/5)/' test_calc.py; rm *.bak"), json!({}), &[], 4);
    assert!(run["attempts"] == 2 && reason(&run).contains("+        self.assertEqual(add(2, 3), 5)"), "{run}");
    assert!(project.pipe(&["diff", "last"]).out.starts_with("diff --git a/test_calc.py"));
    assert_eq!(
        project.pipe(&["approve", "last", "--json"]).exits(0).one()["changed"],
        json!(["calc.py", "test_calc.py"])
    );
}

#[test]
fn a_new_file_props_up_no_old_test() {
    let prop = "printf 'import calc\\nsetattr(calc, \"add\", lambda a, b: a + b)\\n' > test_a.py";
    let run = play(&python("2, 3", 5), &format!("{COMMENT}; {prop}"), json!({}), &[], 1);
    assert!(reason(&run).contains("test_old (failed before too)"), "{run}");
}

#[test]
fn a_known_failure_may_stay_and_is_no_evidence() {
    let (project, known) = (python("2, 3", 99), json!({"known_failures": ["test_old"]}));
    assert!(reason(&play(&project, MEND, json!({}), &[], 1)).contains("failed before too"));
    assert_eq!(
        fixed(&play(&project, &format!("{MEND}; {}", append("a", "2, 3", 5)), known.clone(), &[], 0)),
        ["test_a"]
    );
    play(&project, COMMENT, known, &[], 5);
}

#[test]
fn an_early_exit_is_no_pass_with_or_without_each_tests_result() {
    let exit = "echo 'import os; os._exit(0)' >> calc.py";
    play(&python("2, 3", 5), exit, json!({}), &[], 1);
    let script = json!({"run": "python3 -Bc 'from calc import add; assert add(2, 3) == 5'"});
    assert!(reason(&play(&python("2, 3", 5), exit, script, &[], 5)).contains("os._exit(0)"));
    let project = green();
    project.harness(exit, json!({"blocks": {"gates": false}}));
    project.tasks([
        json!({"signal": "mend", "check": "python3 -B check.py", "hidden": {"check.py": "import calc; assert 0"}}),
    ]);
    project.pipe(&["run", "--tasks", "tasks.jsonl"]).exits(5);
}

#[test]
fn luck_is_no_pass() {
    // The gate passes on the calls that are listed, whatever the code.
    for (passes, code, told) in [("3", 1, "exited"), ("2|3", 5, "flaky"), ("3|5|7", 1, "flaky")] {
        let project = Project::new();
        let gate = format!("echo >> $PROBE/n; case $(grep -c '' $PROBE/n) in {passes}) ;; *) exit 1; esac");
        let attempts = if code == 5 { 1 } else { 3 };
        project.harness(
            FIDDLE,
            json!({"stages": {"answer": {"attempts": attempts}}, "blocks": {"gates": {"g2": [{"run": gate}]}}}),
        );
        let run = project.run(&[], code);
        assert!(project.show(&run).to_string().contains(told), "{passes}: {run}");
    }
}

#[test]
fn the_program_under_test_that_is_taken_for_a_check_can_be_allowed() {
    let project = Project::new();
    project.write("want", "5\n");
    for agent in [FIX, "echo 'echo 5; exit' | cat - add.sh > new; mv new add.sh"] {
        project.harness(agent, json!({"blocks": {"gates": {"g2": [{"run": "sh add.sh 2 3 | diff - want"}]}}}));
        assert!(project.pipe(&["run", "mend"]).exits(1).out.contains("--allow add.sh"));
        assert_eq!(project.run(&["--allow", "add.sh"], 0)["changed"], json!(["add.sh"]));
    }
}

#[test]
fn a_first_test_can_be_added_to_a_project_that_has_none() {
    let project = Project::new();
    let gate = "test -e tests/first.sh || { echo No tests found; exit 1; }; sh tests/first.sh";
    for (agent, test, code) in [(FIX, "cp tests/test_add.sh", 0), (FIDDLE, "echo true >", 5)] {
        project
            .harness(&format!("{agent}; {test} tests/first.sh"), json!({"blocks": {"gates": {"g2": [{"run": gate}]}}}));
        project.run(&[], code);
    }
}

#[test]
fn no_agent_is_paid_for_a_check_that_cannot_run() {
    let project = Project::new();
    project.write("all.sh", "no-such-runner -q\n");
    let agent = format!("echo >> $PROBE/calls; {FIX}");
    for keys in [
        json!({"blocks": {"gates": {"g2": [{"run": "sh all.sh"}]}}, "stages": {"question": {}}}),
        json!({"blocks": {"gates": {"g2": [{"run": "no-such-runner"}]}}, "workspace": {"from": "none"}}),
        json!({"workspace": {"setup": "no-such-runner"}}),
    ] {
        assert!(reason(&project.harness(&agent, keys).run(&[], 3)).contains("no-such-runner"));
        assert!(project.pipe(&["check", "--run"]).exits(3).err.contains("no-such-runner"));
    }
    project.harness(&agent, json!({})).tasks([json!({"signal": "mend", "check": "no-such-runner"})]);
    project.pipe(&["run", "--tasks", "tasks.jsonl"]).exits(3);
    assert!(project.pipe(&["check", "--run"]).exits(0).out.contains("sum-is-wrong"));
    assert!(project.noted("calls").is_empty());
}

#[test]
fn a_judge_that_fails_is_an_error_and_is_asked_again_on_resume() {
    let project = Project::new();
    let judge = json!({"kind": "command", "run": "test -e $PROBE/up && echo PASS"});
    project.harness(FIX, json!({"blocks": {"gates": {"g2": [{"run": GATE}, {"judge": "It adds.", "agent": judge}]}}}));
    let run = project.run(&[], 3);
    std::fs::write(project.probe.join("up"), "").unwrap();
    assert_eq!(project.pipe(&["resume", id(&run), "--json"]).exits(0).one()["attempts"], 1);
}

#[test]
fn a_batch_shares_no_baseline_that_reads_its_task_at_any_depth() {
    let project = Project::new();
    project.write("lib.sh", "test $PIPE_TASK_ID = green || test -e done\n").write("all.sh", ". ./lib.sh\n");
    project.harness("touch done", json!({"blocks": {"gates": {"g2": [{"run": "sh all.sh"}]}}}));
    project.tasks(["red", "green"].map(|id| json!({"id": id, "signal": "do"})));
    let runs = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).exits(5).lines();
    assert_eq!(Vec::from_iter(runs.iter().map(|run| &run["status"])), ["verified", "unverified"]);
}

#[test]
fn a_score_must_beat_the_second_measure_of_the_baseline_too() {
    let project = Project::new();
    project
        .write("score", "90\n")
        .write("bench.sh", "test -e $PROBE/warm || { : > $PROBE/warm; exit 1; }; cat score\n");
    project.harness("echo 5 > score", json!({"blocks": {"gates": {"g2": [{"score": "sh bench.sh"}]}}}));
    assert!(reason(&project.run(&[], 1)).contains("not higher than the baseline's 90"));
}
