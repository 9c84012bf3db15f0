//! Redaction, end to end. Every secret is made up.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod dashboard;
mod rig;

use serde_json::{Value, json};

use dashboard::Served;
use rig::{FIX, GATE, Project, id, until};

const KEY: &str = "q7Zk2mXw9RbT4nVc8LpD3sHf";
/// It is in no variable, so only its shape gives it away.
const TOKEN: &str = concat!("ghp", "_6JgY1aUe5oKiq7Zk2mXw9RbT4nVc8LpD3sHg");

/// A project whose agent keeps each prompt that it gets.
fn listening(keys: Value) -> Project {
    let mut project = Project::new();
    project.set("API_KEY", KEY).set("POSTGRES_PASSWORD", "postgres").set("SORT_KEY", "created_at");
    project.harness(&format!("cat >> $PROBE/prompts; echo >> $PROBE/prompts; {FIX}"), keys);
    project
}

fn heard(project: &Project, signal: &str) -> usize {
    project.noted("prompts").iter().filter(|line| *line == signal).count()
}

fn is_stored(project: &Project, secret: &str) -> bool {
    project.command("grep").args(["-rqF", secret, ".pipe"]).status().unwrap().code() != Some(1)
}

fn shown(project: &Project) -> String {
    project.pipe(&["report", "--html", "../report.html"]).exits(0);
    let calls = [&["show", "last", "--full"][..], &["show", "last", "--json"], &["trace", "export", "last"], &["runs"]];
    String::from_iter(calls.map(|call| project.pipe(call).exits(0).out)) + &project.read("../report.html")
}

#[test]
fn a_signal_reaches_the_agent_as_written_also_after_a_resume_and_in_a_replay() {
    let mut project = listening(json!({"blocks": {"human": {"at": ["g2"]}}}));
    let signal = format!("postgres created_at {KEY} {TOKEN} [secret API_KEY]");
    project.pipe(&["run", &signal]).exits(4);
    let reject = ["reject", "last", "--reason", "again"];
    assert!(project.set("API_KEY", "another-7f3a9c1e5b2d4086").pipe(&reject).exits(2).err.contains("API_KEY"));
    project.set("API_KEY", KEY).pipe(&reject).exits(4);
    project.pipe(&["approve", "last"]).exits(0);
    let shown = shown(&project) + &project.pipe(&["run", &signal, "--dry-run"]).exits(0).out;
    assert!(shown.contains("postgres created_at [secret API_KEY] [secret GitHub token] [secret API_KEY]"));
    assert!(!shown.contains(KEY) && !shown.contains(TOKEN) && !is_stored(&project, KEY));
    project.pipe(&["trace", "replay", "last", "--from", "1"]).exits(0);
    assert_eq!(heard(&project, &signal), 3);
}

#[test]
fn a_signal_from_the_webhook_or_standard_input_arrives_as_written_too() {
    let project = listening(json!({}));
    let signal = format!("{KEY} {TOKEN} [secret API_KEY]");
    project.pipe_with_input(&["run", "-"], signal.as_bytes()).exits(0);
    let served = Served::start(&project);
    assert_eq!(served.deliver("one", &signal).status, 202);
    until("the second prompt", || heard(&project, &signal) == 2);
    assert!(!served.page("/runs").contains(TOKEN) && !is_stored(&project, KEY));
}

#[test]
fn a_reply_that_is_the_artifact_arrives_whole_or_fails_its_attempt() {
    let project = listening(json!({}));
    let reply = format!("postgresql created_at {TOKEN}");
    let keys = json!({
        "secrets": ["API_KEY"], "stages": {"answer": {"output": "out.txt"}},
        "blocks": {"gates": {"g2": [{"run": "test -s out.txt"}]}},
    });
    project.harness(&format!("test $PIPE_ATTEMPT = 1 && echo $API_KEY || echo {reply}"), keys);
    let run = project.run(&["--apply"], 0);
    assert_eq!(project.read("out.txt"), format!("{reply}\n"));
    assert!(project.prompts(&run, "answer")[1].contains("the secret API_KEY"));
    assert!(!is_stored(&project, KEY) && !project.show(&run)["output"].to_string().contains(TOKEN));
}

#[test]
fn what_commands_print_of_env_files_and_urls_is_neither_stored_nor_shown() {
    let mut project = Project::new();
    let [ignored, nested, tracked, password] = ["a", "b", "c", "d"].map(|start| format!("{start}{KEY}"));
    project.write(".gitignore", ".env\n").write(".env", format!("A_KEY={ignored}")).write("web/package.json", "{}");
    project.write("web/.env", format!("B_KEY={nested}")).write("api/ci.env", format!("C_KEY={tracked}")).commit("Add");
    project.set("DATABASE_URL", format!("postgres://app:{password}@db/app"));
    std::fs::write(project.probe.join("all"), [&*ignored, &nested, &password, TOKEN, ""].join(" ")).unwrap();
    let print = "cat $PROBE/all api/ci.env; printf '\\033[31mred\\033[0m %s\\n' \"${DATABASE_URL:-withheld}\"";
    project.harness(
        &format!("{print}; {FIX}"),
        json!({"blocks": {"gates": {"g2": [{"run": format!("{print}; {GATE}")}]}}}),
    );
    let run = project.run(&[], 0);
    let marks = "[secret A_KEY] [secret B_KEY] [secret DATABASE_URL] [secret GitHub token] C_KEY=[secret C_KEY]";
    assert_eq!(run["output"], format!("{marks}red withheld\n"));
    assert!(!shown(&project).contains(KEY));
    assert!(![&*ignored, &nested, &password, TOKEN].iter().any(|secret| is_stored(&project, secret)));
}

#[test]
fn a_secret_under_the_harnesss_env_is_not_shown_among_the_settings_that_differ() {
    let project = Project::new();
    let runs = ["a", "b"].map(|start| {
        project.harness(FIX, json!({"env": {"SERVICE_KEY": format!("{start}{KEY}"), "MODE": start}})).run(&[], 0)
    });
    let page = Served::start(&project).page(&format!("/compare?run={}&run={}", id(&runs[0]), id(&runs[1])));
    assert!(page.contains("env.MODE") && !page.contains(KEY) && !shown(&project).contains(KEY));
}
