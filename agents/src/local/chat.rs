//! From a request to tokens, by the model's own chat template.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use pipe_host::{Context, Result};
use serde_json::json;
use tokenizers::Tokenizer;

use super::files::{Files, read_text};
use super::model::Request;

/// Marks where text is cut before it is tokenised. Unicode reserves this code point for such private use.
const CUT: char = '\u{FDD0}';
const TEMPLATE_FUEL: u64 = 1_000_000;
const TEMPLATE: &str = "chat template";

pub struct Chat {
    pub tokenizer: Tokenizer,
    /// The tokens that end a reply.
    pub ends: Vec<u32>,
    templates: Environment<'static>,
    special: Vec<String>,
}

impl Chat {
    pub fn load(files: &Files) -> Result<Self> {
        let mut tokenizer = read_text(&files.tokenizer)?.parse::<Tokenizer>().at("read", &files.tokenizer)?;
        tokenizer.with_padding(None).with_truncation(None).at("read", &files.tokenizer)?;
        let mut templates = environment(&files.template).doing("read the model's chat template")?;
        let mut ends = files.ends.clone();
        for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            let given = &files.tokenizer_config[name];
            let Some(token) = given.as_str().or(given["content"].as_str()) else { continue };
            templates.add_global(name, token.to_owned());
            ends.extend(tokenizer.token_to_id(token).filter(|_| name == "eos_token"));
        }
        let added = tokenizer.get_added_tokens_decoder().into_values();
        let special = added.filter(|token| token.special).map(|token| token.content).collect();
        Ok(Self { tokenizer, ends, templates, special })
    }

    /// The conversation up to the end of the prefill. Only the template can put a special token in it.
    pub fn encode(&self, request: &Request<'_>) -> Result<Vec<u32>> {
        let turns = request.system.map(|system| ("system", system)).into_iter().chain([("user", request.prompt)]);
        let messages: Vec<_> = turns.map(|(role, text)| json!({"role": role, "content": self.defuse(text)})).collect();
        let context = json!({"messages": messages, "add_generation_prompt": true, "tools": null, "documents": null});
        let rendered = self.templates.get_template(TEMPLATE).and_then(|template| template.render(Serde(&context)));
        let text = rendered.doing("apply the model's chat template")? + &self.defuse(request.prefill);
        let mut tokens = Vec::new();
        for part in text.split(CUT) {
            tokens.extend(self.tokenizer.encode_fast(part, false).doing("tokenise the prompt")?.get_ids());
        }
        Ok(tokens)
    }

    /// Cuts through every special token that a text spells, so that it is read as the letters that it is.
    fn defuse(&self, text: &str) -> String {
        let spelled: Vec<_> = self.special.iter().filter(|token| text.contains(*token)).collect();
        let mut defused = String::with_capacity(text.len());
        for (at, letter) in text.char_indices() {
            defused.push(letter);
            if spelled.iter().any(|token| text[at..].starts_with(*token)) {
                defused.push(CUT);
            }
        }
        defused
    }
}

/// Jinja as the transformers library sets it up. It has no clock, so a seed gives the same reply on every day.
fn environment(template: &str) -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(TEMPLATE_FUEL));
    environment.set_unknown_method_callback(python_method);
    environment.add_function("raise_exception", |message: String| -> Result<Value, Error> {
        Err(Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_template_owned(TEMPLATE, template.to_owned())?;
    Ok(environment)
}

/// The methods of Python's strings and dictionaries that chat templates call.
fn python_method(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value, Error> {
    let unknown = || Err(Error::from(ErrorKind::UnknownMethod));
    if value.kind() == ValueKind::Map {
        return match method {
            "items" => state.apply_filter("items", std::slice::from_ref(value)),
            "get" => {
                let (key, default): (Value, Option<Value>) = from_args(args)?;
                let found = Some(value.get_item(&key)?).filter(|found| !found.is_undefined());
                Ok(found.or(default).unwrap_or(Value::from(())))
            }
            _ => unknown(),
        };
    }
    let Some(text) = value.as_str() else { return unknown() };
    let first = args.first().and_then(Value::as_str);
    let stripped = |letter: char| first.map_or(letter.is_whitespace(), |letters| letters.contains(letter));
    match (method, first) {
        ("strip", _) => Ok(text.trim_matches(stripped).into()),
        ("lstrip", _) => Ok(text.trim_start_matches(stripped).into()),
        ("rstrip", _) => Ok(text.trim_end_matches(stripped).into()),
        ("startswith", Some(start)) => Ok(text.starts_with(start).into()),
        ("endswith", Some(end)) => Ok(text.ends_with(end).into()),
        ("split", Some(separator)) if args.len() == 1 => Ok(text.split(separator).map(Value::from).collect()),
        ("replace" | "lower" | "upper" | "title" | "capitalize", _) => {
            state.apply_filter(method, &[std::slice::from_ref(value), args].concat())
        }
        _ => unknown(),
    }
}
