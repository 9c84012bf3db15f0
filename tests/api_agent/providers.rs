//! The ways in which today's providers differ.

use serde_json::{Value, json};

use crate::trial::{FIX, KEY, Mock, Ran, SIGNAL, Trial, done, shell};

fn fixing(flags: &str) -> Trial {
    Trial::new("openai", json!([shell(FIX), done()])).mock(flags)
}

fn paths(ran: &Ran) -> Vec<&str> {
    ran.requests.iter().map(|request| request["path"].as_str().unwrap()).collect()
}

#[test]
fn a_reasoning_model_of_openais_is_asked_through_responses_and_gets_its_reasoning_back() {
    let ran = fixing("--like responses-only").agent(json!({"model": "gpt-5.5", "reasoning": "low"})).run();
    assert_eq!(paths(ran.ended("verified")), ["/v1/responses"; 2]);
    let body = &ran.requests[1]["body"];
    assert_eq!([&body["store"], &body["reasoning"]], [&json!(false), &json!({"effort": "low"})]);
    let kinds: Vec<_> = body["input"].as_array().unwrap().iter().filter_map(|item| item["type"].as_str()).collect();
    assert!(kinds.ends_with(&["reasoning", "function_call", "function_call_output"]), "{body}");
    assert!(ran.sent(1).contains("sealed-1"));
    assert_eq!(
        json!([ran.run["output"], ran.run["input_tokens"], ran.run["output_tokens"]]),
        json!(["Done.", 1800, 40])
    );
}

#[test]
fn a_response_that_is_cut_unfinished_or_failed_is_no_reply() {
    let run = |flags| fixing(flags).agent(json!({"model": "gpt-5.5"})).run();
    run("--fault cut --fault-times 1").ended("verified").noted("cut its reply short");
    run("--fault length --fault-at 1").ended("rejected").says("was cut off");
    assert_eq!(run("--fault failed").ended("error").says("current quota").requests.len(), 1);
}

#[test]
fn a_gateway_that_has_only_the_other_api_is_asked_through_that() {
    let ran = fixing("--like chat-only").agent(json!({"model": "gpt-5.5"})).run();
    assert_eq!(paths(ran.ended("verified")), ["/v1/responses", "/v1/chat/completions", "/v1/chat/completions"]);
    let ran = fixing("--like responses-only").run();
    assert_eq!(paths(ran.ended("verified")), ["/v1/chat/completions", "/v1/responses", "/v1/responses"]);
}

#[test]
fn a_rate_limit_that_no_wait_can_mend_is_not_waited_for() {
    for (fault, words) in [("too-large", "Request too large"), ("no-quota", "limit: 0"), ("daily", "current quota")] {
        assert_eq!(fixing(&format!("--fault {fault}")).run().ended("error").says(words).requests.len(), 1, "{fault}");
    }
    fixing("--fault too-large --fault-at 1 --fault-times 1").run().ended("verified").noted("compacted");
}

#[test]
fn geminis_thought_signature_goes_back_through_a_compatible_endpoint() {
    let ran = Trial::new("openai", json!([shell("true"), shell(FIX), done()])).mock("--like gemini").run();
    assert_eq!(ran.ended("verified").sent(2).matches("signed-thought").count(), 2);
}

#[test]
fn reasoning_is_no_longer_sent_back_to_a_server_that_refuses_it() {
    let ran = Trial::new("openai", json!([shell("true"), shell(FIX), done()])).mock("--like groq").run();
    let sent_back = (0..ran.requests.len()).map(|request| ran.sent(request).contains("reasoning_content"));
    assert_eq!(Vec::from_iter(sent_back), [false, true, false, false]);
    ran.ended("verified");
}

#[test]
fn no_reply_is_used_from_a_request_out_of_which_ollama_dropped_the_task() {
    // After a compaction the mock starts its script again, and the steps then print nothing.
    let loud = |step: u32| shell(&format!("mkdir $TMPDIR/{step} 2>/dev/null && seq {step}0001 {step}0900"));
    let script: Value = (1..=4).map(loud).chain([shell(FIX), done()]).collect();
    for (server, cuts) in [("ollama", 0), ("old-ollama", 1)] {
        let ran = Trial::new("openai", script.clone()).mock(&format!("--like {server}")).run();
        ran.ended("verified").noted("compacted");
        let has_lost = |request: &&Value| !request["body"].to_string().contains(SIGNAL);
        let noticed = ran.fields("notice", "text").iter().filter(|text| text.contains("dropped the start")).count();
        assert_eq!([ran.requests.iter().filter(has_lost).count(), noticed], [cuts; 2], "{server}");
    }
}

#[test]
fn a_prompt_that_ollama_would_cut_is_an_error_that_names_the_setting() {
    let harness = json!({"stages": {"answer": {"prompt": format!("{{{{ signal }}}} {}", "word ".repeat(9000))}}});
    for server in ["ollama", "old-ollama"] {
        let ran = fixing(&format!("--like {server}")).harness(harness.clone()).run();
        assert!(ran.ended("error").says("OLLAMA_CONTEXT_LENGTH").results().is_empty());
    }
}

#[test]
fn a_request_to_a_model_on_loopback_goes_to_no_proxy() {
    let (proxy, mut trial) = (Mock::start(&json!([done()]), ""), fixing(""));
    trial.project.set("HTTP_PROXY", &proxy.url).set("ALL_PROXY", &proxy.url);
    assert!(trial.run().ended("verified").requests[0].to_string().contains(KEY));
    assert_eq!(proxy.requests(), [] as [Value; 0]);
}

#[test]
fn the_waits_within_calls_and_between_them_share_one_limit() {
    let ran = fixing("--fault 429 --retry-after 2").harness(json!({"limits": {"wait": 5}})).run();
    // Two pauses of two seconds fit, and a loaded machine may leave room for only one.
    assert!(ran.ended("error").says("limits.wait").requests.len() <= 3, "{}", ran.requests.len());
}
