//! The keys of the harness file, with their types and choices.

use serde_json::Value;

use crate::ledger::{self, Names};
use crate::rig::Project;

struct Walk<'a> {
    definitions: &'a Value,
    /// The definitions that lead here, since a harness can hold harnesses.
    within: Vec<&'a str>,
    names: Names,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, path: &str, schema: &'a Value) {
        if let Some(name) = schema["$ref"].as_str().and_then(|link| link.rsplit('/').next()) {
            return self.follow(path, name);
        }
        let listed = |key: &str| schema[key].as_array().map_or(std::slice::from_ref(&schema[key]), Vec::as_slice);
        for kind in listed("type").iter().filter_map(Value::as_str).filter(|kind| *kind != "null") {
            self.names.insert(format!("{path}: {kind}"));
        }
        for choice in listed("enum").iter().chain(listed("const")).filter(|choice| !choice.is_null()) {
            self.names.insert(format!("{path} = {choice}"));
        }
        // An agent's settings depend on its kind.
        let kind = schema["properties"]["kind"]["const"].as_str();
        let path = kind.map_or(path.to_owned(), |kind| format!("{path}({kind})"));
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = listed("required").iter().any(|required| required == key);
            self.names.insert(format!("{path}.{key}{}", if is_required { "" } else { " is optional" }));
            self.visit(&format!("{path}.{key}"), property);
        }
        for (key, step) in [("items", "[]"), ("additionalProperties", ".*"), ("then", "")] {
            if schema[key].is_object() {
                self.visit(&format!("{path}{step}"), &schema[key]);
            }
        }
        for alternative in ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten() {
            self.visit(&path, alternative);
        }
    }

    /// Agents and criteria stand in many places, and are listed once under names of their own.
    fn follow(&mut self, path: &str, name: &'a str) {
        let shared = [("Agent", "AGENT"), ("Criterion", "CRITERION")].into_iter().find(|(own, _)| *own == name);
        self.names.extend(shared.map(|(_, label)| format!("{path}: {label}")));
        if !self.within.contains(&name) {
            self.within.push(name);
            self.visit(shared.map_or(path, |(_, label)| label), &self.definitions[name]);
            self.within.pop();
        }
    }
}

#[test]
fn the_harness_keys_hold() {
    let schema = Project::empty().pipe(&["schema", "--json"]).exits(0).one()["schema"].take();
    let mut walk = Walk { definitions: &schema["$defs"], within: Vec::new(), names: Names::new() };
    walk.visit("harness", &schema);
    ledger::hold("harness", &walk.names);
}
