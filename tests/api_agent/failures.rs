//! What the agent makes of a provider that fails, and of limits.

use serde_json::json;

use crate::trial::{FIX, PROVIDERS, Trial, done, shell};

fn fixing(provider: &str, flags: &str) -> Trial {
    Trial::new(provider, json!([shell(FIX), done()])).mock(flags)
}

#[test]
fn a_wrong_key_ends_the_run_after_one_request() {
    for (provider, name) in PROVIDERS.into_iter().zip(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"]) {
        let ran = fixing(provider, "--fault 401").run();
        ran.ended("error").says(&format!("check {name}"));
        assert_eq!(ran.requests.len(), 1);
    }
}

#[test]
fn a_missing_key_is_named_before_any_request() {
    let ran = fixing("anthropic", "").agent(json!({"key_env": "GATEWAY_KEY"})).run();
    ran.ended("error").says("GATEWAY_KEY is not set");
    assert!(ran.requests.is_empty());
}

#[test]
fn a_rate_limit_is_waited_out_for_the_time_named_and_the_conversation_goes_on() {
    for provider in PROVIDERS {
        let ran = fixing(provider, "--fault 429 --fault-at 1 --fault-times 1 --retry-after 1.2");
        let ran = ran.agent(json!({"retries": 0})).run();
        ran.ended("verified");
        assert_eq!((ran.requests.len(), ran.sent(1)), (3, ran.sent(2)));
        assert!(ran.requests[2]["time"].as_f64().unwrap() - ran.requests[1]["time"].as_f64().unwrap() >= 1.2);
        assert!(ran.run["wait_s"].as_f64().unwrap() >= 1.2 && ran.run["attempts"] == 1);
    }
}

#[test]
fn a_wait_beyond_the_limit_is_not_begun() {
    let ran = fixing("openai", "--fault 429 --retry-after 86400").run();
    ran.ended("error").says("Rate limit");
    assert_eq!(ran.requests.len(), 1);
}

#[test]
fn a_cut_stream_is_asked_for_again_and_its_tool_call_is_not_run() {
    for provider in PROVIDERS {
        let ran = fixing(provider, "--fault cut --fault-times 1").run();
        ran.ended("verified").noted("cut its reply short");
        assert_eq!((ran.requests.len(), ran.sent(0), ran.results().len()), (3, ran.sent(1), 1));
    }
}

#[test]
fn an_outage_and_a_silent_server_are_asked_again() {
    fixing("anthropic", "--fault 500 --fault-times 1").run().ended("verified").noted("500: Internal server error");
    let silent = fixing("gemini", "--fault hang --fault-times 1").agent(json!({"silence": 2})).run();
    silent.ended("verified").noted("sent nothing for 2s");
}

#[test]
fn a_provider_that_keeps_cutting_its_reply_never_passes_the_work_done_so_far() {
    let harness = json!({"limits": {"wait": 1}});
    let ran = fixing("gemini", "--fault cut --fault-at 1").agent(json!({"retries": 0})).harness(harness).run();
    ran.ended("error").says("cut its reply short");
}

#[test]
fn an_empty_or_unfinished_reply_gets_one_more_try_and_is_no_success() {
    for provider in PROVIDERS {
        for (fault, reason) in [("empty", "was empty"), ("length", "was cut off")] {
            let ran = fixing(provider, &format!("--fault {fault} --fault-at 1")).run();
            ran.ended("rejected").says(reason);
            assert!(ran.requests.len() == 3 && ran.sent(2).contains(reason));
            assert_eq!(ran.run["output_tokens"], 60);
        }
    }
    let ran = fixing("openai", "--fault length --fault-times 1").run();
    assert_eq!(ran.ended("verified").results().len(), 1, "the unfinished call is not run");
}

#[test]
fn an_overflow_compacts_the_conversation() {
    for provider in PROVIDERS {
        let ran = fixing(provider, "--fault overflow --fault-at 1 --fault-times 1").run();
        ran.ended("verified").noted("compacted");
        assert!(ran.requests[2]["tools"] == json!([]) && ran.sent(3).contains("side reply"));
    }
}

#[test]
fn a_prompt_that_overflows_by_itself_is_no_attempt() {
    let ran = fixing("anthropic", "--fault overflow").run();
    assert_eq!(ran.ended("error").says("prompt is too long").requests.len(), 1);
}

#[test]
fn a_model_that_never_finishes_is_ended_by_steps_tokens_or_cost() {
    let endless = || Trial::new("openai", json!([shell(FIX)]));
    let ran = endless().agent(json!({"max_steps": 3})).run();
    assert_eq!(ran.ended("rejected").says("agent.max_steps").requests.len(), 3);
    let ran = endless().harness(json!({"limits": {"tokens": 1000}})).run();
    assert_eq!(ran.ended("stopped").says("limits.tokens").requests.len(), 2);
    let prices = json!({"prices": {"input": 1000, "output": 0}});
    let ran = endless().agent(prices).harness(json!({"limits": {"cost": 2}})).run();
    assert_eq!(ran.ended("stopped").says("limits.cost").requests.len(), 3);
}

#[test]
fn the_deadline_ends_a_request_and_a_tool() {
    for trial in [fixing("openai", "--fault hang --fault-at 1"), Trial::new("openai", json!([shell("sleep 600")]))] {
        trial.harness(json!({"limits": {"attempt": 3}})).run().ended("rejected").says("ran out of time");
    }
    let never_answers = fixing("openai", "--fault hang").harness(json!({"limits": {"attempt": 1, "wait": 1}}));
    never_answers.run().ended("error").says("had not answered");
}

#[test]
fn an_interruption_ends_a_request_and_a_wait() {
    for flags in ["--fault hang", "--fault 429 --retry-after 3000"] {
        fixing("openai", flags).interrupted().ended("interrupted");
    }
}
