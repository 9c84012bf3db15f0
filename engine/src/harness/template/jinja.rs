//! The two things that are asked of minijinja, as values that can go to another process.

use std::collections::BTreeSet;

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use pipe_host::text;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The most steps that one rendering may take. Each 64 bytes of text count as one, which caps the output too.
const FUEL: u64 = 1_000_000;
const NAME: &str = "prompt";

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub source: String,
    pub context: Value,
    /// The context holds stand-ins, and only a fault that any context would meet counts.
    pub is_dry_run: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Rendered {
    pub text: String,
    /// After a dry run: the dotted names that the template looks up, less the built-in ones.
    pub names: BTreeSet<String>,
}

/// A line, and what is wrong there.
pub type Failure = (Option<usize>, String);

impl Job {
    pub fn run(&self) -> Result<Rendered, Failure> {
        let explain = |error: minijinja::Error| explain(&error, &self.source);
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        let undefined = if self.is_dry_run { UndefinedBehavior::Chainable } else { UndefinedBehavior::Strict };
        environment.set_undefined_behavior(undefined);
        environment.set_fuel(Some(FUEL));
        environment.set_debug(true);
        environment.add_template(NAME, &self.source).map_err(explain)?;
        let template = environment.get_template(NAME).map_err(explain)?;
        match template.render(minijinja::Value::from(Serde(&self.context))) {
            Ok(text) if !self.is_dry_run => Ok(Rendered { text, ..Rendered::default() }),
            Err(error) if !self.is_dry_run || is_permanent(error.kind()) => Err(explain(error)),
            _ => {
                let is_global =
                    |used: &str| environment.globals().any(|(global, _)| used.split('.').next() == Some(global));
                let names = template.undeclared_variables(true).into_iter().filter(|used| !is_global(used)).collect();
                Ok(Rendered { names, ..Rendered::default() })
            }
        }
    }

    /// Whether the template only inserts names and branches on them, so that nothing in it can nest or grow.
    pub fn is_simple(&self) -> bool {
        let is_words = |code: &str| {
            code.len() <= 100 && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" ._".contains(&byte))
        };
        let tags = |open: &'static str, close: &'static str| {
            let codes = self.source.match_indices(open).map(|(place, _)| &self.source[place + open.len()..]);
            codes.map(move |code| code.split_once(close).map(|(code, _)| code.trim_matches(['-', ' '])))
        };
        let is_branch = |code: &str| matches!(code.split(' ').next(), Some("if" | "elif" | "else" | "endif"));
        self.source.len() <= 32 << 10
            && tags("{%", "%}").nth(50).is_none()
            && tags("{%", "%}").all(|code| code.is_some_and(|code| is_words(code) && is_branch(code)))
            && tags("{{", "}}").all(|code| code.is_some_and(is_words))
    }
}

fn is_permanent(kind: ErrorKind) -> bool {
    use ErrorKind::{OutOfFuel, TemplateNotFound, UnknownFilter, UnknownMethod, UnknownTest};
    matches!(kind, UnknownFilter | UnknownTest | UnknownMethod | TemplateNotFound | OutOfFuel)
}

fn explain(error: &minijinja::Error, source: &str) -> Failure {
    let spot = error.range().and_then(|range| source.get(range)).map(|spot| text::headline(spot, 60));
    let message = match (error.kind(), error.detail(), spot) {
        (ErrorKind::OutOfFuel, ..) => "it takes more than the limit of a million steps or 64 MB of text".into(),
        (ErrorKind::UndefinedError, None, Some(spot)) => {
            format!("`{spot}` has no value; `| default(\"\")` gives it one")
        }
        (kind, Some(detail), _) => format!("{kind}: {detail}"),
        (kind, None, _) => kind.to_string(),
    };
    (error.line(), message)
}
