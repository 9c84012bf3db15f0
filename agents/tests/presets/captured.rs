//! Reading streams, with no process.

use pipe_agents::read_stream;
use pipe_engine::agent::SavedCall;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const AGENTS: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

fn saved(agent: &str, case: &str) -> String {
    fs::read_to_string(stream(agent, case)).unwrap()
}

fn read(agent: &str, case: &str) -> SavedCall {
    read_stream(saved(agent, case).as_bytes()).unwrap()
}

#[test]
fn every_captured_stream_gives_the_right_kind_of_outcome() {
    let mut checked = 0;
    for entry in streams().read_dir().unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned();
        let [agent, _, case] = name.splitn(3, '-').collect::<Vec<_>>()[..] else { panic!("{name}") };
        let expected = match (agent, case) {
            (_, "acp") => continue,
            // A refused agent does reply; it is the missing patch that fails its attempt.
            (_, "success" | "resume" | "no-permission") => "reply",
            // Nothing in this stream shows the cut. A call finds it in Gemini's journal, which `driver` tests.
            ("gemini", "truncated-stream") => "reply",
            (_, "auth-error") => "hard",
            (_, "rate-limit" | "server-error" | "truncated-stream") => "passing",
            // Its first request is too long, which ends the run and not its batch.
            (_, "context-overflow") => "halted",
            (_, "empty-reply" | "max-budget" | "max-turns") => "attempt",
            (_, "sigint" | "sigterm") => "attempt",
            (_, "slash-prompt") => "hard",
            _ => panic!("no outcome is stated for {name}"),
        };
        let found = read(agent, case);
        assert_eq!((found.agent, kind(&found.outcome)), (agent, expected), "{name}: {:?}", found.outcome);
        assert!(!found.events.iter().any(|event| matches!(event, Event::Unknown { .. })), "{name}");
        checked += 1;
    }
    assert_eq!(checked, 44);
}

#[test]
fn the_same_work_gives_the_same_record_whoever_did_it() {
    for (agent, input, cost, shell_failed) in [
        ("claude", 2850, Some(0.003_082_5), true),
        ("codex", 2700, None, true),
        ("gemini", 2700, None, false),
        ("opencode", 2700, Some(0.000_84 * 3.0), true),
    ] {
        let SavedCall { events, usage, outcome, .. } = read(agent, "success");
        assert_eq!(outcome.as_deref(), Ok("All done."));
        assert_eq!((usage.input_tokens, usage.output_tokens, usage.cost_usd), (Some(input), Some(60), cost), "{agent}");
        assert_eq!(tool_failures(&events), [false, shell_failed], "{agent}");
        assert!(
            events
                .iter()
                .any(|event| matches!(event, Event::ToolResult { output, .. } if output.contains("from mock")))
        );
        assert_eq!(events.last(), Some(&Event::Message { text: "All done.".into() }));
    }
}

#[test]
fn what_a_killed_agent_used_is_counted_and_what_it_did_not_tell_is_unknown() {
    let (claude, codex) = (read("claude", "sigterm").usage, read("codex", "sigterm").usage);
    assert_eq!((claude.input_tokens, claude.cost_usd, codex.tokens()), (Some(1900), None, None));
}

#[test]
fn a_limit_comes_with_the_time_that_the_provider_names() {
    let wait = |stream: SavedCall| match stream.outcome {
        Err(Failure::Passing { retry_after, .. }) => retry_after.unwrap().as_secs(),
        other => panic!("{other:?}"),
    };
    assert_eq!(wait(read("opencode", "rate-limit")), 2);
    let limit = json!({"status": "rejected", "resetsAt": jiff::Timestamp::now().as_second() + 7200});
    let event = json!({"type": "rate_limit_event", "rate_limit_info": limit});
    let used_up = format!("{event}\n{}", saved("claude", "rate-limit"));
    assert!((7000..=7200).contains(&wait(read_stream(used_up.as_bytes()).unwrap())));
}

#[test]
fn unknown_events_and_other_ways_of_saving_change_nothing() {
    for agent in AGENTS {
        let (clean, text) = (read(agent, "success"), saved(agent, "success"));
        let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")).into_bytes(), text.trim().into(), utf16] {
            assert_eq!(read_stream(&bytes).unwrap().events, clean.events, "{agent}");
        }
        let novel = r#"{"type":"novel"}"#;
        let mixed = read_stream(format!("a warning\n{text}{novel}\n").as_bytes()).unwrap();
        assert_eq!((mixed.outcome, mixed.usage), (clean.outcome, clean.usage));
        assert_eq!(mixed.events.last(), Some(&Event::Unknown { raw: novel.into() }));
    }
    assert!(["", "text", r#"{"type":"run"}"#, "[1]"].iter().all(|other| read_stream(other.as_bytes()).is_none()));
}

/// Puts `junk` in the place of the value that `path` leads to.
fn damage(value: &mut Value, path: &[usize], junk: &Value) {
    let mut below: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match (path.split_first(), below.len()) {
        (Some((turn, rest)), count @ 1..) => damage(below[turn % count], rest, junk),
        _ => value.clone_from(junk),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn a_stream_that_is_cut_anywhere_is_no_success(agent in 0..4usize, at in any::<prop::sample::Index>()) {
        let text = saved(AGENTS[agent], "success");
        let cut = &text.as_bytes()[..at.index(text.trim_end().len())];
        prop_assert!(read_stream(cut).is_none_or(|stream| stream.outcome.is_err()));
    }

    #[test]
    fn a_field_of_the_wrong_type_never_crashes_or_gives_an_empty_reply(
        agent in 0..4usize,
        path in prop::collection::vec(0..64usize, 1..5),
        junk in prop::sample::select(vec![json!(null), json!(-1), json!(u64::MAX), json!(""), json!([[]]), json!({})]),
    ) {
        let damaged = |line: &str| {
            let mut event = serde_json::from_str(line).unwrap();
            damage(&mut event, &path, &junk);
            format!("{event}\n")
        };
        let text: String = saved(AGENTS[agent], "success").lines().map(damaged).collect();
        prop_assert!(read_stream(text.as_bytes()).is_none_or(|stream| stream.outcome.as_deref() != Ok("")));
    }
}
