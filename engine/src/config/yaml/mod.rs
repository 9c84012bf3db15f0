//! YAML and JSON text as values, within limits, with repeated keys refused and merge keys applied.

mod lines;

use std::cell::{Cell, RefCell};
use std::fmt;

use pipe_host::text;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub use lines::line_of;

/// The deepest that maps and lists may nest.
const NESTING: usize = 64;
/// Aliases may expand a text to this many times its size, or to `EXPANDED_BYTES` if that is more.
const EXPANSION: usize = 8;
const EXPANDED_BYTES: usize = 8 << 20;
/// What a value counts for besides its text.
const VALUE_BYTES: usize = 16;
/// The most values in one text. Each takes up to a few hundred bytes of memory, however short it is.
pub const VALUES: usize = 2_000_000;
const MERGE_KEY: &str = "<<";

/// Text that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Syntax {
    pub line: Option<usize>,
    pub message: String,
}

/// Whether the scalar at a path is text whatever it looks like, so that `1.10` and `12e3` stay as typed.
pub type IsText<'a> = &'a dyn Fn(&[String]) -> bool;

/// Reads YAML. JSON is tried first, as YAML readers refuse its tabs and surrogate escapes.
pub fn parse(text: &str, is_text: IsText<'_>) -> Result<Value, Syntax> {
    let as_json = match looks_like_json(text).then(|| parse_json(text)) {
        Some(Ok(value)) => return Ok(value),
        Some(Err(syntax)) => Some(syntax),
        None => None,
    };
    let has_quoted_keys =
        text.trim_start_matches(|letter: char| letter.is_whitespace() || "[{".contains(letter)).starts_with('"');
    parse_yaml(text, is_text)
        .map_err(|as_yaml| as_json.filter(|it| has_quoted_keys || it.line > as_yaml.line).unwrap_or(as_yaml))
}

pub fn parse_json(text: &str) -> Result<Value, Syntax> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = Reading::of(text, &|_| false).deserialize(&mut reader).and_then(|value| reader.end().map(|()| value));
    value.map_err(|error| Syntax { line: Some(error.line().max(1)), message: without_place(&error.to_string()) })
}

fn looks_like_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

fn parse_yaml(text: &str, is_text: IsText<'_>) -> Result<Value, Syntax> {
    refuse_deep_brackets(text)?;
    refuse_crowds(text)?;
    if let Some(place) = text.find(|letter: char| letter.is_control() && !"\t\n\r\u{85}".contains(letter)) {
        let line = Some(text[..place].matches('\n').count() + 1);
        return Err(Syntax { line, message: "this is no text: it holds a control character".into() });
    }
    let (reading, mut found) = (Reading::of(text, is_text), Value::Null);
    for document in serde_yaml::Deserializer::from_str(text) {
        match reading.deserialize(document).map_err(|error| explain(&error, text, &reading))? {
            Value::Null => {}
            value if found.is_null() => found = value,
            _ => {
                let line = text.lines().enumerate().skip(1).find(|(_, line)| line.starts_with("---"));
                let message = "there is more than one YAML document; remove the `---` between them".into();
                return Err(Syntax { line: line.map(|(index, _)| index + 1), message });
            }
        }
    }
    Ok(found)
}

/// The YAML scanner takes quadratic time over open brackets, before any limit on nesting is reached.
fn refuse_deep_brackets(text: &str) -> Result<(), Syntax> {
    let mut open = 0_usize;
    for (index, line) in text.lines().enumerate() {
        // No bracket spans an item of a block list, so any still open were in text.
        if line.trim_start().starts_with("- ") {
            open = 0;
        }
        for byte in line.bytes() {
            open = (open + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
            if open > NESTING * 16 {
                return Err(Syntax { line: Some(index + 1), message: too_deep() });
            }
        }
    }
    Ok(())
}

/// The YAML reader holds the whole text as events before it gives the first, so they are counted from above.
fn refuse_crowds(text: &str) -> Result<(), Syntax> {
    // The last two bytes start YAML's other line ends, NEL and those of Unicode.
    let starts_value = |pair: &&[u8]| {
        matches!(pair, [b',' | b'[' | b'{', _] | [b':' | b'-' | b'?', b' ' | b'\t' | b'\n' | 0xc2 | 0xe2])
    };
    if text.len() > VALUES && text.as_bytes().windows(2).filter(starts_value).nth(VALUES).is_some() {
        let message = format!("as YAML it may have up to {VALUES} keys, items, commas and brackets, in its texts too");
        return Err(Syntax { line: None, message });
    }
    Ok(())
}

pub fn too_many() -> String {
    format!("it has more than the limit of {VALUES} values")
}

fn too_deep() -> String {
    format!("maps and lists nest deeper than the limit of {NESTING}")
}

fn too_wide() -> String {
    format!("aliases expand past the limit of {} MiB or {EXPANSION} times the file", EXPANDED_BYTES >> 20)
}

fn explain(error: &serde_yaml::Error, text: &str, reading: &Reading<'_>) -> Syntax {
    let said = without_place(&error.to_string());
    let mut line = error.location().map(|place| place.line().min(text.lines().count()).max(1));
    let shown = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
    let message = if let Some(refusal) = reading.refusal.take() {
        refusal
    } else if said.contains("repetition limit") {
        line = text.lines().position(|line| line.contains('*')).map(|index| index + 1);
        too_wide()
    } else if let Some(index) = text.lines().take(line.unwrap_or(0)).position(|line| line.contains(":\u{a0}")) {
        // The reader stumbles only on the next key.
        line = Some(index + 1);
        "a key's `:` needs a space after it".into()
    } else if shown.trim_start_matches(' ').starts_with('\t') {
        "YAML is indented with spaces, and this line has a tab".into()
    } else if said.contains("mapping values are not allowed") {
        format!("{said}; check the indentation, and put text that holds `: ` in quotes")
    } else if shown.contains(": {{") || shown.contains(": {%") {
        QUOTE_TEMPLATES.into()
    } else if shown.contains(": *") || shown.contains("- *") || shown.contains("[*") {
        format!("{said}; put text that starts with `*` in quotes")
    } else {
        said
    };
    Syntax { line, message }
}

const QUOTE_TEMPLATES: &str = "YAML reads a leading `{` as a map; put a template in quotes";

/// Drops the reader's first "at line 3 column 7", as the error names the line itself.
fn without_place(message: &str) -> String {
    match message.split_once(" at line ") {
        Some((cause, rest)) => format!("{cause}{}", rest.find(", ").map_or("", |comma| &rest[comma..])),
        None => message.to_owned(),
    }
}

struct Reading<'a> {
    is_text: IsText<'a>,
    path: RefCell<Vec<String>>,
    room: Cell<usize>,
    values: Cell<usize>,
    /// The cause in our own words, which the reader would wrap in a path and a place.
    refusal: Cell<Option<String>>,
}

impl<'a> Reading<'a> {
    fn of(text: &str, is_text: IsText<'a>) -> Self {
        let room = Cell::new(EXPANDED_BYTES.max(text.len() * EXPANSION + VALUE_BYTES));
        Self { is_text, path: RefCell::default(), room, values: Cell::default(), refusal: Cell::default() }
    }

    fn refuse<E: de::Error>(&self, message: impl Into<String>) -> E {
        let message = message.into();
        self.refusal.set(Some(message.clone()));
        E::custom(message)
    }

    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        self.room.set(self.room.get().checked_sub(bytes).ok_or_else(|| self.refuse::<E>(too_wide()))?);
        Ok(())
    }

    fn below<T, E: de::Error>(&self, key: String, read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.path.borrow().len() >= NESTING {
            return Err(self.refuse(too_deep()));
        }
        self.path.borrow_mut().push(key);
        let value = read();
        self.path.borrow_mut().pop();
        value
    }
}

impl<'de> DeserializeSeed<'de> for &Reading<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        self.spend(VALUE_BYTES)?;
        if self.values.replace(self.values.get() + 1) >= VALUES {
            return Err(self.refuse(too_many()));
        }
        let is_text = {
            let path = self.path.borrow();
            path.last().is_some_and(|key| key != MERGE_KEY) && (self.is_text)(&path)
        };
        if is_text { reader.deserialize_option(self) } else { reader.deserialize_any(self) }
    }
}

macro_rules! scalars {
    ($($method:ident $kind:ty => $value:expr;)*) => {$(
        fn $method<E: de::Error>(self, found: $kind) -> Result<Value, E> {
            Ok($value(found))
        }
    )*};
}

impl<'de> Visitor<'de> for &Reading<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("text")
    }

    scalars! {
        visit_bool bool => Value::from;
        visit_u64 u64 => Value::from;
        visit_i64 i64 => Value::from;
        visit_u128 u128 => |huge: u128| Value::from(huge.to_string());
        visit_i128 i128 => |huge: i128| Value::from(huge.to_string());
        visit_f64 f64 => |number: f64| if number.is_finite() { number.into() } else { number.to_string().into() };
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.spend(text.len()).map(|()| text.into())
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_str(self)
    }

    // Dropping the tag would turn `run: ! grep x` into its opposite.
    fn visit_enum<A: de::EnumAccess<'de>>(self, _: A) -> Result<Value, A::Error> {
        Err(self.refuse("YAML reads a leading `!` as a tag; put the text in quotes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = self.below(items.len().to_string(), || list.next_element_seed(self))? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut keys = Map::new();
        while let Some(key) = entries.next_key_seed(NewKey { reading: self, keys: &keys })? {
            let value = self.below(key.clone(), || entries.next_value_seed(self))?;
            keys.insert(key, value);
        }
        let merged = match keys.shift_remove(MERGE_KEY) {
            Some(Value::Array(maps)) => maps,
            other => Vec::from_iter(other),
        };
        for map in merged {
            let Value::Object(map) = map else { return Err(self.refuse("`<<` takes a map or a list of maps")) };
            for (key, value) in map {
                keys.entry(key).or_insert(value);
            }
        }
        Ok(Value::Object(keys))
    }
}

/// A key that its map does not have yet. It fails while the reader is on it, so that the line is the key's own.
struct NewKey<'a> {
    reading: &'a Reading<'a>,
    keys: &'a Map<String, Value>,
}

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<String, D::Error> {
        reader.deserialize_str(self)
    }
}

impl Visitor<'_> for NewKey<'_> {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.keys.contains_key(key) {
            let key = text::headline(key, 60);
            return Err(self.reading.refuse(format!("the key `{key}` is repeated; keep one, or join the two")));
        }
        self.reading.spend(key.len()).map(|()| key.to_owned())
    }
}
