//! A real Llama model that is tiny and untrained: one token a letter, with weights from a formula.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use serde_json::{Value, json};

const SPECIAL: [&str; 2] = ["<s>", "</s>"];
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz<>/: \n";
const TEMPLATE: &str = "{% for message in messages %}
    {% if message.get('role') == 'tool' %}{{ raise_exception('no tools') }}{% endif %}
{{ bos_token + message.role + ':' + message.content.strip() + eos_token }}
{% endfor %}
{% if add_generation_prompt %}{{ bos_token }}bot:{% endif %}";

/// Grouped keys, and a rope whose waves fall on both sides of the llama3 scaling and within it.
pub fn config() -> Value {
    json!({
        "model_type": "llama", "vocab_size": 34, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256, "rms_norm_eps": 1e-5,
        "tie_word_embeddings": false, "rope_theta": 1000.0,
        "rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
                         "original_max_position_embeddings": 64},
    })
}

fn tensors() -> Vec<(String, Tensor)> {
    let mut shapes = vec![("model.embed_tokens".to_owned(), vec![34, 64]), ("lm_head".into(), vec![34, 64])];
    shapes.push(("model.norm".into(), vec![64]));
    for layer in 0..2 {
        let modules: [(&str, &[usize]); 9] = [
            ("input_layernorm", &[64]),
            ("post_attention_layernorm", &[64]),
            ("self_attn.q_proj", &[64, 64]),
            ("self_attn.k_proj", &[32, 64]),
            ("self_attn.v_proj", &[32, 64]),
            ("self_attn.o_proj", &[64, 64]),
            ("mlp.gate_proj", &[96, 64]),
            ("mlp.up_proj", &[96, 64]),
            ("mlp.down_proj", &[64, 96]),
        ];
        shapes.extend(modules.map(|(module, shape)| (format!("model.layers.{layer}.{module}"), shape.to_vec())));
    }
    let fill = |(module, shape): (String, Vec<usize>)| {
        let name = format!("{module}.weight");
        let (salt, centre) = (name.bytes().map(usize::from).sum::<usize>(), if shape.len() == 1 { 1.0 } else { 0.0 });
        let value = |at: usize| centre + (((at + salt).pow(3) % 10_007 % 65) as f32 - 32.0) / 128.0;
        let values = Tensor::from_vec((0..shape.iter().product()).map(value).collect(), shape, &Device::Cpu);
        (name, values.unwrap().to_dtype(DType::BF16).unwrap())
    };
    shapes.into_iter().map(fill).collect()
}

fn tokenizer() -> Value {
    let names = SPECIAL.map(String::from).into_iter().chain(LETTERS.chars().map(String::from));
    let special = |id: usize| {
        json!({"id": id, "content": SPECIAL[id], "special": true, "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false})
    };
    json!({
        "version": "1.0", "added_tokens": [special(0), special(1)], "decoder": {"type": "Fuse"},
        "model": {"type": "BPE", "vocab": names.zip(0..).collect::<HashMap<_, u32>>(), "merges": []},
    })
}

pub fn write_json(folder: &Path, name: &str, json: &Value) {
    std::fs::write(folder.join(name), json.to_string()).unwrap();
}

/// A folder with the model, its weights in so many files.
pub fn folder(shards: usize) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    write_json(path, "config.json", &config());
    write_json(path, "tokenizer.json", &tokenizer());
    let chat = json!({"chat_template": TEMPLATE, "bos_token": "<s>", "eos_token": {"content": "</s>"}});
    write_json(path, "tokenizer_config.json", &chat);
    let (tensors, mut index) = (tensors(), HashMap::new());
    for (number, part) in tensors.chunks(tensors.len().div_ceil(shards)).enumerate() {
        let file = if shards == 1 { "model.safetensors".into() } else { format!("model-{number}.safetensors") };
        candle_core::safetensors::save(&part.iter().cloned().collect(), path.join(&file)).unwrap();
        index.extend(part.iter().map(|(name, _)| (name, file.clone())));
    }
    if shards > 1 {
        write_json(path, "model.safetensors.index.json", &json!({"weight_map": index}));
    }
    folder
}
