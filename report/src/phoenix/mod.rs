//! The phoenix report as one HTML file, with no script and nothing to fetch.

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use pipe_host::{Context, Result};
use serde_json::Value;

/// `data` has the `project`'s name, the `test` as its JSON line has it, and for each artifact the command to `accept`
/// its proposal.
pub fn page(data: &Value) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.render_str(include_str!("page.html"), minijinja::Value::from(Serde(data))).doing("make the report")
}
