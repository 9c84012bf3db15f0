//! Where a model comes from, and which of its files are needed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pipe_engine::agent::{Call, Failure};
use pipe_engine::config::ConfigError;
use pipe_host::{Context, Result, text};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::config::Config;
use super::hub::{Hub, Repository};

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const TEMPLATE: &str = "chat_template.jinja";

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Folder(PathBuf),
    Hub { name: String, revision: String },
}

/// A model's small files, read, and where its large ones are.
pub struct Files {
    pub config: Config,
    /// The tokens that end a reply.
    pub ends: Vec<u32>,
    pub template: String,
    pub tokenizer_config: Value,
    pub tokenizer: PathBuf,
    pub weights: Vec<PathBuf>,
}

/// Something that holds a model's files.
pub trait Store {
    /// The file, if it is on this machine already.
    fn at_hand(&self, file: &str) -> Option<PathBuf>;
    /// The file, if the model has it.
    fn fetch(&mut self, file: &str) -> Result<Option<PathBuf>, Failure>;
    /// Says that the model lacks something.
    fn lacks(&self, what: &str) -> Failure;

    /// As [`Self::fetch`], for a file that many models lack.
    fn optional(&mut self, file: &str) -> Result<Option<PathBuf>, Failure> {
        self.fetch(file)
    }

    fn require(&mut self, file: &str) -> Result<PathBuf, Failure> {
        self.fetch(file)?.ok_or_else(|| self.lacks(file))
    }
}

impl Store for &Path {
    fn at_hand(&self, file: &str) -> Option<PathBuf> {
        Some(self.join(file)).filter(|path| path.is_file())
    }

    fn fetch(&mut self, file: &str) -> Result<Option<PathBuf>, Failure> {
        Ok(self.at_hand(file))
    }

    fn lacks(&self, what: &str) -> Failure {
        Failure::Hard(format!("the model folder {} has no {what}", self.display()))
    }
}

impl Source {
    pub fn named(model: &str, revision: &str, harness_dir: &Path) -> Result<Self, ConfigError> {
        let folder = match (model.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => harness_dir.join(model),
        };
        if !model.is_empty() && folder.is_dir() {
            return Ok(Self::Folder(folder.canonicalize().unwrap_or(folder)));
        }
        if model.split('/').count() != 2 || !model.split('/').all(is_plain_name) {
            let message = format!("`{model}` is neither a folder nor a name on the Hugging Face hub, like owner/name");
            return Err(ConfigError::at("model", message));
        }
        if !revision.split('/').all(is_plain_name) {
            return Err(ConfigError::at("revision", format!("`{revision}` is no branch, tag or commit")));
        }
        Ok(Self::Hub { name: model.into(), revision: revision.into() })
    }

    /// Downloads what is missing.
    pub fn files(&self, call: &Call<'_>) -> Result<Files, Failure> {
        match self {
            Self::Folder(folder) => Files::gather(&mut folder.as_path()),
            Self::Hub { name, revision } => {
                Files::gather(&mut Repository::open(&Hub::from_environment()?, name, revision, call))
            }
        }
    }

    /// What is wrong with a folder. Only a download could tell of a model on the hub.
    pub fn problem(&self) -> Option<String> {
        let Self::Folder(folder) = self else { return None };
        match Files::gather(&mut folder.as_path()) {
            Err(Failure::Hard(problem)) => Some(problem),
            Err(Failure::Halted(halt)) => Some(halt.to_string()),
            _ => None,
        }
    }
}

impl Files {
    /// Small files come first, so that a model that cannot run is refused before its weights are downloaded.
    pub fn gather(store: &mut impl Store) -> Result<Self, Failure> {
        let config_path = store.require(CONFIG)?;
        let config_json: Value = read_json(&config_path)?;
        let config = Config::read(&config_json).at("use", &config_path)?;
        let tokenizer_config: Value = read_json(&store.require("tokenizer_config.json")?)?;
        let template = template(store, &tokenizer_config)?;
        let mut ends = end_tokens(&config_json);
        if let Some(path) = store.optional("generation_config.json")? {
            ends.extend(end_tokens(&read_json(&path)?));
        }
        let tokenizer = store.require("tokenizer.json")?;
        Ok(Self { config, ends, template, tokenizer_config, tokenizer, weights: weights(store)? })
    }
}

fn end_tokens(config: &Value) -> Vec<u32> {
    let given = &config["eos_token_id"];
    let ids = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()).collect()
}

fn template(store: &mut impl Store, tokenizer_config: &Value) -> Result<String, Failure> {
    let inline = match &tokenizer_config["chat_template"] {
        Value::Array(named) => {
            named.iter().find(|one| one["name"] == "default").and_then(|one| one["template"].as_str())
        }
        other => other.as_str(),
    };
    if let (Some(inline), None) = (inline, store.at_hand(TEMPLATE)) {
        return Ok(inline.into());
    }
    let path = store.fetch(TEMPLATE)?;
    Ok(read_text(&path.ok_or_else(|| store.lacks("chat template; choose the model's chat or instruct version"))?)?)
}

fn weights(store: &mut impl Store) -> Result<Vec<PathBuf>, Failure> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }

    let single = if store.at_hand(INDEX).is_some() { store.at_hand(WEIGHTS) } else { store.fetch(WEIGHTS)? };
    if let Some(single) = single {
        return Ok(vec![single]);
    }
    let path = store.fetch(INDEX)?.ok_or_else(|| store.lacks("weights in the safetensors format"))?;
    let shards: BTreeSet<String> = read_json::<Index>(&path)?.weight_map.into_values().collect();
    if let Some(odd) = shards.iter().find(|shard| !is_plain_name(shard)) {
        return Err(Failure::Hard(format!("{} names {odd:?}, which is no file of the model", path.display())));
    }
    shards.iter().map(|shard| store.require(shard)).collect()
}

/// Whether a name means the same as one part of a path and of a URL.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(text::decode(&std::fs::read(path).at("read", path)?))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).at("read", path)
}
