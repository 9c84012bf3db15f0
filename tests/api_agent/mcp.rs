//! Tools from MCP servers.

use serde_json::json;

use crate::trial::{PROVIDERS, Trial, done, tool};

fn filesystem_server(folders: &str) -> String {
    format!("'{}' {folders}", std::env::var("PIPE_TEST_MCP_SERVER").expect("run this test through .ci/api.sh"))
}

#[test]
#[ignore = "needs the MCP filesystem server"]
fn the_official_filesystem_server_makes_the_fix() {
    let edits = json!([{"oldText": "$1 - $2", "newText": "$1 + $2"}]);
    let script = json!([
        tool("files__read_text_file", json!({"path": "add.sh"})),
        tool("files__read_text_file", json!({"path": "absent.py"})),
        tool("files__edit_file", json!({"path": "add.sh", "edits": edits})),
        done(),
    ]);
    for provider in PROVIDERS {
        let server = json!({"run": filesystem_server("."), "tools": ["read_text_file", "edit_file"]});
        let ran = Trial::new(provider, script.clone()).agent(json!({"mcp": {"files": server}})).run();
        ran.ended("verified");
        assert_eq!(ran.requests[0]["tools"].as_array().unwrap()[4..], ["files__edit_file", "files__read_text_file"]);
        assert!(ran.sent(0).contains("oldText") && ran.sent(1).contains("$1 - $2"));
        let failed: Vec<_> = ran.events("tool_result").iter().map(|result| result["failed"] == true).collect();
        assert_eq!(failed, [false, true, false]);
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the MCP filesystem server"]
fn a_server_is_contained_and_its_tools_pass_the_hooks() {
    let outside = tempfile::tempdir().unwrap();
    let script = json!([
        tool("files__write_file", json!({"path": outside.path().join("new.txt"), "content": "x"})),
        tool("files__create_directory", json!({"path": "new"})),
        done(),
    ]);
    let agent = json!({
        "mcp": {"files": {"run": filesystem_server(&format!(". {}", outside.path().display()))}},
        "hooks": {"before": [{"run": "false", "tools": ["files__create_*"]}]},
    });
    let results = Trial::new("openai", script).agent(agent).run().results();
    // With namespaces the write goes to a private layer.
    let was_tried = ["EACCES", "Successfully wrote"].iter().any(|said| results[0].contains(said));
    assert!(was_tried && results[1].starts_with("A hook refused"), "{results:?}");
    assert!(!outside.path().join("new.txt").exists());
}

#[test]
fn a_server_that_does_not_start_ends_the_run_with_its_words() {
    for (run, why) in [("echo no data''base >&2; exit 1", "no database"), ("sleep 600", "no answer in 2.0s")] {
        let agent = json!({"mcp": {"db": {"run": run}}, "tool_timeout": 2});
        let ran = Trial::new("openai", json!([done()])).agent(agent).run();
        assert!(ran.ended("error").says("MCP server `db`").says(why).requests.is_empty());
    }
}
