//! Prompts: minijinja, strict about unknown names, with values inserted as plain text.

mod jinja;
mod renderer;

use std::collections::BTreeSet;
use std::sync::Arc;

use pipe_host::{Error, OrRefused, Refusable, Result, text};
use serde_json::{Map, Value, json};

use crate::config::settings;
use crate::config::yaml::Syntax;
use jinja::{Failure, Job, Rendered};

const NAMES: [&str; 6] = ["signal", "question", "attempt", "vars", "task", "baseline"];

#[derive(Debug, Clone)]
pub struct Template(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: String,
    /// The dotted names that it looks up.
    names: BTreeSet<String>,
}

impl Template {
    pub(super) fn new(source: &str, extra_names: &[&str], vars: &Map<String, Value>) -> Result<Self, Syntax> {
        if source.trim().is_empty() {
            return Err(Syntax { line: None, message: "the template is empty".into() });
        }
        // Filters and tests are looked up only as they run, so a rendering with stand-ins finds the unknown ones.
        let context = json!({"signal": "x", "question": "x", "attempt": 1, "vars": vars, "task": {}, "baseline": "x"});
        let dry_run = run(&Job { source: source.to_owned(), context, is_dry_run: true });
        let dry_run = dry_run.map_err(|error| match error {
            OrRefused::Refused((line, message)) => Syntax { line, message },
            OrRefused::Failed(error) => Syntax { line: None, message: error.to_string() },
        });
        let compiled = Compiled { source: source.to_owned(), names: dry_run?.names };
        compiled.check_names(extra_names, vars)?;
        Ok(Self(Arc::new(compiled)))
    }

    /// Fails on what only the values can tell, such as a field that a task lacks.
    pub fn render(&self, context: &Value) -> Result<String> {
        let used = context.as_object().into_iter().flatten().filter(|(name, _)| self.0.source.contains(*name));
        let context = Value::Object(used.map(|(name, value)| (name.clone(), value.clone())).collect());
        let rendered = run(&Job { source: self.source(), context, is_dry_run: false });
        rendered.map(|rendered| rendered.text).on_refusal(|(line, message)| {
            let shown = self.0.source.lines().nth(line.unwrap_or(1).saturating_sub(1)).unwrap_or_default();
            Err(Error::input(format!("cannot fill in the template `{}`: {message}", text::headline(shown, 100))))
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
        for used in &self.names {
            let mut keys = used.split('.');
            let message = match (keys.next().unwrap_or_default(), keys.next()) {
                ("vars", Some(name)) if !vars.contains_key(name) && !self.is_optional(used) => {
                    settings::unknown("variable", name, vars.keys().map(String::as_str))
                }
                (name, _) if known().any(|known| known == name) => continue,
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
}

fn run(job: &Job) -> Result<Rendered, OrRefused<Failure>> {
    if job.is_simple() { job.run().map_err(OrRefused::Refused) } else { renderer::run(job) }
}
