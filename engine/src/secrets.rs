//! Keeping secrets from commands, and their values out of all that is stored or shown.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;

/// Shorter values, such as `1` or `true`, would strike out ordinary text.
pub(crate) const SHORTEST: usize = 8;

pub type Environment = BTreeMap<OsString, OsString>;

pub fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.contains("PASSWORD") || ["_KEY", "_KEY_DATA", "_TOKEN", "_SECRET"].iter().any(|ending| name.ends_with(ending))
}

/// This process's environment, less what looks like a secret and is not `allowed`.
pub fn inherited(allowed: &[String]) -> Environment {
    let passes = |name: &str| !looks_secret(name) || allowed.iter().any(|allowed| allowed == name);
    std::env::vars_os().filter(|(name, _)| passes(&name.to_string_lossy())).collect()
}

/// The values to strike out, each with the mark that takes its place.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Every variable of this process that looks like a secret or is `named`.
    pub fn from_environment(named: &[String]) -> Self {
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if looks_secret(&name) || named.iter().any(|named| *named == name) {
                secrets.add(&name, &value.to_string_lossy());
            }
        }
        secrets
    }

    pub fn add(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if value.len() < SHORTEST {
            return;
        }
        // Agents report through JSON, where a value's quotes and line ends are escaped.
        let quoted = serde_json::Value::from(value).to_string();
        for form in [value, &quoted[1..quoted.len() - 1]] {
            if self.0.iter().all(|(known, _)| known != form) {
                self.0.push((form.to_owned(), format!("[secret {name}]")));
            }
        }
        // Longest first, as one value may hold another.
        self.0.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The secrets that `text` does not hold.
    pub fn absent_from(&self, text: &str) -> Self {
        Self(self.0.iter().filter(|(value, _)| !text.contains(value)).cloned().collect())
    }

    pub fn strike<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let replace = |text: Cow<'a, str>, (value, mark): &(String, String)| {
            if text.contains(value) { text.replace(value, mark).into() } else { text }
        };
        self.0.iter().fold(text.into(), replace)
    }

    pub fn strike_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let strike = |chunk: std::str::Utf8Chunk<'_>| [self.strike(chunk.valid()).as_bytes(), chunk.invalid()].concat();
        bytes.utf8_chunks().flat_map(strike).collect()
    }

    /// Strikes from every string in `value`.
    pub fn strike_json(&self, value: &mut serde_json::Value) {
        each_string(value, &|text| {
            if let Cow::Owned(struck) = self.strike(text) {
                *text = struck;
            }
        });
    }

    /// Undoes [`Self::strike_json`], for a stored harness or task that is to run again.
    pub fn restore_json(&self, value: &mut serde_json::Value) {
        each_string(value, &|text| {
            // Shortest first, so a value comes back as it is and not in its escaped form.
            for (value, mark) in self.0.iter().rev() {
                if text.contains(mark) {
                    *text = text.replace(mark, value);
                }
            }
        });
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.iter().map(|(_, mark)| mark)).finish()
    }
}

fn each_string(value: &mut serde_json::Value, change: &dyn Fn(&mut String)) {
    match value {
        serde_json::Value::String(text) => change(text),
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, change)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn names_look_secret_in_any_case() {
        assert!(
            ["OPENAI_API_KEY", "npm_token", "PGPASSWORD", "A_SECRET", "TLS_KEY_DATA"].into_iter().all(looks_secret)
        );
        assert!(!["KEYBOARD", "TOKENIZERS_PARALLELISM", "PATH"].into_iter().any(looks_secret));
    }

    #[test]
    fn values_are_struck_in_every_form_and_can_be_restored() {
        let mut secrets = Secrets::default();
        secrets.add("A", "abcdefgh");
        secrets.add("B", "abcdefgh\"ij");
        secrets.add("SHORT", "1");
        assert_eq!(secrets.strike(r#"1 abcdefgh"ij abcdefgh\"ij abcdefgh"#), "1 [secret B] [secret B] [secret A]");
        assert_eq!(secrets.strike_bytes(b"\xffabcdefgh\xff"), b"\xff[secret A]\xff");
        let original = json!({"run": ["x abcdefgh\"ij"]});
        let mut value = original.clone();
        secrets.strike_json(&mut value);
        assert_eq!(value, json!({"run": ["x [secret B]"]}));
        secrets.restore_json(&mut value);
        assert_eq!(value, original);
    }
}
