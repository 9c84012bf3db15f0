//! Runs and batches in other tools' formats.

use serde_json::{Value, json};

use crate::rig::{FIDDLE, FIX, Project, id};
use crate::trial::{Mock, done, shell};
use crate::{column, with_api};

/// One verified task, and one rejected whose every text is out to make trouble.
pub fn troublesome_batch() -> Project {
    let project = Project::new();
    let agent = format!(r"if [ $PIPE_TASK_ID = good ]; then {FIX}; else {FIDDLE}; printf '@x\033[2J\n\001</a>]]>'; fi");
    project.harness(&agent, json!({"stages": {"answer": {"attempts": 1}}}));
    project
        .tasks([json!({"id": "good", "signal": "add"}), json!({"id": "=1+1<\"&", "signal": " -2,\"a\"\nb\u{ffff}"})]);
    project.pipe(&["run", "--tasks", "tasks.jsonl"]).exits(1);
    project
}

#[test]
fn a_batch_is_junit_and_csv_in_which_text_stays_text() {
    let project = troublesome_batch();
    project.write("b.xml", project.export("last", "junit")).write("b.csv", project.export("last", "csv"));
    let read = "import csv, json, xml.etree.ElementTree as xml
suite = xml.parse('b.xml').find('testsuite')
cases = [[case.get('name'), case.findtext('failure'), case.findtext('system-out')] for case in suite]
print(json.dumps([suite.attrib, cases, list(csv.DictReader(open('b.csv', encoding='utf-8', newline='')))]))";
    let printed = project.command("python3").args(["-c", read]).output().unwrap();
    let [suite, cases, rows]: [Value; 3] = serde_json::from_slice(&printed.stdout).unwrap();
    let reply = "@x\n\u{fffd}</a>]]>";
    assert_eq!((&suite["tests"], &suite["failures"], &cases[0][1]), (&json!("2"), &json!("1"), &Value::Null));
    assert!(cases[1][0] == "=1+1<\"&" && cases[1][1].as_str().unwrap().contains("sum-is-wrong"));
    assert!(cases[1][2].as_str().unwrap().ends_with(reply));
    assert_eq!(
        (column(&rows, "task"), column(&rows, "status")),
        (json!(["good", "'=1+1<\"&"]), json!(["verified", "rejected"]))
    );
    assert_eq!(
        (&rows[1]["signal"], &rows[1]["output"]),
        (&json!("' -2,\"a\"\nb\u{ffff}"), &json!(format!("'{reply}")))
    );
    assert_eq!(rows[0]["cost_usd"], "");
}

#[test]
fn chat_has_the_verified_attempt_of_each_verified_run_and_nothing_else() {
    let project = Project::new();
    project.harness(
        &format!("echo reply-$PIPE_ATTEMPT; if [ $PIPE_ATTEMPT = 2 ]; then {FIX}; else {FIDDLE}; fi"),
        json!({}),
    );
    let (verified, rejected) = (project.run(&[], 0), project.run(&["--set", "stages.answer.attempts=1"], 1));
    assert_eq!(project.pipe(&["trace", "export", id(&rejected), "--format", "chat"]).exits(0).out, "");
    let mock = Mock::start(&json!([shell(FIX), done()]), "");
    with_api(&project, &mock);
    project.run(&[], 0);
    let all = project.pipe(&["trace", "export", "--format", "chat"]).exits(0).lines();
    let [plain, tools] = all.as_slice() else { panic!("{all:?}") };
    assert_eq!(column(&plain["messages"], "content"), json!([project.prompts(&verified, "answer")[1], "reply-2\n"]));
    assert_eq!(column(&tools["messages"], "role"), json!(["user", "assistant", "tool", "assistant"]));
    assert_eq!(tools["messages"][1]["tool_calls"][0]["id"], tools["messages"][2]["tool_call_id"]);
}
