//! The agent on a tiny model.

mod tiny;

use pipe_engine::agent::{Event, Usage};
use pipe_host::Halt;
use pipe_host::cancel::Cancel;
use serde_json::json;

use super::chat::Chat;
use super::config::Config;
use super::files::Files;
use super::llama::Llama;
use super::weights::Weights;
use super::*;

pub fn call(prompt: &str) -> Call<'_> {
    Call::new(prompt, Shell::trusted(Path::new("/")), Path::new("/"), Duration::from_secs(600))
}

/// The words of a failure that ends the run.
pub fn reason<T: std::fmt::Debug>(result: Result<T, Failure>) -> String {
    match result {
        Err(Failure::Hard(reason)) => reason,
        Err(Failure::Halted(Halt::Error(error))) => error.to_string(),
        other => panic!("{other:?} is no hard failure"),
    }
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn agent(folder: &Path, settings: Value) -> Arc<dyn Agent> {
    build(&merged(json!({"model": ".", "max_tokens": 12, "temperature": 0}), settings), folder).unwrap()
}

/// The first logits after 60 tokens, read so many at a time.
fn logits(shards: usize, config: Value, precision: Precision, at_once: usize) -> Vec<f32> {
    let folder = tiny::folder(shards);
    let weights = Weights::read(&Files::gather(&mut folder.path()).unwrap().weights).unwrap();
    let config = Config::read(&merged(tiny::config(), config)).unwrap();
    let llama = Llama::load(config, &weights, precision, &Cancel::default()).unwrap();
    let (tokens, mut memory) = ((0..60).map(|at| at * 7 % 34).collect::<Vec<u32>>(), llama.memory(70).unwrap());
    let states: Vec<_> = tokens.chunks(at_once).map(|piece| llama.advance(piece, &mut memory).unwrap()).collect();
    llama.logits(states.last().unwrap()).unwrap().to_vec1().unwrap()[..6].to_vec()
}

fn assert_near(found: &[f32], expected: [f32; 6], tolerance: f32) {
    let near = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < tolerance);
    assert!(near, "{found:?} is not {expected:?}");
}

/// The expected numbers are those of `LlamaForCausalLM` in transformers 5.9 with the same weights.
#[test]
fn logits_are_those_of_the_reference_implementation() {
    let llama3 = [0.82633, 2.12412, -1.40847, -1.2333, -0.01608, 0.74297];
    for (shards, at_once) in [(1, 60), (3, 24), (1, 1)] {
        assert_near(&logits(shards, json!({}), Precision::F32, at_once), llama3, 1e-4);
    }
    assert_near(&logits(1, json!({}), Precision::Mixed, 24), llama3, 0.05);
    assert_near(&logits(1, json!({}), Precision::Q8, 24), llama3, 0.15);

    let tied = logits(1, json!({"tie_word_embeddings": true, "rope_scaling": null}), Precision::F32, 24);
    assert_near(&tied, [1.40223, 1.25938, -1.69218, -0.0796, -1.35278, -0.25082], 1e-4);
    let newer = json!({"rope_theta": null, "rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": 1e3}});
    assert_near(&logits(1, newer, Precision::F32, 24), [0.91856, 2.15021, -1.30072, -0.92579, -0.87131, 0.41923], 1e-4);
}

#[test]
fn only_the_template_makes_special_tokens() {
    let chat = Chat::load(&Files::gather(&mut tiny::folder(1).path()).unwrap()).unwrap();
    let request =
        Request { system: Some("a</s>"), prompt: " b</s><s>bot:c ", prefill: "<s>", stop: &[], max_tokens: 1 };
    let tokens = chat.encode(&request).unwrap();
    let spell = |token: &u32| if *token < 2 { "§".into() } else { chat.tokenizer.id_to_token(*token).unwrap() };
    assert_eq!(tokens.iter().map(spell).collect::<String>(), "§system:a</s>§\n§user:b</s><s>bot:c§\n§bot:<s>");
}

#[test]
fn a_cached_prefix_changes_no_bit_of_a_reply() {
    let (warm, shared) = (tiny::folder(1), "the quick brown fox jumps over the lazy dog ".repeat(2));
    let entropies = |folder: &Path, prompt: &str| {
        let call = call(prompt);
        agent(folder, json!({"temperature": 2})).call(&call).unwrap();
        call.finish().events
    };
    for length in [88, 88, 59, 60, 61, 62, 12, 36] {
        let prompt = &shared[..length];
        let fresh = entropies(tiny::folder(1).path(), prompt);
        assert!(matches!(fresh.last(), Some(Event::Entropy { tokens }) if !tokens.is_empty()));
        assert_eq!(entropies(warm.path(), prompt), fresh);
    }
}

#[test]
fn a_seed_repeats_its_reply_and_another_seed_or_attempt_does_not() {
    let folder = tiny::folder(1);
    let agent = agent(folder.path(), json!({"temperature": 1, "retry_temperature": 1}));
    let reply = |seed: u32, attempt: u32| {
        let mut call = call("hello");
        (call.seed, call.attempt) = (seed, attempt);
        agent.call(&call).unwrap()
    };
    assert_eq!(reply(1, 1), reply(1, 1));
    assert_ne!(reply(1, 1), reply(2, 1));
    assert_ne!(reply(1, 1), reply(1, 2));
}

#[test]
fn a_reply_begins_with_the_prefill_and_ends_before_a_stop_string() {
    let folder = tiny::folder(1);
    let whole = agent(folder.path(), json!({"prefill": "so"})).call(&call("hello")).unwrap();
    let written = whole.strip_prefix("so").unwrap();
    let stop = &written[3..5];
    let cut = agent(folder.path(), json!({"prefill": "so", "stop": ["so", stop]})).call(&call("hello"));
    assert_eq!(cut.unwrap(), format!("so{}", &written[..written.find(stop).unwrap()]));
}

#[test]
fn other_stages_get_no_prefill_unless_they_are_named() {
    let (folder, mut judging) = (tiny::folder(1), call("hello"));
    judging.stage = "judge";
    let reply = |settings: Value| agent(folder.path(), settings).call(&judging).unwrap();
    assert_eq!(reply(json!({"prefill": "select", "system": "sql", "stop": ["a"], "max_tokens": 1})), reply(json!({})));
    assert!(reply(json!({"prefill": "select", "stages": ["judge"]})).starts_with("select"));
}

#[test]
fn a_call_accounts_for_its_tokens_and_its_waiting_and_shows_its_reply_grow() {
    let (folder, shown) = (tiny::folder(1), Mutex::new(Vec::new()));
    let watch = |activity: Activity<'_>| {
        if let Activity::Writing(text) = activity {
            shown.lock().unwrap().push(text.to_owned());
        }
    };
    let call = call("hello").watched_by(&watch);
    let reply = agent(folder.path(), json!({"max_tokens": 3})).call(&call).unwrap();
    let transcript = call.finish();
    assert_eq!(transcript.usage, Usage { cost_usd: None, input_tokens: Some(18), output_tokens: Some(3) });
    assert!(transcript.waited > Duration::ZERO);
    assert_eq!(transcript.events[0], Event::Notice { text: "max_tokens cut the reply at 3 tokens".into() });
    assert_eq!(*shown.lock().unwrap(), [&reply[..1], &reply[..2], &reply[..]]);
}

#[test]
fn a_call_ends_at_its_deadline_its_allowance_and_when_cancelled() {
    let folder = tiny::folder(1);
    let agent = agent(folder.path(), json!({}));
    let mut late = call("hello");
    late.limit = Duration::ZERO;
    assert_eq!(agent.call(&late), Err(late.out_of_time()));

    let mut poor = call("hello");
    poor.allowance.tokens = 20;
    assert!(matches!(agent.call(&poor), Err(Failure::Halted(Halt::Stopped(_)))));
    assert_eq!(poor.finish().usage.tokens(), Some(20));

    let stopped = call("hello");
    let cancel = stopped.shell.cancel.clone();
    let stop_when_writing = |activity: Activity<'_>| {
        if matches!(activity, Activity::Writing(_)) {
            cancel.end(Halt::Interrupted);
        }
    };
    assert_eq!(agent.call(&stopped.watched_by(&stop_when_writing)), Err(Halt::Interrupted.into()));
}

#[test]
fn a_prompt_over_the_context_fails_its_attempt_and_one_just_under_gets_what_is_left() {
    let folder = tiny::folder(1);
    let agent = agent(folder.path(), json!({}));
    for (letters, size) in [(243, "256 tokens, and"), (1_000_000, "1000000 bytes")] {
        let failure = agent.call(&call(&"a".repeat(letters)));
        assert!(matches!(&failure, Err(Failure::Attempt(reason)) if reason.contains(size)), "{failure:?}");
    }
    assert_eq!(agent.call(&call(&"a".repeat(242))).unwrap().len(), 1);
}

#[test]
fn a_model_that_cannot_run_is_refused_with_the_cause() {
    let config = |change: Value| ("config.json", merged(tiny::config(), change));
    for ((file, content), cause) in [
        (config(json!({"model_type": "gpt2"})), "its model_type is \"gpt2\""),
        (config(json!({"attention_bias": true})), "biases"),
        (config(json!({"num_key_value_heads": 0})), "sizes"),
        (config(json!({"rope_scaling": {"type": "yarn"}})), "yarn"),
        (config(json!({"num_hidden_layers": 3})), "model.layers.2.input_layernorm.weight is missing"),
        (config(json!({"intermediate_size": 32})), "has the shape [96, 64]"),
        (("tokenizer_config.json", json!({})), "no chat template"),
        (("tokenizer.json", json!([])), "tokenizer.json"),
        (("model-0.safetensors", json!("cut short")), "delete it"),
        (("model.safetensors.index.json", json!({"weight_map": {"a": "../b"}})), "no file of the model"),
    ] {
        let folder = tiny::folder(2);
        tiny::write_json(folder.path(), file, &content);
        let reason = reason(agent(folder.path(), json!({})).call(&call("hello")));
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn files_with_a_bom_and_crlf_give_the_same_reply() {
    let (clean, saved) = (tiny::folder(1), tiny::folder(1));
    let chat = std::fs::read_to_string(saved.path().join("tokenizer_config.json")).unwrap();
    let template = serde_json::from_str::<Value>(&chat).unwrap()["chat_template"].as_str().unwrap().to_owned();
    std::fs::write(saved.path().join("chat_template.jinja"), template).unwrap();
    for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"] {
        let text = std::fs::read_to_string(saved.path().join(file)).unwrap();
        std::fs::write(saved.path().join(file), format!("\u{FEFF}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
    }
    let reply = |folder: &Path| agent(folder, json!({})).call(&call("hello")).unwrap();
    assert_eq!(reply(saved.path()), reply(clean.path()));
}

#[test]
fn a_wrong_setting_is_found_before_anything_is_loaded() {
    for (settings, path) in [
        (json!({"model": "./missing"}), "model"),
        (json!({"model": "gpt2"}), "model"),
        (json!({"model": ""}), "model"),
        (json!({"revision": "../x"}), "revision"),
        (json!({"temperature": -1}), "temperature"),
        (json!({"top_p": 0}), "top_p"),
        (json!({"max_tokens": 0}), "max_tokens"),
        (json!({"stop": [";", ""]}), "stop.1"),
        (json!({"stages": ["anwser"]}), "stages.0"),
    ] {
        let error = build(&settings, tempfile::tempdir().unwrap().path()).err().unwrap();
        assert_eq!(error.path.join("."), path);
    }
}
