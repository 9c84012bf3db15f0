//! Finding the line of a key. The readers tell places only in errors, so the text is read again and stopped there.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{MERGE_KEY, looks_like_json};

/// How many keys of `path` the text has, and the line of the last of those.
pub fn line_of(text: &str, path: &[String]) -> Option<(usize, usize)> {
    let is_json = looks_like_json(text) && serde_json::from_str::<IgnoredAny>(text).is_ok();
    let find = |depth: usize, merged: bool| {
        let found = Cell::new(false);
        let seek = Seek { path: &path[..depth], merged, in_merge: false, found: &found };
        let line = if is_json {
            seek.deserialize(&mut serde_json::Deserializer::from_str(text)).err()?.line()
        } else {
            seek.deserialize(serde_yaml::Deserializer::from_str(text).next()?).err()?.location()?.line()
        };
        found.get().then_some((depth, line))
    };
    (1..=path.len())
        .rev()
        .find_map(|depth| find(depth, false).or_else(|| text.contains(MERGE_KEY).then(|| find(depth, true))?))
}

#[derive(Clone, Copy)]
struct Seek<'a> {
    path: &'a [String],
    /// Whether to look behind merge keys too.
    merged: bool,
    in_merge: bool,
    found: &'a Cell<bool>,
}

impl Seek<'_> {
    fn inner(self) -> Self {
        Self { path: self.path.get(1..).unwrap_or_default(), in_merge: false, ..self }
    }

    fn stop<T, E: de::Error>(self) -> Result<T, E> {
        self.found.set(true);
        Err(E::custom("found"))
    }
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        // At the end of the path every kind of value fails: a scalar for its type, the others below.
        self.found.set(self.path.is_empty());
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a map or a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Some(wanted) = self.path.first() else { return self.stop() };
        for place in 0_usize.. {
            let item = if self.in_merge {
                items.next_element_seed(self)?
            } else if wanted.parse() == Ok(place) {
                items.next_element_seed(self.inner())?
            } else {
                items.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Some(wanted) = self.path.first() else { return self.stop() };
        while let Some(key) = entries.next_key_seed(Key(self))? {
            if key == *wanted {
                entries.next_value_seed(self.inner())?;
            } else if key == MERGE_KEY && self.merged {
                entries.next_value_seed(Self { in_merge: true, ..self })?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

struct Key<'a>(Seek<'a>);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<String, D::Error> {
        reader.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0.path == [key] { self.0.stop() } else { Ok(key.to_owned()) }
    }
}
