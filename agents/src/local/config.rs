//! A model's `config.json`.

use std::f64::consts::TAU;

use serde::Deserialize;
use serde_json::Value;

/// Far above any real model's sizes, and low enough that products of them cannot overflow.
const LARGEST: usize = 1 << 24;

/// The shape of a Llama model.
#[derive(Debug, Clone)]
pub struct Config {
    pub vocabulary: usize,
    pub width: usize,
    pub feed_forward: usize,
    pub layers: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
    /// The most tokens of a prompt and its reply.
    pub context: usize,
    pub norm_epsilon: f32,
    pub tied_embeddings: bool,
    /// The angle that each pair of a head's dimensions turns by from one position to the next.
    pub frequencies: Vec<f32>,
}

#[derive(Deserialize)]
struct Written {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: Option<usize>,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
}

impl Config {
    pub fn read(json: &Value) -> Result<Self, String> {
        check_architecture(json)?;
        let written = Written::deserialize(json).map_err(|cause| cause.to_string())?;
        let heads = written.num_attention_heads;
        let mut config = Self {
            vocabulary: written.vocab_size,
            width: written.hidden_size,
            feed_forward: written.intermediate_size,
            layers: written.num_hidden_layers,
            heads,
            key_heads: written.num_key_value_heads.unwrap_or(heads),
            head_width: written.head_dim.unwrap_or(written.hidden_size / heads.max(1)),
            context: written.max_position_embeddings.unwrap_or(2048),
            norm_epsilon: written.rms_norm_eps.unwrap_or(1e-6),
            tied_embeddings: written.tie_word_embeddings.unwrap_or(false),
            frequencies: Vec::new(),
        };
        let Self { vocabulary, width, feed_forward, layers, key_heads, head_width, context, .. } = config;
        let sizes = [vocabulary, width, feed_forward, layers, heads, key_heads, head_width, context];
        let in_range = sizes.iter().all(|size| (1..=LARGEST).contains(size));
        if !in_range || !heads.is_multiple_of(key_heads) || !head_width.is_multiple_of(2) {
            return Err("its sizes are not those of a Llama model".into());
        }
        config.frequencies = frequencies(json, head_width)?;
        Ok(config)
    }
}

fn check_architecture(json: &Value) -> Result<(), String> {
    let unlike = if json["model_type"] != "llama" {
        format!("its model_type is {}", json["model_type"])
    } else if json["hidden_act"].as_str().is_some_and(|activation| activation != "silu") {
        format!("its hidden_act is {}", json["hidden_act"])
    } else if json["attention_bias"] == true || json["mlp_bias"] == true {
        "its layers have biases".into()
    } else if !json["quantization_config"].is_null() {
        "its weights are quantised".into()
    } else {
        return Ok(());
    };
    Err(format!(
        "{unlike}, and the local agent runs only the plain Llama architecture; serve this model and use the api agent"
    ))
}

fn frequencies(json: &Value, head_width: usize) -> Result<Vec<f32>, String> {
    // Version 5 of transformers moved `rope_theta` and `rope_scaling` into `rope_parameters`.
    let rope = if json["rope_parameters"].is_object() { &json["rope_parameters"] } else { &json["rope_scaling"] };
    let theta = rope["rope_theta"].as_f64().or(json["rope_theta"].as_f64()).unwrap_or(10_000.0);
    let number =
        |key: &str| rope[key].as_f64().filter(|value| *value > 0.0).ok_or(format!("its rope scaling has no {key}"));
    let scale = |frequency: f64| match rope["rope_type"].as_str().or(rope["type"].as_str()).unwrap_or("default") {
        "default" => Ok(frequency),
        "linear" => Ok(frequency / number("factor")?),
        "llama3" => {
            // Fast waves stay, slow ones are stretched by the factor, and those between are blended.
            let turns = number("original_max_position_embeddings")? * frequency / TAU;
            let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            Ok(frequency * (kept + (1.0 - kept) / number("factor")?))
        }
        other => Err(format!("its rope scaling is {other:?}, and the local agent knows only linear and llama3")),
    };
    let pairs = (0..head_width).step_by(2);
    pairs.map(|pair| scale(theta.powf(-(pair as f64) / head_width as f64)).map(|scaled| scaled as f32)).collect()
}
