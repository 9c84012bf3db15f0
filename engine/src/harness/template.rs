//! Prompts: minijinja, strict about unknown names, with values inserted as plain text.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::settings;
use super::yaml::Syntax;
use crate::{Error, Result, text};

const NAMES: [&str; 6] = ["signal", "question", "attempt", "vars", "task", "baseline"];
/// The most steps that one rendering may take. Each 64 bytes of text count as one, which caps the output too.
const FUEL: u64 = 1_000_000;
const NAME: &str = "prompt";
/// The most operators in a tag, and the most `elif`. Each takes minijinja one call deeper, with no limit of its own.
const LINKS: usize = 200;

#[derive(Debug, Clone)]
pub struct Template(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: String,
    environment: Environment<'static>,
    /// The dotted names that it looks up.
    names: BTreeSet<String>,
}

impl Template {
    pub(super) fn new(source: &str, extra_names: &[&str], vars: &Map<String, Value>) -> Result<Self, Syntax> {
        if source.trim().is_empty() {
            return Err(Syntax { line: None, message: "the template is empty".into() });
        }
        refuse_long_chains(source)?;
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        environment.set_debug(true);
        environment.add_template_owned(NAME, source.to_owned()).map_err(|error| explain(&error, source))?;
        let template = environment.get_template(NAME).map_err(|error| explain(&error, source))?;
        let names = template.undeclared_variables(true).into_iter().collect();
        let compiled = Compiled { source: source.to_owned(), environment, names };
        compiled.check_names(extra_names, vars)?;
        compiled.rehearse(vars)?;
        Ok(Self(Arc::new(compiled)))
    }

    /// Fails on what only the values can tell, such as a field that a task lacks.
    pub fn render(&self, context: &Value) -> Result<String> {
        render(&self.0.environment, context).map_err(|error| {
            let Syntax { line, message } = explain(&error, &self.0.source);
            let shown = self.0.source.lines().nth(line.unwrap_or(1).saturating_sub(1)).unwrap_or_default();
            Error::input(format!("cannot fill in the template `{}`: {message}", text::headline(shown, 100)))
        })
    }

    /// Whether it looks up `name`, or anything below it.
    pub fn mentions(&self, name: &str) -> bool {
        let rests = self.0.names.iter().filter_map(|used| used.strip_prefix(name));
        rests.into_iter().any(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub fn source(&self) -> String {
        self.0.source.clone()
    }
}

impl Compiled {
    fn check_names(&self, extra_names: &[&str], vars: &Map<String, Value>) -> Result<(), Syntax> {
        let known = || NAMES.iter().chain(extra_names).copied();
        let is_global = |name: &str| self.environment.globals().any(|(global, _)| global == name);
        for used in &self.names {
            let mut keys = used.split('.');
            let message = match (keys.next().unwrap_or_default(), keys.next()) {
                ("vars", Some(name)) if !vars.contains_key(name) && !self.is_optional(used) => {
                    settings::unknown("variable", name, vars.keys().map(String::as_str))
                }
                (name, _) if known().any(|known| known == name) || is_global(name) => continue,
                (name, _) if vars.contains_key(name) => format!("unknown name `{name}`; did you mean `vars.{name}`?"),
                (name, _) => settings::unknown("name", name, known()),
            };
            let in_tag = |line: &str| line.split('{').skip(1).any(|tag| tag.contains(used));
            return Err(Syntax { line: self.source.lines().position(in_tag).map(|index| index + 1), message });
        }
        Ok(())
    }

    /// Whether the template itself allows for `name` being absent.
    fn is_optional(&self, name: &str) -> bool {
        let packed: String = self.source.split_whitespace().collect();
        let guards = ["|default", "|d(", "isdefined", "isnotdefined", "isundefined"];
        packed.split(name).skip(1).any(|rest| guards.iter().any(|guard| rest.starts_with(guard)))
    }

    /// Filters and tests are looked up only as they run, so a rendering with stand-ins finds the unknown ones.
    fn rehearse(&self, vars: &Map<String, Value>) -> Result<(), Syntax> {
        let mut lenient = self.environment.clone();
        lenient.set_undefined_behavior(UndefinedBehavior::Chainable);
        let context = json!({"signal": "x", "question": "x", "attempt": 1, "vars": vars, "task": {}, "baseline": "x"});
        match render(&lenient, &context) {
            Err(error) if is_for_good(error.kind()) => Err(explain(&error, &self.source)),
            _ => Ok(()),
        }
    }
}

fn refuse_long_chains(source: &str) -> Result<(), Syntax> {
    const QUOTED: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#;
    const ASIDE: &str = r"\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw";
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let tag = format!(r"(?s){ASIDE}|\{{[{{%]((?:{QUOTED}|.)*?)(?:\}}\}}|%\}}|$)");
        let link = format!(r"(?s){QUOTED}|([-+*/%~|.(\[]|(?-u:\b)(?:not|and|or|if|is)(?-u:\b))");
        [tag, link].map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
    });
    // One this short cannot be at fault, and is spared building the patterns.
    if source.len() <= LINKS {
        return Ok(());
    }
    let ([tag, link], mut branches) = (&*PATTERNS, 0);
    for code in tag.captures_iter(source).filter_map(|tag| tag.get(1)) {
        branches += usize::from(code.as_str().trim_start_matches(['-', '+']).trim_start().starts_with("elif"));
        if branches > LINKS || link.captures_iter(code.as_str()).filter(|link| link.get(1).is_some()).count() > LINKS {
            let message = format!("a template may have up to {LINKS} operators in one tag, and {LINKS} `elif` in all");
            return Err(Syntax { line: Some(source[..code.start()].matches('\n').count() + 1), message });
        }
    }
    Ok(())
}

fn is_for_good(kind: ErrorKind) -> bool {
    use ErrorKind::{OutOfFuel, TemplateNotFound, UnknownFilter, UnknownMethod, UnknownTest};
    matches!(kind, UnknownFilter | UnknownTest | UnknownMethod | TemplateNotFound | OutOfFuel)
}

fn render(environment: &Environment<'_>, context: &Value) -> Result<String, minijinja::Error> {
    environment.get_template(NAME)?.render(minijinja::Value::from(Serde(context)))
}

fn explain(error: &minijinja::Error, source: &str) -> Syntax {
    let spot = error.range().and_then(|range| source.get(range)).map(|spot| text::headline(spot, 60));
    let message = match (error.kind(), error.detail(), spot) {
        (ErrorKind::OutOfFuel, ..) => "it takes more than the limit of a million steps or 64 MB of text".into(),
        (ErrorKind::UndefinedError, None, Some(spot)) => {
            format!("`{spot}` has no value; `| default(\"\")` gives it one")
        }
        (kind, Some(detail), _) => format!("{kind}: {detail}"),
        (kind, None, _) => kind.to_string(),
    };
    Syntax { line: error.line(), message }
}
