//! Reading JSON and YAML so that a number which would lose digits, such as the version 3.10, stays the text it was.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::row;
use crate::config::yaml::{self, Syntax};

/// JSON without its comments, and with such numbers in quotes. Each line keeps its number.
pub(super) fn plain_json(text: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"//.*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("a valid pattern")
    });
    let is_changed = |token: &str| token.starts_with('/') || !token.starts_with('"') && loses_digits(token);
    if !TOKEN.find_iter(text).any(|token| is_changed(token.as_str())) {
        return text.into();
    }
    TOKEN.replace_all(text, |token: &Captures<'_>| match &token[0] {
        comment if comment.starts_with('/') => " ".to_owned() + &"\n".repeat(comment.matches('\n').count()),
        number if is_changed(number) => format!("\"{number}\""),
        other => other.to_owned(),
    })
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// A number with an exponent is what a program wrote, and is meant as a number.
fn loses_digits(typed: &str) -> bool {
    !typed.contains(['e', 'E'])
        && typed.parse::<serde_json::Number>().is_ok_and(|number| {
            let is_exact_enough =
                typed.len() > 16 && typed.contains('.') || number.to_string().contains('e') && typed.contains('.');
            number.to_string() != typed && !is_exact_enough
        })
}

pub(super) fn yaml(text: &str) -> Result<Value, Syntax> {
    let mut document = yaml::parse(text, &row::is_text)?;
    if has_number(&document) {
        let is_number = |path: &[String]| path.iter().try_fold(&document, below).is_some_and(Value::is_number);
        let typed = yaml::parse(text, &is_number)?;
        restore(&mut document, &typed);
    }
    Ok(document)
}

fn below<'a>(value: &'a Value, key: &String) -> Option<&'a Value> {
    value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
}

fn has_number(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_number),
        Value::Object(fields) => fields.values().any(has_number),
        other => other.is_number(),
    }
}

fn restore(value: &mut Value, typed: &Value) {
    match (value, typed) {
        (Value::Array(items), _) => items.iter_mut().enumerate().for_each(|(at, item)| restore(item, &typed[at])),
        (Value::Object(fields), _) => fields.iter_mut().for_each(|(key, field)| restore(field, &typed[key])),
        (number @ Value::Number(_), Value::String(text)) if loses_digits(text) || text.starts_with("0x") => {
            *number = typed.clone();
        }
        _ => {}
    }
}
