//! One JSON Schema for the whole harness file, for editors.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::document::ENABLED;
use super::{AgentSpec, Registry, Spec};
use crate::block::BlockKind;

const SWITCH_WORDS: [&str; 4] = ["yes", "no", "on", "off"];

pub fn schema(registry: &Registry) -> Value {
    let settings = SchemaSettings::draft2020_12();
    let mut whole = json!({"$schema": settings.meta_schema, "title": "pipe harness"});
    let mut generator = settings.into_generator();
    let mut root = Spec::json_schema(&mut generator).to_value();
    let blocks: Map<String, Value> =
        registry.blocks.iter().map(|kind| (kind.name.to_owned(), block(kind, &mut generator))).collect();
    root["properties"]["blocks"] = json!({
        "description": "Absent or false: off. True or a map: on.",
        "type": ["object", "null"], "properties": blocks, "additionalProperties": false,
    });
    for section in &registry.sections {
        root["properties"][section.key] = (section.schema)(&mut generator).to_value();
    }
    root["properties"]["env"]["additionalProperties"] = json!({"type": ["string", "number", "boolean", "null"]});
    let agent = agent(registry, &mut generator);
    let mut definitions = generator.take_definitions(true);
    definitions.insert(AgentSpec::schema_name().into_owned(), agent);
    if let Some(Value::Array(forms)) =
        definitions.get_mut("Stages").and_then(|stages| stages.pointer_mut("/properties/question/anyOf"))
    {
        forms.push(json!({"type": "boolean"}));
    }
    root["$defs"] = definitions.into();
    super::document::merge(&mut whole, root);
    // What a file lacks may come from the one that it extends, or from its parent.
    loosen(&mut whole);
    whole.as_object_mut().map(|keys| keys.shift_remove("required"));
    whole
}

fn block(kind: &BlockKind, generator: &mut SchemaGenerator) -> Value {
    let mut map = inline(kind.schema, generator);
    map["properties"][ENABLED] = json!({"type": "boolean", "description": "False: off, with its settings kept."});
    let one = json!({"anyOf": [{"type": ["boolean", "null"]}, map]});
    if kind.family { json!({"type": ["object", "null"], "additionalProperties": one}) } else { one }
}

fn agent(registry: &Registry, generator: &mut SchemaGenerator) -> Value {
    let names: Vec<&str> = registry.agents.iter().map(|kind| kind.name).collect();
    let by_kind = registry.agents.iter().map(|kind| {
        let mut map = inline(kind.schema, generator);
        map["properties"]["kind"] = json!({"const": kind.name});
        json!({"if": {"properties": {"kind": {"const": kind.name}}, "required": ["kind"]}, "then": map})
    });
    let map = json!({"type": "object", "properties": {"kind": {"enum": names}}, "allOf": Vec::from_iter(by_kind)});
    json!({"description": "A kind of agent, or a map of its `kind` and its settings.", "anyOf": [{"enum": names}, map]})
}

/// The schema of a map of settings itself and no reference to it, so that a key can be added.
fn inline(schema: fn(&mut SchemaGenerator) -> Schema, generator: &mut SchemaGenerator) -> Value {
    let schema = schema(generator).to_value();
    let name = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
    let schema = name.and_then(|name| generator.definitions().get(name)).unwrap_or(&schema);
    if schema.is_object() { schema.clone() } else { json!({"type": "object"}) }
}

/// Allows what [`crate::config::settings::read`] does and people write: words for booleans, and empty keys.
fn loosen(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(loosen),
        Value::Object(keys) => {
            keys.iter_mut().filter(|(key, _)| *key != "default").for_each(|(_, inner)| loosen(inner));
            let mut types = match keys.get("type") {
                Some(Value::Array(types)) => types.clone(),
                Some(one @ Value::String(_)) => vec![one.clone()],
                _ => return,
            };
            let has = |name: &str| types.iter().any(|known| known == name);
            if has("boolean") && !has("string") {
                keys.insert("pattern".into(), format!("^({})$", SWITCH_WORDS.join("|")).into());
                types.push("string".into());
            } else if (has("object") || has("array")) && !has("null") && !keys.contains_key("required") {
                types.push("null".into());
            } else {
                return;
            }
            keys.insert("type".into(), types.into());
        }
        _ => {}
    }
}
