//! `pipe tasks mine` and `pipe tasks mutate`, on small made-up histories.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use serde_json::{Value, json};

use rig::{BROKEN, FIDDLE, FIX, FIXED, Project, Ran, until};

const ALL: &str = "for test in tests/*.sh; do sh $test || exit; done";
const SUMS: &str = "test \"$(sh add.sh 2 3)\" = 5 || { echo sum-is-wrong; exit 1; }\n";

fn history(files: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    project.git(&["init", "-q"]);
    commit(&project, "Start", files);
    project
}

/// A bug that its tests do not see.
fn unnoticed_bug() -> Project {
    history(&[("add.sh", BROKEN), ("tests/test_add.sh", "true\n")])
}

fn commit(project: &Project, message: &str, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| _ = project.write(path, text));
    project.commit(message);
}

/// A commit that gives a task.
fn add_word(project: &Project, word: &str) {
    let (source, test) = (format!("echo the word {word}\n"), format!("sh {word}.sh | grep {word}\n"));
    commit(project, &format!("Say {word}"), &[(&format!("{word}.sh"), &source), (&format!("tests/{word}.sh"), &test)]);
}

fn mine(project: &Project, test: &str, flags: &[&str]) -> Ran {
    project.pipe(&[&["tasks", "mine", "--test", test], flags].concat())
}

/// The status of a run of `task` by an agent that is a shell line, with `gate` as G2.
fn status(project: &Project, task: &Value, gate: &str, agent: &str) -> Value {
    let keys = json!({"stages": {"answer": {"attempts": 1}}, "blocks": {"gates": {"g2": [{"run": gate}]}}});
    project.harness(agent, keys).tasks([task.clone()]);
    let run = project.pipe(&["run", "--tasks", "tasks.jsonl", "--json"]).one();
    let run = if run["status"] == "waiting" { project.pipe(&["approve", "last", "--json"]).one() } else { run };
    run["status"].clone()
}

fn signals(ran: &Ran) -> Vec<Value> {
    ran.lines().iter().map(|task| task["signal"].clone()).collect()
}

#[test]
fn a_task_starts_before_its_fix_holds_no_trace_of_it_and_tells_it_from_a_fiddle() {
    let project = unnoticed_bug();
    let message = "Make add sum (#4)\n\nSigned-off-by: test <test@example.com>";
    commit(&project, message, &[("add.sh", FIXED), ("tests/test_add.sh", SUMS)]);
    let [fix, parent] = ["HEAD", "HEAD~"].map(|name| project.git(&["rev-parse", name]).trim().to_owned());
    let task = mine(&project, ALL, &[]).exits(0).one();
    let hidden = json!({"tests/test_add.sh": SUMS});
    assert_eq!(
        task,
        json!({"id": task["id"], "signal": "Make add sum", "base": parent, "check": ALL, "hidden": hidden, "group": task["id"]})
    );
    assert!(!task.to_string().contains(&fix[..7]));
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    assert_eq!(status(&project, &task, ALL, FIDDLE), "rejected");
    assert_eq!(status(&project, &task, ALL, FIX), "verified");
}

#[test]
fn each_dropped_commit_is_counted_under_its_reason() {
    let project = unnoticed_bug();
    project.harness("false", json!({"blocks": {"gates": false}}));
    commit(&project, "Explain", &[("README.md", "Adds.\n")]);
    commit(&project, "Add a tool", &[("tool.sh", "echo 1\n")]);
    commit(&project, "Tidy the tool", &[("tool.sh", "echo '1'\n"), ("tests/tool.sh", "test $(sh tool.sh) = 1\n")]);
    commit(&project, "Count to two", &[("tool.sh", "echo 2\n"), ("tests/tool.sh", "test $(sh tool.sh) = 2\n")]);
    commit(&project, "wip", &[("add.sh", FIXED), ("tests/test_add.sh", SUMS)]);
    commit(&project, "Read pictures", &[("see.sh", "true\n"), ("tests/picture.png", "\0")]);
    commit(
        &project,
        "Vendor a table",
        &[("table.sh", &"true\n".repeat(1001)), ("tests/table.sh", "test -f table.sh\n")],
    );
    let toss = "test -f coin.sh && echo >> $PROBE/tosses && test $(($(wc -l < $PROBE/tosses) % 2)) = 1\n";
    commit(&project, "Toss a coin", &[("coin.sh", "true\n"), ("tests/z.sh", toss)]);
    commit(&project, "Promise peace", &[("peace.sh", "false\n"), ("tests/z.sh", "echo no-peace; sh peace.sh\n")]);
    project.git(&["rm", "-q", "tests/z.sh"]);
    project.commit("Give up");
    let ran = mine(&project, ALL, &[]).exits(0);
    assert_eq!(ran.one()["allow"], json!(["tests/tool.sh"]));
    for line in [
        "Kept 1 task from 11 commits",
        "1  it has no parent",
        "1  it changes no source",
        "2  it adds or changes no test",
        "1  its message does not say",
        "1  it is too large",
        "1  one of its test files is not UTF-8",
        "1  its tests fail after the fix",
        "1  its tests already pass before",
        "1  its tests are flaky",
        "no-peace",
    ] {
        assert!(ran.err.contains(line), "{line}\n{}", ran.err);
    }
}

#[test]
fn limits_take_the_newest_whatever_the_number_of_workers() {
    let project = unnoticed_bug();
    ["one", "two", "three"].into_iter().for_each(|word| add_word(&project, word));
    let alone = mine(&project, ALL, &["--limit", "2"]).exits(0);
    assert_eq!(signals(&alone), ["Say three", "Say two"]);
    assert!(alone.err.contains("Kept 2 tasks from 2 commits"), "{}", alone.err);
    assert_eq!(mine(&project, ALL, &["--limit", "2", "-j", "3"]).exits(0).out, alone.out);
    let newest = mine(&project, ALL, &["--max-commits", "1", "--json"]).exits(0);
    assert_eq!((&newest.one()["type"], &newest.one()["signal"]), (&json!("task"), &json!("Say three")));
    assert!(newest.err.contains("--max-commits"));
}

#[test]
fn a_fix_that_is_made_again_shares_a_group_with_the_first() {
    let project = unnoticed_bug();
    commit(&project, "Make add sum", &[("add.sh", FIXED), ("tests/test_add.sh", SUMS)]);
    project.git(&["revert", "--no-edit", "HEAD"]);
    add_word(&project, "one");
    commit(&project, "Stop subtracting", &[("add.sh", FIXED), ("tests/test_add.sh", SUMS)]);
    let tasks = mine(&project, ALL, &[]).exits(0).lines();
    let groups: Vec<&Value> = tasks.iter().map(|task| &task["group"]).collect();
    assert_eq!(groups, [&tasks[0]["id"], &tasks[1]["id"], &tasks[0]["id"]]);
}

#[test]
fn the_harness_sets_the_workspace_up_and_a_commit_where_that_fails_is_dropped() {
    let project = unnoticed_bug();
    ["one", "two"].into_iter().for_each(|word| add_word(&project, word));
    project.harness("false", json!({"workspace": {"setup": "cp one.sh installed"}}));
    let ran = mine(&project, &format!("test -f installed && {ALL}"), &[]).exits(0);
    assert_eq!(signals(&ran), ["Say two"]);
    assert!(ran.err.contains("1  workspace.setup fails"), "{}", ran.err);
}

#[test]
fn a_subfolder_is_mined_with_a_script_that_was_written_since() {
    let project = history(&[("app/add.sh", BROKEN), ("app/tests/test_add.sh", "true\n")]);
    commit(&project, "Make add sum", &[("app/add.sh", FIXED), ("app/tests/test_add.sh", SUMS), ("elsewhere.sh", "")]);
    project.write("app/all.sh", ALL);
    let task = mine(&project, "sh all.sh", &["-C", "app"]).exits(0).one();
    assert_eq!((&task["files"], &task["hidden"]), (&json!({"all.sh": ALL}), &json!({"tests/test_add.sh": SUMS})));
}

#[test]
fn tests_that_hang_cost_one_commit_and_ctrl_c_keeps_what_was_found() {
    let project = unnoticed_bug();
    project.harness("false", json!({"blocks": {"gates": false}}));
    commit(
        &project,
        "Wait",
        &[("wait.sh", "echo $$ >> $PROBE/waits; exec sleep 600\n"), ("tests/z.sh", "sh wait.sh\n")],
    );
    commit(&project, "Stop waiting", &[("tests/z.sh", "true\n")]);
    let hung = mine(&project, ALL, &["--timeout", "0.3"]).exits(0);
    assert!(hung.err.contains("1  the tests run out of time"), "{}", hung.err);

    add_word(&project, "one");
    let (before, out) = (project.noted("waits").len(), project.probe.join("out"));
    let mut command = project.command(env!("CARGO_BIN_EXE_pipe"));
    command.args(["tasks", "mine", "--test", ALL]).stdout(std::fs::File::create(&out).unwrap());
    let mining = rig::Started(command.stderr(std::process::Stdio::null()).spawn().unwrap());
    until("the test that waits", || project.noted("waits").len() > before);
    mining.signal(rustix::process::Signal::INT);
    assert_eq!(mining.code(), Some(130));
    assert!(project.noted("out").concat().contains("Say one"));
    until("its end", || project.noted("waits").iter().all(|pid| !rig::is_alive(pid)));
}

#[test]
fn bad_calls_say_what_to_do() {
    let project = unnoticed_bug();
    add_word(&project, "one");
    assert!(mine(&project, "no-such-runner", &[]).exits(2).err.contains("Check --test"));
    assert!(mine(&project, " ", &[]).exits(2).err.contains("--test is empty"));
    assert!(mine(&project, ALL, &["-f", "other.yaml"]).exits(2).err.contains("other.yaml"));
    project.harness("false", json!({"workspace": {"from": "none"}}));
    assert!(mine(&project, ALL, &[]).exits(2).err.contains("workspace.from"));
    assert!(mine(&Project::empty(), ALL, &[]).exits(2).err.contains("no git repository"));
}

#[test]
fn inline_rust_tests_judge_the_agents_own_version_of_their_file() {
    let source = |body: &str, test: &str| {
        format!(
            "pub fn add(a: i8, b: i8) -> i8 {{ {body} }}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    {test}\n}}\n"
        )
    };
    let zero = "fn zero() { assert_eq!(super::add(2, 0), 2); }";
    let mut project = history(&[("lib.rs", &source("a - b", zero))]);
    commit(&project, "Make add sum", &[("lib.rs", &source("a + b", "fn five() { assert_eq!(super::add(2, 3), 5); }"))]);
    commit(&project, "Test zero again", &[("lib.rs", &source("a + b", zero))]);
    let rustc = std::path::Path::new(env!("CARGO")).with_file_name("rustc");
    let test = "$RUSTC --test lib.rs -o $TMPDIR/tests && $TMPDIR/tests";
    let ran = mine(project.set("RUSTC", rustc), test, &[]).exits(0);
    let task = ran.one();
    assert!(task["hidden"]["lib.rs#tests"].as_str().unwrap().contains("fn five"));
    assert!(!ran.out.contains("a + b") && ran.err.contains("1  it changes no source"), "{}", ran.err);
    let rewrite =
        |body: &str| format!("echo 'pub fn add(a: i8, b: i8) -> i8 {{ {body} }} #[test] fn five() {{}}' > lib.rs");
    assert_eq!(status(&project, &task, "true", &rewrite("b.wrapping_add(a)")), "verified");
    assert_eq!(status(&project, &task, "true", &rewrite("a * b")), "rejected");
    assert_eq!(status(&project, &task, "true", "rm lib.rs"), "rejected");
}

#[test]
#[ignore = "needs python3 and node"]
fn python_and_javascript_tasks_name_what_the_fix_invents() {
    let python = [
        ("calc.py", "def add(a, b): return a + b\n", "def times(a, b): return a * b\n"),
        ("test_calc.py", "import calc\nassert calc.add(1, 2) == 3\n", "assert calc.times(2, 3) == 6\n"),
    ];
    let javascript = [
        ("calc.js", "exports.add = (a, b) => a + b;\n", "exports.times = (a, b) => a * b;\n"),
        ("calc.test.js", "const calc = require('./calc');\n", "require('assert').equal(calc.times(2, 3), 6);\n"),
    ];
    for (test, files) in [("python3 test_calc.py", python), ("node --test", javascript)] {
        let project = history(&files.map(|(path, first, _)| (path, first)));
        files.iter().for_each(|(path, first, more)| _ = project.write(path, [*first, more].concat()));
        project.commit("Multiply");
        let task = mine(&project, test, &[]).exits(0).one();
        assert_eq!(task["signal"], "Multiply\n\nUse these names for what you add: `times`.");
        assert_eq!(status(&project, &task, test, &format!("echo '{}' >> {}", files[0].2, files[0].0)), "verified");
    }
}

#[test]
fn a_commit_that_changes_behaviour_gives_a_task_whose_old_tests_may_be_updated() {
    let old = "test $(sh add.sh 2 3) = -1\n";
    let project = history(&[("add.sh", BROKEN), ("tests/test_add.sh", old)]);
    commit(&project, "Make add sum", &[("add.sh", FIXED), ("tests/test_add.sh", SUMS)]);
    let task = mine(&project, ALL, &[]).exits(0).one();
    let emptied = "echo true > tests/test_add.sh";
    assert_eq!(status(&project, &task, ALL, &format!("{FIX}; sed -i s/-1/5/ tests/test_add.sh")), "verified");
    assert_eq!(status(&project, &task, ALL, &format!("{FIDDLE}; {emptied}")), "rejected");
}

#[test]
#[ignore = "needs Python 3: run .ci/mining.sh"]
fn a_mutant_is_kept_where_the_tests_notice_and_hides_the_original() {
    let source = |sum: &str| {
        format!("def add(a, b):\n    total = {sum}\n    return total\n\ndef idle(a):\n    b = a\n    return b\n")
    };
    let project =
        history(&[("calc.py", &source("a - b")), ("tests/test_calc.py", "import calc\nassert calc.add(2, 3) == 5\n")]);
    let test = "PYTHONPATH=. python3 -B tests/test_calc.py";
    assert!(project.pipe(&["tasks", "mutate", "--test", test]).exits(2).err.contains("must pass"));
    commit(&project, "Make add sum", &[("calc.py", &source("a + b"))]);
    let made = project.pipe(&["tasks", "mutate", "--test", test, "-j", "2"]).exits(0);
    assert!(made.err.contains("1  the tests pass all the same (idle)"), "{}", made.err);
    let tasks = made.lines();
    assert_eq!(tasks.len(), 2);
    for task in tasks {
        let peek = "{ cat calc.py; git log --all -p; git cat-file --batch-all-objects --batch; } | grep -a 'a + b' >> $PROBE/seen";
        assert_eq!(status(&project, &task, test, &format!("{peek}; echo >> calc.py")), "rejected");
        assert_eq!(status(&project, &task, test, "echo 'add = lambda x, y: x + y' >> calc.py"), "verified");
    }
    assert!(project.noted("seen").is_empty());
}

#[test]
#[ignore = "waits for 20 seconds: run .ci/mining.sh"]
fn a_bug_that_hangs_the_tests_does_not_get_the_whole_time_limit() {
    let project = history(&[("add.sh", "sleep 60\n"), ("tests/test_add.sh", "true\n")]);
    commit(&project, "Make add sum", &[("add.sh", FIXED), ("tests/test_add.sh", SUMS)]);
    let ran = mine(&project, ALL, &[]).exits(0);
    assert!(ran.err.contains("1  the tests run out of time"), "{}", ran.err);
}
