//! `--pr`, with the real `gh` against a stand-in for GitHub on loopback.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::rig::{FIX, Started};
use crate::{branches, project};

const MOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock/github.py");

#[test]
#[ignore = "needs the gh that .ci/delivery.sh installs"]
fn a_pull_request_carries_its_proof_and_is_opened_once() {
    let mut project = project(&format!("{FIX}; echo '``` @all $(id)'"), json!({}));
    let mut mock = project.command("python3");
    mock.arg(MOCK).arg(project.probe.join("pulls")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut mock, mut address) = (Started(mock.spawn().unwrap()), String::new());
    BufReader::new(mock.0.stdout.take().unwrap()).read_line(&mut address).unwrap();
    project.git(&["init", "-q", "--bare", "../remote.git"]);
    project.git(&["remote", "add", "origin", "http://github.localhost/owner/project.git"]);
    project.git(&["remote", "set-url", "--push", "origin", "../remote.git"]);
    project.git(&["push", "-qu", "origin", "HEAD:main"]);
    let pushed = |project: &crate::rig::Project| project.git(&["-C", "../remote.git", "branch"]).lines().count();
    let path = format!("{}:{}", std::env::var("PIPE_TEST_GH").unwrap(), project.env["PATH"].display());
    project
        .set("PATH", path)
        .set("GH_HOST", "github.localhost")
        .set("GH_NO_UPDATE_NOTIFIER", "1")
        .set("DO_NOT_TRACK", "1");
    project.set("HTTP_PROXY", address.trim()).set("HTTPS_PROXY", address.trim());

    assert!(project.pipe(&["run", "x", "--pr"]).exits(3).err.contains("gh auth login"));
    let issue = json!([{"number": 7, "title": "--draft add is wrong", "body": "Fixes #1"}]).to_string();
    project.pipe_with_input(&["run", "--tasks", "-"], issue.as_bytes()).exits(0);
    assert!(project.pipe(&["apply", "7", "--pr"]).exits(3).err.contains("gh auth login"));
    assert_eq!((branches(&project).len(), pushed(&project)), (1, 1));

    project.set("GH_TOKEN", "token-for-the-mock");
    let (record, copy) = (project.dir.join(".pipe"), project.top.join("record"));
    assert!(project.command("cp").arg("-a").args([&record, &copy]).status().unwrap().success());
    let first = project.pipe(&["apply", "7", "--pr", "--json"]).exits(0).one();
    // As after a kill between the pull request and its note in the record.
    std::fs::remove_dir_all(&record).unwrap();
    std::fs::rename(copy, record).unwrap();
    assert_eq!(project.pipe(&["apply", "7", "--pr", "--json"]).exits(0).one(), first);
    let [request] = &project.noted("pulls")[..] else { panic!("one pull request") };
    let request: Value = request.parse().unwrap();
    assert_eq!(
        json!([request["title"], request["url"], pushed(&project)]),
        json!(["--draft add is wrong", first["pull_request"], 2])
    );
    let body = request["body"].as_str().unwrap();
    assert!(
        ["````text\n``` @\u{200b}all $(id)\n````", "`tests`", "\nCloses #7\n"].iter().all(|part| body.contains(part)),
        "{body}"
    );
}
