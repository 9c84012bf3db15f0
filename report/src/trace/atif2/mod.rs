//! ATIF v2.0: JSON Lines, a record for each trajectory and step.
//!
//! What v2 has no field for travels in an extension: the fields of a step or a trajectory that would not come back as
//! they were. So a trace that is written and read again is the same trace.

mod events;
mod read;
mod write;

use serde_json::{Map, Value};

pub use read::read;
pub use write::write;

const KEPT: &str = "urn:pipe-harness:atif-v1";

/// Each by its name in v1 and in v2.
const METRICS: [(&str, &str); 7] = [
    ("prompt_tokens", "input_tokens"),
    ("completion_tokens", "output_tokens"),
    ("cached_tokens", "cache_read_tokens"),
    ("cost_usd", "cost_usd"),
    ("prompt_token_ids", "prompt_token_ids"),
    ("completion_token_ids", "completion_token_ids"),
    ("logprobs", "logprobs"),
];
const TOTALS: [(&str, &str); 5] = [
    ("total_prompt_tokens", "total_input_tokens"),
    ("total_completion_tokens", "total_output_tokens"),
    ("total_cached_tokens", "total_cache_read_tokens"),
    ("total_cost_usd", "total_cost_usd"),
    ("total_steps", "total_steps"),
];

/// Null where there are no fields.
fn object<K: Into<String>>(fields: impl IntoIterator<Item = (K, Value)>) -> Value {
    let fields = fields.into_iter().filter(|(_, value)| !value.is_null());
    let fields: Map<String, Value> = fields.map(|(name, value)| (name.into(), value)).collect();
    if fields.is_empty() { Value::Null } else { fields.into() }
}

/// Null where there are no items.
fn list(items: Vec<Value>) -> Value {
    if items.is_empty() { Value::Null } else { items.into() }
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
