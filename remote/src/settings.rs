//! The `workers` key.

use std::fmt;
use std::path::PathBuf;

use pipe_engine::harness::{ConfigError, Harness, Section, settings};
use pipe_engine::run::workers;
use pipe_engine::run::workers::KEY;
use pipe_host::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub const SECTION: Section = Section {
    commands: |_| Vec::new(),
    key: KEY,
    schema: Option::<WorkerSettings>::json_schema,
    validate: |keys| WorkerSettings::read(keys).map(drop),
};
pub const DEFAULT_QUEUE: &str = "pipe";
const S3: &str = "s3://";

/// Sends trials, rebuilds and a batch's runs to `pipe worker`s. It is no part of what is measured.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Workers")]
pub struct WorkerSettings {
    /// The Temporal server, as HOST:PORT.
    pub temporal: String,
    /// Temporal's namespace. Absent: TEMPORAL_NAMESPACE, or else `default`.
    #[serde(default)]
    pub namespace: Option<String>,
    /// The task queue that the workers take from.
    #[serde(default = "default_queue")]
    pub queue: String,
    /// Where files travel: a folder that every machine has, or s3://BUCKET/PREFIX.
    pub store: String,
}

fn default_queue() -> String {
    DEFAULT_QUEUE.to_owned()
}

/// Where a coordinator and its workers meet.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub address: String,
    pub namespace: Option<String>,
    pub queue: String,
    pub store: Location,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
}

impl WorkerSettings {
    /// With the store's folder as an absolute path.
    pub fn of(harness: &Harness) -> Result<Option<Self>> {
        let read =
            harness.section(KEY).map_or(Ok(None), Self::read).map_err(|error| harness.locate(&error.under(KEY)))?;
        let folder = workers::store_folder(harness).map(|folder| folder.to_string_lossy().into_owned());
        Ok(read.map(|read| Self { store: folder.unwrap_or(read.store), ..read }))
    }

    fn read(keys: &Value) -> Result<Option<Self>, ConfigError> {
        let read: Option<Self> = (!keys.is_null()).then(|| settings::read(keys)).transpose()?;
        read.as_ref().map(Self::endpoint).transpose()?;
        Ok(read)
    }

    pub fn endpoint(&self) -> Result<Endpoint, ConfigError> {
        let Self { temporal, namespace, queue, store } = self.clone();
        let is_host =
            |host: &str| !host.is_empty() && !host.contains(|it: char| it.is_whitespace() || "/@".contains(it));
        if !temporal.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok()) {
            return Err(ConfigError::at("temporal", "expected HOST:PORT, such as localhost:7233"));
        }
        let names = [("queue", Some(&queue)), ("namespace", namespace.as_ref())];
        if let Some((key, _)) = names.iter().find(|(_, name)| name.is_some_and(|name| name.trim().is_empty())) {
            return Err(ConfigError::at(key, "expected a name"));
        }
        let store = Location::parse(&store)
            .ok_or_else(|| ConfigError::at("store", "expected a folder, or s3://BUCKET/PREFIX"))?;
        Ok(Endpoint { address: temporal, namespace, queue, store })
    }
}

impl Location {
    fn parse(written: &str) -> Option<Self> {
        let Some(rest) = written.strip_prefix(S3) else {
            let folder = std::path::absolute(written).ok().filter(|_| !written.contains("://"))?;
            return Some(Self::Folder(folder));
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = !bucket.is_empty() && bucket.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
        is_name.then(|| Self::S3 { bucket: bucket.to_owned(), prefix: prefix.trim_matches('/').to_owned() })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(formatter),
            Self::S3 { bucket, prefix } => write!(formatter, "{S3}{bucket}/{prefix}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_store_is_a_folder_or_a_bucket() {
        let s3 = |prefix: &str| Some(Location::S3 { bucket: "runs".into(), prefix: prefix.into() });
        assert_eq!(Location::parse("s3://runs"), s3(""));
        assert_eq!(Location::parse("s3://runs/a/b/"), s3("a/b"));
        assert_eq!(Location::parse("/mnt/pipe"), Some(Location::Folder("/mnt/pipe".into())));
        assert_eq!(
            ["", "s3://", "s3:///a", "gs://runs", "s3://me:secret@runs"].map(Location::parse),
            [const { None }; 5]
        );
    }

    #[test]
    fn each_fault_names_its_key() {
        let cases = [("temporal", "localhost"), ("temporal", "http://host:1"), ("queue", " "), ("store", "ftp://x")];
        for (key, value) in cases {
            let mut keys = json!({"temporal": "[::1]:7233", "store": "store"});
            assert!(WorkerSettings::read(&keys).is_ok());
            keys[key] = value.into();
            assert_eq!(WorkerSettings::read(&keys).unwrap_err().path, [key], "{value}");
        }
    }
}
