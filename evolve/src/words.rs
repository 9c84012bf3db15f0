//! Values and shares, as a person reads them.

use pipe_engine::text;
use serde_json::Value;

/// A share as a whole percentage, with decimals where that would hide a small one.
pub fn percent(share: f64) -> String {
    let hundredths = share * 100.0;
    if hundredths != 0.0 && hundredths.abs() < 2.0 {
        format!("{}%", (hundredths * 100.0).round() / 100.0 + 0.0)
    } else {
        format!("{:.0}%", hundredths + 0.0)
    }
}

/// A setting's value, on one line that is safe to print.
pub fn value(value: &Value) -> String {
    match value {
        Value::Null => "its default".into(),
        Value::String(words) => text::headline(words, 40),
        other => text::headline(&other.to_string(), 40),
    }
}
