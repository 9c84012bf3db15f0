//! Reading one part of a harness into its type, as people write it.

use std::fmt::{self, Display};

use pipe_host::text;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, Unexpected, Visitor};
use serde_json::{Map, Value};

/// A setting that is wrong, and where it is among the settings that were being read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    /// Keys, and positions in lists.
    pub path: Vec<String>,
    pub message: String,
    /// The last key of `path` is one that the settings do not have.
    pub is_unknown_key: bool,
}

impl ConfigError {
    /// `path` is dotted, and empty for the settings as a whole.
    pub fn at(path: &str, message: impl Into<String>) -> Self {
        Self {
            path: path.split('.').filter(|key| !key.is_empty()).map(String::from).collect(),
            message: message.into(),
            is_unknown_key: false,
        }
    }

    /// The same fault, seen from one level further out.
    pub fn under(mut self, key: impl ToString) -> Self {
        self.path.insert(0, key.to_string());
        self
    }

    /// The same fault, seen from outside a dotted path.
    pub fn within(self, dotted: &str) -> Self {
        dotted.rsplit('.').fold(self, Self::under)
    }
}

impl Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(formatter, "{}: ", text::headline(&self.path.join("."), 120))?;
        }
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}

impl de::Error for ConfigError {
    fn custom<T: Display>(message: T) -> Self {
        Self::at("", message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "nothing".into(),
            Unexpected::Str(found) => format!("the text `{}`", text::headline(found, 60)),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "a map".into(),
            Unexpected::Bool(found) => format!("`{found}`"),
            Unexpected::Unsigned(found) => format!("`{found}`"),
            Unexpected::Signed(found) => format!("`{found}`"),
            Unexpected::Float(found) => format!("`{found:?}`"),
            other => other.to_string(),
        };
        Self::custom(format!("expected {}, found {found}", plain_words(&expected.to_string())))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(typed: &str, known: &'static [&'static str]) -> Self {
        Self::custom(unknown("value", typed, known.iter().copied()))
    }

    fn unknown_field(typed: &str, known: &'static [&'static str]) -> Self {
        Self { is_unknown_key: true, ..Self::custom(unknown("key", typed, known.iter().copied())) }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing"))
    }
}

/// Serde names Rust's types, which mean nothing in a YAML file.
fn plain_words(expected: &str) -> &str {
    match expected {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number, 0 or more",
        "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a string" | "path string" => "text",
        "a sequence" => "a list such as [a, b]",
        _ if expected.starts_with("struct ") => "a map of keys",
        _ if expected.starts_with("a nonzero") => "a whole number, 1 or more",
        _ => expected,
    }
}

/// "unknown {noun} `typed`", with the name that may have been meant, and all the known ones where they are few.
pub fn unknown<'a>(noun: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (typed, known) = (text::headline(typed, 60), Vec::from_iter(known));
    let mut message = format!("unknown {noun} `{typed}`");
    let nearest = text::nearest(&typed, known.iter().copied());
    message.extend(nearest.map(|nearest| format!("; did you mean `{nearest}`?")));
    match known.len() {
        0 => message + "; there are none here",
        1 if nearest.is_some() => message,
        1..=40 => format!("{message} (known: {})", known.join(", ")),
        _ => message,
    }
}

/// A boolean, or a word for one in any letter case.
pub fn boolean(value: &Value) -> Option<bool> {
    match value.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "on") => Some(true),
        Some("false" | "no" | "off") => Some(false),
        _ => value.as_bool(),
    }
}

/// Reads settings into a type that denies unknown fields.
///
/// Any scalar does for text, `yes` and `off` for booleans, any letter case for a choice, and an empty key for an
/// empty map or list.
pub fn read<T: DeserializeOwned>(settings: &Value) -> Result<T, ConfigError> {
    T::deserialize(Written(settings))
}

#[derive(Clone, Copy)]
struct Written<'a>(&'a Value);

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Written<'_> {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(whole)) => visitor.visit_i64(whole),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => visit_list(items, visitor),
            Value::Object(keys) => visitor.visit_map(Entries { rest: keys.iter(), current: None }),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match boolean(self.0) {
            Some(flag) => visitor.visit_bool(flag),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        // YAML reads 2e7 as a fraction.
        match self.0.as_f64().filter(|_| self.0.is_f64()).or_else(|| number_in(self.0)) {
            Some(number) if number.fract() == 0.0 && (0.0..1e19).contains(&number) => visitor.visit_u64(number as u64),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match number_in(self.0) {
            Some(number) => visitor.visit_f64(number),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.0 {
            Value::Bool(_) | Value::Number(_) => visitor.visit_string(self.0.to_string()),
            Value::Array(_) | Value::Object(_) => self.deserialize_any(visitor).map_err(|mut error| {
                error.message.push_str("; put text in quotes if it starts with `[` or `{` or holds `: `");
                error
            }),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, ConfigError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        if self.0.is_null() { visit_list(&[], visitor) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.0 {
            Value::Null => visitor.visit_map(Entries { rest: Map::new().iter(), current: None }),
            // Serde would take a list for a struct's fields in order.
            Value::Array(_) => Err(de::Error::invalid_type(Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        let typed = match self.0 {
            Value::Object(keys) if keys.len() == 1 => {
                let entries = Entries { rest: keys.iter(), current: None };
                return visitor.visit_enum(de::value::MapAccessDeserializer::new(entries));
            }
            Value::String(typed) => typed.clone(),
            Value::Bool(_) | Value::Number(_) => self.0.to_string(),
            _ => return Err(de::Error::custom(format!("expected one of {}", choices.join(", ")))),
        };
        // Tools that speak YAML 1.1 turn `off` into `false`.
        let same_switch = |choice: &str| boolean(self.0).is_some_and(|flag| boolean(&choice.into()) == Some(flag));
        let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(typed.trim()) || same_switch(choice));
        visitor.visit_enum(StrDeserializer::new(choice.copied().unwrap_or(&typed)))
    }

    forward!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_i32 deserialize_i64);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);

    serde::forward_to_deserialize_any! {
        i8 i16 bytes byte_buf unit unit_struct tuple tuple_struct ignored_any
    }
}

/// A number that is written as text: in quotes, or as 20_000_000.
fn number_in(value: &Value) -> Option<f64> {
    value.as_str()?.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}

fn visit_list<'de, V: Visitor<'de>>(items: &[Value], visitor: V) -> Result<V::Value, ConfigError> {
    let mut rest = Items(items.iter().enumerate());
    let list = visitor.visit_seq(&mut rest)?;
    match rest.0.next() {
        Some((taken, _)) => Err(de::Error::custom(format!("expected {}, found more", text::count(taken, "item")))),
        None => Ok(list),
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = ConfigError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ConfigError> {
        let Some((place, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Written(item)).map(Some).map_err(|error| error.under(place))
    }
}

struct Entries<'a> {
    rest: serde_json::map::Iter<'a>,
    current: Option<(&'a String, &'a Value)>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = ConfigError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ConfigError> {
        self.current = self.rest.next();
        let Some((key, _)) = self.current else { return Ok(None) };
        seed.deserialize(Written(&key.as_str().into())).map(Some).map_err(|error| error.under(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ConfigError> {
        let (key, value) = self.current.ok_or_else(|| ConfigError::at("", "a value has no key"))?;
        seed.deserialize(Written(value)).map_err(|error| error.under(key))
    }
}
