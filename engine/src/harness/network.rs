//! The key `workspace.network`.

use pipe_host::sandbox::Host;
use schemars::JsonSchema;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

const OPEN: &str = "open";

/// More hosts, as `example.com`, `*.example.com` or `localhost:5432`; or `open`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Network {
    Open(Open),
    Hosts(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Open {
    Open,
}

impl Default for Network {
    fn default() -> Self {
        Self::Hosts(Vec::new())
    }
}

impl Network {
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open(_))
    }

    pub fn hosts(&self) -> &[String] {
        match self {
            Self::Open(_) => &[],
            Self::Hosts(hosts) => hosts,
        }
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Network {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a list of hosts, or `open`")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Self, E> {
        let is_open = word.eq_ignore_ascii_case(OPEN);
        is_open
            .then_some(Self::Open(Open::Open))
            .ok_or_else(|| E::custom(format!("expected `open`, or a list such as [{word}]")))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let mut hosts = Vec::new();
        while let Some(host) = items.next_element::<String>()? {
            if host.eq_ignore_ascii_case(OPEN) {
                return Err(de::Error::custom("`open` stands alone, as in `network: open`"));
            }
            host.parse::<Host>().map_err(de::Error::custom)?;
            hosts.push(host);
        }
        Ok(Self::Hosts(hosts))
    }
}
