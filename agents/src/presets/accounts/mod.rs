//! For each CLI: which account it will use as the user has set it up, and what its private configuration must say.

pub mod claude;
pub mod codex;
pub mod gemini;
pub mod opencode;

use pipe_engine::agent::{Access, Login, User};
use serde_json::Value;

use crate::access::read_settings;

/// What the harness says of a CLI.
#[derive(Clone, Copy, Default)]
pub struct Choice<'a> {
    pub model: Option<&'a str>,
    pub args: &'a [String],
}

impl<'a> Choice<'a> {
    /// The values that `args` give an option, under any of its names.
    fn values(self, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.args.iter().enumerate().filter_map(move |(position, arg)| match arg.split_once('=') {
            Some((name, value)) if names.contains(&name) => Some(value),
            _ => self.args.get(position + 1).filter(|_| names.contains(&arg.as_str())).map(String::as_str),
        })
    }
}

/// A login by the first of `names` that is set.
fn by_key(user: &User, names: &[&str]) -> Option<Access> {
    let name = names.iter().find(|name| user.get(name).is_some())?;
    Some(Access { keys: user.variables(names), ..logged_in(Login::metered(format!("the key in {name}"))) })
}

fn logged_in(login: Login) -> Access {
    Access { login: Some(login), ..Access::default() }
}

fn project_settings(user: &User, path: &str) -> Value {
    user.project.as_ref().map(|project| read_settings(&project.join(path))).unwrap_or_default()
}
