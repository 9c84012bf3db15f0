//! Writing adaptive state, which takes a verified real run or a person.

use std::collections::BTreeSet;

use pipe_host::files::Hash;
use pipe_host::{Error, Result};
use serde_json::Value;

use super::{ANY_TASK, Author, Memory, NOTE, Provenance, Version, lineage, terms};
use crate::record::Record;
use crate::tasks::Task;
use crate::time::Moment;

const LINEAGE_NAMES: usize = 256;
const INDEXED_WORDS: usize = 300;
const INDEXED_PAIRS: usize = 32;

/// A version that is to be written. Its texts must have had their secrets redacted.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub block: String,
    pub key: String,
    pub kind: String,
    pub text: String,
    /// The text by which it is recalled.
    pub cue: String,
    pub data: Value,
    /// That of what it was made from, beyond its writer's task and the version that it replaces.
    pub lineage: BTreeSet<String>,
    /// A count or an index: it is not listed, and takes no lineage from the version before.
    pub bookkeeping: bool,
}

impl Draft {
    pub fn new(block: &str, kind: &str, key: impl Into<String>, text: impl Into<String>) -> Self {
        Self { block: block.into(), kind: kind.into(), key: key.into(), text: text.into(), ..Self::default() }
    }
}

/// The right to write, with the provenance that all its writes get.
pub struct Writer<'a> {
    record: &'a Record,
    provenance: Provenance,
    lineage: Vec<String>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(record: &'a Record, provenance: Provenance) -> Self {
        Self { record, provenance, lineage: Vec::new() }
    }

    /// For what the person `name` has done, which `act` says in a few words.
    pub fn person(record: &'a Record, name: &str, act: &str) -> Self {
        let approver = Some(name.to_owned());
        Self::new(
            record,
            Provenance { source: Author::Person, run: None, agent: None, evidence: vec![act.into()], approver },
        )
    }

    /// What it writes was learned from this run of `task`.
    pub fn about(mut self, run: &str, task: &Task) -> Self {
        self.provenance.run = Some(run.to_owned());
        self.lineage = lineage(task);
        self
    }

    /// Adds a version. To repeat the latest one is to add nothing, so a resumed run can write again.
    pub fn put(&self, draft: Draft) -> Result<Version> {
        let Draft { block, key, kind, text, cue, data, mut lineage, bookkeeping } = draft;
        let before = Memory::live(self.record).get(&block, &key)?;
        lineage.extend(self.lineage.iter().cloned());
        if let Some(before) = before {
            let same_writer = !bookkeeping || before.provenance.run == self.provenance.run;
            if same_writer && before.body() == text && before.data == data {
                return Ok(before);
            }
            lineage.extend(before.lineage.into_iter().filter(|_| !bookkeeping));
        }
        if lineage.len() > LINEAGE_NAMES {
            lineage = BTreeSet::from([ANY_TASK.to_owned()]);
        }
        let terms = terms::of(&cue, INDEXED_WORDS, INDEXED_PAIRS).join(" ");
        self.record
            .versions()
            .append(Version { text: Some(text), data, lineage, terms, ..self.blank(block, key, kind) }, !bookkeeping)
    }

    /// Adds a person's note, which any block can be given. `subject` is what it was made about, and helps to recall it.
    pub fn note(&self, block: &str, note: &str, subject: &str) -> Result<Version> {
        let key = format!("{NOTE}-{:.6}", Hash::of(note.as_bytes()).short());
        self.put(Draft { cue: format!("{note}\n{subject}"), ..Draft::new(block, NOTE, key, note) })
    }

    /// Takes a key out of use. Its versions stay.
    pub fn retire(&self, version: &Version) -> Result<Version> {
        self.record.versions().append(self.retirement(version), true)
    }

    /// Brings back version `to` of a key, as a new one. With no `to`, goes one further back each time.
    pub fn roll_back(&self, latest: &Version, to: Option<u32>) -> Result<Version> {
        let versions = Memory::live(self.record).versions(&latest.block, &latest.key, u32::MAX)?;
        let find = |number: u32| versions.iter().find(|version| version.number == number);
        // Seen through the rollbacks that brought it back.
        let original = |number: u32| {
            std::iter::successors(Some(number), |number| find(*number)?.restores).last().unwrap_or(number)
        };
        let name = latest.name();
        let number = match to {
            Some(number) if find(number).is_none() => {
                return Err(Error::input(format!("{name} has versions 1 to {}, and no {number}", latest.number)));
            }
            Some(number) => number,
            None => original(latest.number)
                .checked_sub(1)
                .ok_or_else(|| Error::input(format!("{name} is already back to before its first version")))?,
        };
        let restored = find(number).cloned().unwrap_or_else(|| self.retirement(latest));
        self.record
            .versions()
            .append(Version { restores: Some(number), provenance: self.provenance.clone(), ..restored }, true)
    }

    fn retirement(&self, of: &Version) -> Version {
        let lineage = self.lineage.iter().cloned().collect();
        Version { lineage, ..self.blank(of.block.clone(), of.key.clone(), of.kind.clone()) }
    }

    fn blank(&self, block: String, key: String, kind: String) -> Version {
        Version {
            seq: 0,
            block,
            key,
            number: 0,
            kind,
            at: Moment::now(),
            restores: None,
            text: None,
            data: Value::Null,
            provenance: self.provenance.clone(),
            lineage: BTreeSet::new(),
            terms: String::new(),
        }
    }
}
