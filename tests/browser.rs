//! The dashboard in headless Chromium. `.ci/browser.sh` installs what it needs, and `browser.cjs` drives it.

mod dashboard;
mod rig;

use serde_json::json;

use dashboard::Served;
use rig::{FIDDLE, FIX, Project};

#[test]
#[ignore = "needs Chromium and playwright-core: run .ci/browser.sh"]
fn a_person_finds_a_failure_decides_explains_and_sees_new_runs() {
    let project = Project::new();
    let agent = format!(
        "case $(cat) in *answers:*) {FIDDLE};; *mend*) {FIX};; *違う*) echo 'QUESTION: Which?'; exit;; *) {FIDDLE};; esac; \
         echo reply-$PIPE_ATTEMPT"
    );
    project.harness(&agent, json!({"blocks": {"human": {"at": ["g2"]}, "gates": {"g3": [{"matches": "adds"}]}}}));
    project.pipe(&["run", "足し算が違う"]).exits(4);
    project.pipe(&["run", "doomed <img src=x onerror=alert(1)>"]).exits(1);
    project.pipe(&["run", "mend the sum"]).exits(4);
    project.pipe(&["report", "--html", "../report.html"]).exits(0);
    let served = Served::start(&project);
    let tools = ["PIPE_TEST_CHROMIUM", "PIPE_TEST_PLAYWRIGHT"].map(|name| (name, std::env::var_os(name).expect(name)));
    let mut node = project.command("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dashboard/browser.cjs"));
    node.args([env!("CARGO_BIN_EXE_pipe"), &served.url]).arg(project.top.join("report.html")).envs(tools);
    assert!(node.status().unwrap().success());
    let runs = project.pipe(&["runs", "--json"]).exits(0).lines();
    let mended = runs.iter().find(|run| run["title"] == "mend the sum").unwrap();
    assert_eq!((&mended["status"], &mended["output"]), (&json!("verified"), &json!("reply-3\n")));
    assert!(mended["ttu_s"].is_number());
}
