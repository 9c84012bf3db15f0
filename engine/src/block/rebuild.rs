//! What blocks declare for a rebuild from the Seed, and what such rebuilds have found.

use std::fmt;

use pipe_host::Result;
use pipe_host::files::Hash;
use serde::{Deserialize, Serialize};

use crate::record::{Record, Topic};

pub(crate) const TAGS: Topic<StoredTag> = Topic::new("durability");

/// What a rebuild starts from, and what it should bring back.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Blueprint {
    pub seed: Option<Seed>,
    /// Valid globs of the workspace paths that are not burned. The block that has the Seed adds that by itself.
    pub survives: Vec<String>,
    pub artifacts: Vec<Artifact>,
}

/// The purpose and specification of a project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seed {
    /// The name of the block that supplies it. A run gets the Seed only while that block is on.
    pub block: String,
    /// From the harness's folder. `None` for a built-in Seed, which nobody can edit.
    pub path: Option<String>,
    pub text: String,
}

/// A part of the project that is rebuilt and judged as one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Artifact {
    pub name: String,
    /// Valid globs of workspace paths.
    pub paths: Vec<String>,
    /// A shell line that exits 0 where the artifact is whole. `None`: G2 judges it.
    pub check: Option<String>,
    /// A shell line that makes it from the rest of the project.
    pub regenerate: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Durability {
    /// It came back from the Seed.
    Durable,
    /// It did not, but it could then be regenerated.
    Disposable,
    Lost,
}

/// What one test found of one artifact.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    pub verdict: Durability,
    /// The id of the test.
    pub test: String,
}

/// A tag with the hashes of what was tested.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredTag {
    #[serde(flatten)]
    tag: Tag,
    seed: Hash,
    artifact: Hash,
}

impl Blueprint {
    /// The declared artifacts or, where there are none, the whole project as one.
    pub fn artifacts_or_whole(&self) -> Vec<Artifact> {
        let whole = Artifact { name: "project".into(), paths: vec!["**".into()], check: None, regenerate: None };
        if self.artifacts.is_empty() { vec![whole] } else { self.artifacts.clone() }
    }
}

impl Seed {
    pub fn hash(&self) -> Hash {
        Hash::of(self.text.trim().as_bytes())
    }
}

impl fmt::Display for Durability {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Durable => "durable",
            Self::Disposable => "disposable",
            Self::Lost => "lost",
        })
    }
}

impl Artifact {
    pub fn add_tag(&self, record: &Record, seed: &Seed, tag: Tag) -> Result<()> {
        let stored = StoredTag { tag, seed: seed.hash(), artifact: Hash::of_json(self) };
        record.entries(TAGS).add(&self.name, &stored)
    }

    /// The latest tag. `None` is untested: there is none, or the Seed or the artifact's declaration has changed since.
    pub fn tag(&self, record: &Record, seed: &Seed) -> Result<Option<Tag>> {
        let holds = |stored: &StoredTag| stored.seed == seed.hash() && stored.artifact == Hash::of_json(self);
        Ok(record.entries(TAGS).get(&self.name)?.filter(holds).map(|stored| stored.tag))
    }
}
