//! Values, as a person reads them.

use pipe_host::text;
use serde_json::Value;

/// A setting's value, on one line that is safe to print.
pub fn value(value: &Value) -> String {
    match value {
        Value::Null => "its default".into(),
        Value::String(words) => text::headline(words, 40),
        other => text::headline(&other.to_string(), 40),
    }
}
