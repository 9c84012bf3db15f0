//! The fields of a JSON value and their types, as names for a ledger.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::ledger::Names;

/// Fields whose own keys are the user's or the harness schema's.
const OPAQUE: [&str; 10] =
    ["harness", "schema", "settings", "overrides", "replaces", "input", "value", "data", "hidden", "vars"];

#[derive(Default)]
pub struct Shapes(BTreeMap<String, Names>);

impl Shapes {
    pub fn add(&mut self, path: String, value: &Value) {
        let is_opaque = OPAQUE.iter().any(|field| path.ends_with(&format!(".{field}")));
        let kind = match value {
            Value::Null => None,
            Value::Bool(_) => Some("boolean"),
            Value::Number(_) => Some("number"),
            Value::String(_) => Some("string"),
            Value::Array(items) => {
                items.iter().for_each(|item| self.add(format!("{path}[]"), item));
                Some("array")
            }
            Value::Object(fields) => {
                for (name, field) in fields.iter().filter(|_| !is_opaque) {
                    self.add(format!("{path}.{name}"), field);
                }
                Some("object")
            }
        };
        self.0.entry(path).or_default().extend(kind.map(String::from));
    }

    /// A field that was only ever `null` has no type.
    pub fn names(&self) -> Names {
        let named = |(path, kinds): (&String, &Names)| match kinds.is_empty() {
            true => vec![path.clone()],
            false => kinds.iter().map(|kind| format!("{path}: {kind}")).collect(),
        };
        self.0.iter().flat_map(named).collect()
    }
}
