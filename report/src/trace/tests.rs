//! What holds for any trace.

use pipe_engine::agent::{Event, Usage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::inspect::second_opinion::adopt;
use super::model::Facts;
use super::*;

fn read(text: &str) -> Result<Trace> {
    parse("file", text, |_| None)
}

fn of_events(events: &[Event], failure: Option<&str>) -> Trace {
    let steps = turns::steps(events, ("Done.", failure), Usage::default(), &Facts::default());
    Trace {
        extra: present(json!({"error": failure})),
        ..Trace::new(json!({"name": "a", "version": "1"}), steps, Usage::default())
    }
}

/// Each command, with whether it failed.
fn of_commands(commands: &[(&str, bool)]) -> Trace {
    let pair = |(place, (command, failed)): (usize, &(&str, bool))| {
        let call = Event::ToolCall { id: place.to_string(), name: "bash".into(), input: json!({"command": command}) };
        [call, Event::ToolResult { id: place.to_string(), output: "out".into(), failed: *failed }]
    };
    of_events(&commands.iter().enumerate().flat_map(pair).collect::<Vec<_>>(), None)
}

fn event() -> impl Strategy<Value = Event> {
    let (id, command) = ("[ab]?", prop::sample::select(&["cat a", "echo 1 > a", "pytest", "make", ""][..]));
    prop_oneof![
        "\\PC{0,6}".prop_map(|text| Event::Message { text }),
        "\\PC{0,6}".prop_map(|text| Event::Reasoning { text }),
        "\\PC{0,6}".prop_map(|text| Event::Notice { text }),
        "\\PC{0,6}".prop_map(|raw| Event::Unknown { raw }),
        (id, "(bash|edit|task|observation)?", command).prop_map(|(id, name, it)| Event::ToolCall {
            id,
            name,
            input: json!({"command": it})
        }),
        (id, ".{0,6}", any::<bool>()).prop_map(|(id, output, failed)| Event::ToolResult { id, output, failed }),
    ]
}

fn trace() -> impl Strategy<Value = Trace> {
    (prop::collection::vec(event(), 0..14), prop::option::of("broke"))
        .prop_map(|(events, failure)| of_events(&events, failure.as_deref()))
}

/// Puts `junk` in the place of the value that `skip` counts down to.
fn spoil(value: &mut Value, skip: &mut usize, junk: &Value) {
    *skip = skip.wrapping_sub(1);
    match value {
        _ if *skip == 0 => *value = junk.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| spoil(item, skip, junk)),
        Value::Object(fields) => fields.values_mut().for_each(|item| spoil(item, skip, junk)),
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn episodes_cover_each_step_once_and_all_that_is_named_exists(trace in trace()) {
        let found = inspect(&trace);
        let covered: Vec<usize> = found.episodes.iter().flat_map(|episode| episode.from..=episode.to).collect();
        prop_assert_eq!(covered, Vec::from_iter(1..=trace.steps.len()));
        prop_assert!(found.episodes.iter().all(|episode| (0.0..=1.0).contains(&episode.confidence)));
        prop_assert!(found.decisions.iter().chain(&found.failure_step).all(|step| trace.step(*step).is_some()));
        prop_assert!(trace.error().is_none() || found.failure_step.is_some());
    }

    #[test]
    fn either_version_of_atif_reads_back_as_the_same_trace(trace in trace()) {
        for format in [Format::Atif, Format::Atif2] {
            prop_assert_eq!(json!(read(&export(&trace, format).unwrap()).unwrap()), json!(trace));
        }
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_refused_with_the_place(trace in trace(), share in 0.0..1.0) {
        for format in [Format::Atif, Format::Atif2] {
            let text = export(&trace, format).unwrap();
            let cut = &text[..text.floor_char_boundary((text.trim_end().len() as f64 * share) as usize)];
            prop_assert!(read(cut).unwrap_err().to_string().starts_with("file, line "));
        }
    }

    #[test]
    fn a_value_of_the_wrong_kind_anywhere_is_refused_or_read_without_a_panic(trace in trace(), place in 1..90_usize) {
        for junk in [json!(null), json!(-1), json!("x"), json!([1]), json!({"a": []})] {
            for mut records in [vec![json!(trace)], atif2::write(&trace)] {
                let mut skip = place;
                records.iter_mut().for_each(|record| spoil(record, &mut skip, &junk));
                match read(&records.iter().map(|record| format!("{record}\n")).collect::<String>()) {
                    Err(error) => prop_assert!(error.to_string().starts_with("file, ")),
                    Ok(spoiled) => {
                        prop_assert_eq!(inspect(&spoiled).steps.len(), spoiled.steps.len());
                        let formats = [Format::Atif2, Format::Otlp, Format::Chat];
                        prop_assert!(formats.iter().all(|it| export(&spoiled, *it).is_ok()));
                    }
                }
            }
        }
    }
}

#[test]
fn the_cause_is_blamed_and_not_the_step_that_showed_it() {
    let blamed = |commands: &[(&str, bool)]| inspect(&of_commands(commands)).failure_step;
    let (look, change, test) = (("cat a", false), ("echo 1 > a", false), ("pytest", true));
    assert_eq!(blamed(&[test, look, change, look, test]), Some(3));
    assert_eq!(blamed(&[test, change, test, ("echo 2 > a", false), ("pytest", false)]), None);
    assert_eq!(blamed(&[change, look, look, look, look]), Some(3));
    assert_eq!(blamed(&[look, ("echo 1 > a", true), ("ls", false)]), Some(2));
}

#[test]
fn a_models_answer_counts_only_where_it_fits_the_trace() {
    let trace = of_commands(&[("cat a", false), ("pytest", true)]);
    let answer = |spans: &[(i64, i64)], confidence: f64, step: usize| {
        let episodes =
            spans.iter().map(|(from, to)| json!({"name": "a\u{1b}", "from": from, "to": to, "confidence": confidence}));
        let reply =
            format!("So {{:\n```json\n{}\n```", json!({"episodes": Vec::from_iter(episodes), "failure_step": step}));
        adopt(&reply, &trace, &inspect(&trace))
    };
    let taken = answer(&[(1, 1), (2, 3)], 0.5, 1).unwrap();
    assert_eq!((taken.by, taken.failure_step, taken.episodes[0].name.as_str()), ("model", Some(1), "a"));
    for spans in [&[][..], &[(1, 2)], &[(1, 2), (2, 3)], &[(1, 1), (3, 3)], &[(1, 4)], &[(0, 3)], &[(1, -1)]] {
        assert!(answer(spans, 0.5, 1).is_err(), "{spans:?}");
    }
    assert!(answer(&[(1, 3)], 7.0, 1).is_err() && answer(&[(1, 3)], 0.5, 4).is_err());
}

#[test]
fn a_stream_of_v2_events_folds_into_the_steps_that_were_kept() {
    let said = |text: &str| json!({"source": "agent", "content": [{"text": text}]});
    let called =
        json!({"source": "agent", "actions": [{"action_id": "c", "name": "bash", "arguments": {"command": "ls"}}]});
    let events = [
        json!({"event_id": "1", "trajectory": {"agent": {"name": "a"}}, "step": {"source": "user"}}),
        json!({"event_id": "2", "step": said("dropped")}),
        json!({"event_id": "3", "branch": {"after_event_id": "1"}, "response_id": "r", "step": said("kept")}),
        json!({"event_id": "4", "response_id": "r", "step": called}),
        json!({"event_id": "5", "action": {"action_id": "c", "output": [{"text": "a.py"}], "errored": true}}),
    ];
    let text: String =
        events.iter().map(|it| format!("{}\n", json!({"type": "event", "trajectory_id": "t", "event": it}))).collect();
    let trace = read(&text).unwrap();
    let [_, step] = trace.steps.as_slice() else { panic!("{trace:?}") };
    assert_eq!((step.text(), step.calls().len(), step.output()), ("kept".into(), 1, "a.py".into()));
    assert!(inspect(&trace).steps[1].failed);
    assert_eq!(export(&trace, Format::Atif2).unwrap(), text);
}

#[test]
fn entropy_is_summed_up_with_the_least_sure_token_first() {
    let tokens =
        [("SELECT", 0.0), (" name", 2.5), (";", 0.5)].map(|(token, entropy)| (token.to_owned(), entropy)).into();
    let found = explain::entropy(&of_events(&[Event::Entropy { tokens }], None));
    let (reply, first) = (&found[0], &found[0].highest[0]);
    assert_eq!((reply.step, reply.tokens, reply.mean), (1, 3, 1.0));
    assert_eq!((first.after.as_str(), first.token.as_str()), ("SELECT", " name"));
}
