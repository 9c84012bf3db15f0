//! Keeping credentials from commands, and secret values out of all that is stored or shown.

mod env_files;
mod environment;
mod randomness;
mod sealed;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;

use serde_json::Value;

pub use env_files::is_env_file;
pub use environment::{Environment, inherited, withheld, withheld_hint};

/// How the mark that takes a secret's place begins. A label and `]` follow.
const MARK: &str = "[secret ";

/// What to redact.
#[derive(Clone, Default)]
pub struct Secrets {
    /// This machine's own secrets, the longest first, as one may hold another. No two share a label.
    known: Vec<Secret>,
    /// Whether text that only has the shape of a secret is redacted too.
    by_shape: bool,
}

#[derive(Clone)]
struct Secret {
    label: String,
    value: String,
}

impl Secrets {
    /// The secrets in this process's environment, and all that has the shape of one. The `named` variables are
    /// credentials whatever they are called.
    pub fn from_environment(named: &[String]) -> Self {
        let mut secrets = Self { known: Vec::new(), by_shape: true };
        let credentials = environment::credentials();
        // Sorted, so that a value which two variables hold gets the same label each time.
        for name in BTreeSet::from_iter(credentials.keys().map(AsRef::as_ref).chain(named.iter().map(OsStr::new))) {
            let value = std::env::var_os(name).unwrap_or_default();
            secrets.add_variable(&name.to_string_lossy(), &value.to_string_lossy(), named);
        }
        secrets
    }

    /// Adds what is secret in a variable: all of it, a part such as the password of a URL, or nothing.
    pub fn add_variable(&mut self, name: &str, value: &str, named: &[String]) {
        let is_named = named.iter().any(|named| named == name);
        for secret in environment::secrets_in(name, value, is_named) {
            self.insert(name, secret);
        }
    }

    /// Adds a credential, unless its value is a word.
    pub fn add(&mut self, name: &str, value: &str) {
        self.add_variable(name, value, &[name.to_owned()]);
    }

    fn insert(&mut self, name: &str, value: &str) {
        // Agents report through JSON, and a driver prints the password of a URL decoded.
        let quoted = Value::from(value).to_string();
        let decoded = percent_encoding::percent_decode_str(value).decode_utf8().unwrap_or(value.into());
        for form in [value, &quoted[1..quoted.len() - 1], &decoded] {
            if form.len() >= randomness::SHORTEST && self.known.iter().all(|known| known.value != form) {
                let mut labels = (1..).map(|copy| if copy == 1 { name.to_owned() } else { format!("{name} {copy}") });
                let label = labels.find(|label| self.value_of(label).is_none()).unwrap_or_default();
                let place = self.known.partition_point(|known| known.value.len() >= form.len());
                self.known.insert(place, Secret { label, value: form.to_owned() });
            }
        }
    }

    fn value_of(&self, label: &str) -> Option<&str> {
        self.known.iter().find(|known| known.label == label).map(|known| known.value.as_str())
    }

    /// Whether this machine has no secret of its own.
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// This machine's own secrets, each with its label.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.known.iter().map(|known| (known.label.as_str(), known.value.as_str()))
    }

    /// The length of the longest of them.
    pub fn longest(&self) -> usize {
        self.known.first().map_or(0, |known| known.value.len())
    }

    /// The label of one of this machine's secrets that `bytes` hold. Shapes do not count: a test may need a made-up key.
    pub fn found_in(&self, bytes: &[u8]) -> Option<&str> {
        let is_held = |known: &&Secret| memchr::memmem::find(bytes, known.value.as_bytes()).is_some();
        self.known.iter().find(is_held).map(|known| known.label.as_str())
    }

    /// This machine's own secrets alone, for text that is still to be worked with.
    pub fn without_shapes(&self) -> Self {
        Self { known: self.known.clone(), by_shape: false }
    }

    /// Those of this machine's secrets that `text` does not hold.
    pub fn absent_from(&self, text: &str) -> Self {
        let known = self.known.iter().filter(|known| !text.contains(&known.value)).cloned().collect();
        Self { known, by_shape: false }
    }

    /// `text` with a mark in the place of each secret.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.known.iter().fold(text.into(), |text, known| known.redact(text));
        if self.by_shape { shapes::redact(text) } else { text }
    }

    /// Redacts every string in `value`.
    pub fn redact_json(&self, value: &mut Value) {
        each_string(value, &mut |text| {
            if let Cow::Owned(redacted) = self.redact(text) {
                *text = redacted;
            }
        });
    }
}

impl Secret {
    fn redact<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        if text.contains(&self.value) {
            text.replace(&self.value, &format!("{MARK}{}]", self.label)).into()
        } else {
            text
        }
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.known.iter().map(|known| &known.label)).finish()
    }
}

pub fn each_string(value: &mut Value, change: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, change)),
        _ => {}
    }
}
