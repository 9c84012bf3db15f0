//! The `api` agent, through the binary, against the mock provider.
#![allow(clippy::unwrap_used)]

mod failures;
mod guards;
mod llama;
mod mcp;
mod providers;
mod replay;
#[path = "../rig/mod.rs"]
mod rig;
mod trial;

use serde_json::json;

use trial::{FIX, KEY, Mock, PROVIDERS, Ran, SIGNAL, Trial, done, shell, tool};

#[test]
fn the_bugfix_example_is_fixed_inside_the_sandbox_with_tool_calls_and_tokens_in_the_record() {
    let (old, new) = ("year % 100 != 0", "(year % 100 != 0 or year % 400 == 0)");
    let script = json!([
        tool("read_file", json!({"file_path": "leap.py"})),
        tool("edit_file", json!({"file_path": "leap.py", "old_string": old, "new_string": new})),
        shell("python3 -m unittest"),
        done(),
    ]);
    for provider in PROVIDERS {
        let (mock, project) = (Mock::start(&script, ""), rig::Project::empty());
        let agent = format!("agent={}", json!({"kind": "api", "provider": provider, "model": "m", "url": mock.url}));
        let sandbox = if cfg!(target_os = "linux") { "workspace.sandbox=required" } else { "workspace.sandbox=auto" };
        let run = project.copy("examples/bugfix").run(&["--set", &agent, "--set", sandbox], 0);
        assert_eq!((&run["changed"], &run["failed_before"]), (&json!(["leap.py"]), &json!(true)));
        assert_eq!(run["output_tokens"], 80);
        let ran = Ran { run: project.show(&run), requests: mock.requests() };
        assert_eq!(ran.fields("tool_call", "name"), ["read_file", "edit_file", "bash"]);
        assert!(ran.sent(1).contains(old) && ran.results()[2].contains("\nOK"), "{:?}", ran.results());
    }
}

#[test]
fn each_provider_is_asked_in_its_own_way_and_billed_by_kind_of_token() {
    let expected = [
        ("/v1/messages", "x-api-key", KEY.to_owned(), 950, 1060.0),
        ("/v1/chat/completions", "authorization", format!("Bearer {KEY}"), 900, 860.0),
        ("/v1beta/models/mock-1:streamGenerateContent?alt=sse", "x-goog-api-key", KEY.to_owned(), 900, 860.0),
    ];
    for (provider, (path, header, key, input, microdollars)) in PROVIDERS.into_iter().zip(expected) {
        let prices = json!({"prices": {"input": 3, "output": 20, "cache_read": 0.2, "cache_write": 4}});
        let ran = Trial::new(provider, json!([shell("echo $((6*7))1"), shell(FIX), done()])).agent(prices).run();
        ran.ended("verified");
        assert_eq!(ran.requests.len(), 3);
        for request in &ran.requests {
            assert_eq!((&request["path"], &request["headers"][header]), (&json!(path), &json!(key)));
            assert_eq!(request["tools"], json!(["bash", "read_file", "edit_file", "write_file"]));
        }
        assert!(ran.sent(0).contains(SIGNAL) && !ran.sent(0).contains("421"));
        assert!(ran.sent(1).contains(r"421\n"));
        assert_eq!([&ran.run["input_tokens"], &ran.run["output_tokens"]], [3 * input, 60]);
        assert!((ran.run["cost_usd"].as_f64().unwrap() * 1e6 - 3.0 * microdollars).abs() < 1e-6, "{}", ran.run);
        assert_eq!(ran.run["output"], "Done.");
        let ids = ran.fields("tool_call", "id");
        assert!(ids[0] != ids[1] && ids == ran.fields("tool_result", "id"), "{ids:?}");
    }
}

#[test]
fn anthropic_is_told_to_cache_the_system_prompt_and_the_conversation_so_far() {
    let ran = Trial::new("anthropic", json!([shell("true"), shell(FIX), done()])).run();
    let body = &ran.requests[2]["body"];
    assert_eq!(body["system"][0]["cache_control"]["type"], "ephemeral");
    assert_eq!(body["messages"][4]["content"][0]["cache_control"]["type"], "ephemeral");
    assert_eq!(ran.sent(2).matches("cache_control").count(), 2);
}

#[test]
fn a_local_server_needs_no_key_and_gets_the_settings_as_written() {
    let settings = json!({
        "provider": null, "model": "qwen-max", "max_tokens": 99, "temperature": 0.5, "system": "Be brief.",
        "extra_body": {"top_k": 20},
    });
    let mut trial = Trial::new("openai", json!([shell(FIX), ["text", "<think>Hm.</think> Done."]]));
    trial.project.env.remove("OPENAI_API_KEY");
    let ran = trial.agent(settings).run();
    ran.ended("verified");
    let mut body = ran.requests[0]["body"].as_object().unwrap().clone();
    assert_eq!(body["messages"][0], json!({"role": "system", "content": "Be brief."}));
    body.retain(|field, _| !["messages", "tools", "stream", "stream_options"].contains(&field.as_str()));
    assert_eq!(json!(body), json!({"model": "qwen-max", "max_tokens": 99, "temperature": 0.5, "top_k": 20}));
    assert_eq!((&ran.run["cost_usd"], &ran.run["output"]), (&json!(null), &json!("Done.")));
    assert_eq!(ran.fields("reasoning", "text"), ["Hm."]);
}

#[test]
fn a_chat_model_gets_no_tools_and_its_reply_is_the_artifact() {
    let harness =
        json!({"stages": {"answer": {"output": "a.txt"}}, "blocks": {"gates": {"g2": [{"run": "grep side a.txt"}]}}});
    let ran = Trial::new("openai", json!([done()])).agent(json!({"tools": false})).harness(harness).run();
    ran.ended("verified");
    let body = &ran.requests[0]["body"];
    assert!(body.get("tools").is_none() && body["messages"].as_array().unwrap().len() == 1, "{body}");
}

#[test]
fn files_are_written_read_and_edited() {
    let path = "new dir/-it's $HOME.txt";
    let script = json!([
        tool("write_file", json!({"file_path": path, "content": "one\ntwo\nthree\n"})),
        tool("read_file", json!({"file_path": path, "offset": 2, "limit": 1})),
        tool("read_file", json!({"file_path": path, "offset": 9})),
        tool("edit_file", json!({"file_path": "add.sh", "old_string": "$1 - $2", "new_string": "$1 + $2"})),
        done(),
    ]);
    let ran = Trial::new("anthropic", script).run();
    ran.ended("verified");
    assert_eq!(ran.run["changed"], json!(["add.sh", path]));
    assert_eq!(ran.results()[1], "two\n[The file goes on: read it with offset 3.]");
    assert!(ran.results()[2].contains("has no line 9"));
}

#[test]
fn a_wrong_tool_call_is_explained_to_the_model_which_goes_on() {
    let cases = [
        (tool("grep", json!({})), "no tool `grep`"),
        (tool("bash", json!({"cmd": "ls"})), "missing field `command`"),
        (tool("bash", json!("ls")), "not a JSON object"),
        (shell("echo \0"), "could not start"),
        (shell(r"printf 'caf\351' >&2; exit 3"), "caf\u{fffd}\n[The command exited with code 3.]"),
        (shell("sleep 600"), "ran out of time"),
        (tool("read_file", json!({"file_path": "."})), "no such file"),
        (tool("read_file", json!({"file_path": "/bin/sh"})), "not a text file"),
        (tool("edit_file", json!({"file_path": "add.sh", "old_string": "a * b", "new_string": ""})), "unchanged"),
    ];
    let script: Vec<_> = cases.iter().map(|(step, _)| step.clone()).chain([shell(FIX), done()]).collect();
    let ran = Trial::new("anthropic", json!(script)).agent(json!({"tool_timeout": 3})).run();
    ran.ended("verified");
    for (result, (_, expected)) in ran.events("tool_result").into_iter().zip(cases) {
        assert!(result["failed"] == true && result["output"].as_str().unwrap().contains(expected), "{result}");
    }
    assert_eq!(ran.requests[3]["body"]["messages"][5]["content"][0]["input"], json!({}));
}

#[test]
fn long_output_is_cut_to_its_ends_and_saved_within_a_cap() {
    let read = tool("read_file", json!({"file_path": "$TMPDIR/tool-output-1.txt", "offset": 50_000, "limit": 1}));
    let script = json!([shell("seq 2000000"), read, shell("cat $TMPDIR/tool-output-* | wc -c"), shell(FIX), done()]);
    let ran = Trial::new("openai", script).run();
    let results = ran.results();
    assert!(results[0].starts_with("1\n2\n") && results[0].contains("\n2000000\n") && results[0].len() < 16_200);
    assert!(results[0].contains("$TMPDIR/tool-output-1.txt") && results[1].starts_with("50000\n"));
    assert!((2_000_000..2_200_000).contains(&results[2].trim().parse::<u32>().unwrap()));
}

#[test]
fn a_conversation_near_the_context_limit_is_compacted_around_its_prompt() {
    // After a compaction the mock starts its script again, and the steps then print nothing.
    let loud = |step: u32| shell(&format!("mkdir $TMPDIR/{step} 2>/dev/null && seq {step}001 {step}190"));
    let script: Vec<_> = (1..=6).map(loud).chain([shell(FIX), done()]).collect();
    let ran = Trial::new("openai", json!(script)).agent(json!({"context_tokens": 2000})).run();
    ran.ended("verified");
    let summary = ran.requests.iter().position(|request| request["tools"] == json!([])).unwrap();
    assert!(summary > 1 && ran.sent(summary).contains("1001"));
    let after = ran.sent(summary + 1);
    assert!(after.contains(SIGNAL) && after.contains("side reply") && !after.contains(r"1001\n"));
    assert!(after.contains(&format!("{summary}190")), "the latest step is kept: {after}");
    assert_eq!(ran.run["input_tokens"], 900 * ran.requests.len());
}
