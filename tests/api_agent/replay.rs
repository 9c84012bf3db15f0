//! Going on from recorded events.

use std::time::Duration;

use pipe_engine::agent::{Call, Event, Failure};
use pipe_host::process::Shell;
use serde_json::{Value, json};

use crate::trial::{Mock, PROVIDERS, done, shell};

struct Replayed {
    reply: Result<String, Failure>,
    events: Vec<Event>,
    requests: Vec<Value>,
    /// What the commands wrote to the file `log`.
    log: String,
}

fn replay(provider: &str, script: &Value, events: &[Event]) -> Replayed {
    let (mock, folder) = (Mock::start(script, ""), tempfile::tempdir().unwrap());
    let kind = pipe_agents::kinds().into_iter().find(|kind| kind.name == "api").unwrap();
    let agent = (kind.build)(&json!({"provider": provider, "model": "m", "url": mock.url}), folder.path()).unwrap();
    let mut shell = Shell::trusted(folder.path());
    shell.env.retain(|name, _| name == "PATH");
    let mut call = Call::new("Count.", shell, folder.path(), Duration::from_secs(60));
    call.replay = events;
    let reply = agent.call(&call);
    let log = std::fs::read_to_string(folder.path().join("log")).unwrap_or_default();
    Replayed { reply, events: call.finish().events, requests: mock.requests(), log }
}

fn called(id: &str) -> Event {
    Event::ToolCall { id: id.into(), name: "bash".into(), input: json!({"command": format!("echo {id} | tee -a log")}) }
}

fn gave(id: &str, output: &str, failed: bool) -> Event {
    Event::ToolResult { id: id.into(), output: output.into(), failed }
}

#[test]
fn a_replay_from_any_event_sends_what_the_first_call_sent_and_leaves_the_same_files() {
    let script = json!([shell("echo a | tee -a log"), shell("echo b | tee -a log"), done()]);
    for provider in PROVIDERS {
        let first = replay(provider, &script, &[]);
        let last_call = first.events.iter().rposition(|event| matches!(event, Event::ToolCall { .. })).unwrap();
        for end in [last_call, last_call + 1] {
            let again = replay(provider, &script, &first.events[..=end]);
            assert_eq!((again.reply, again.log.as_str(), again.requests.len()), (Ok("Done.".into()), "a\nb\n", 1));
            assert_eq!(again.requests[0]["body"], first.requests[2]["body"]);
            assert_eq!(again.events, first.events);
        }
    }
}

#[test]
fn the_model_sees_a_changed_result_and_a_refused_call_stays_unrun() {
    let refusal = gave("b", "A hook refused this call: no", true);
    let events = [called("a"), called("b"), called("c"), gave("a", "changed", false), refusal];
    let again = replay("anthropic", &json!([done()]), &events);
    assert_eq!(again.log, "a\nc\n");
    let results = again.requests[0]["body"]["messages"][2]["content"].as_array().unwrap();
    let results: Vec<_> = results.iter().map(|result| &result["content"]).collect();
    assert_eq!(results, ["changed", "A hook refused this call: no", "c\n"]);
}

#[test]
fn a_record_with_a_part_missing_is_refused_before_anything_runs() {
    let folder = std::path::Path::new("/");
    let recorded = |events: Vec<Event>| {
        let call = Call::new("", Shell::trusted(folder), folder, Duration::from_secs(1));
        events.into_iter().for_each(|event| call.report(event));
        call.finish().events
    };
    let long = Event::ToolCall { id: "b".into(), name: "bash".into(), input: json!({"command": "x".repeat(99_999)}) };
    let many = vec![Event::Message { text: "x".repeat(30_000) }; 400];
    for events in [recorded(vec![called("a"), long]), recorded(many), vec![called("a"), gave("b", "", false)]] {
        let again = replay("openai", &json!([done()]), &events);
        assert!(matches!(again.reply, Err(Failure::Hard(why)) if why.contains("cannot replay")));
        assert!(again.log.is_empty() && again.requests.is_empty());
    }
}
