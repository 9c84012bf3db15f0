//! The pages as files, kept in step with the record in both directions. Where both have changed, the file wins.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pipe_engine::config::{read_text, yaml};
use pipe_engine::harness::Harness;
use pipe_engine::memory::{Draft, Memory, Version, Writer};
use pipe_engine::record::Record;
use pipe_host::files::Hash;
use pipe_host::{Context, Error, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{NAME, PAGE, page};

const FILE_BYTES: usize = 256 << 10;

/// What tells that a file has not been touched.
type Stamp = (u64, u64, i64, i64);

/// A page's file as it was last read or written.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Synced {
    name: String,
    stamp: Stamp,
    seq: i64,
}

/// While it is held, nothing else touches the pages.
pub struct Folder<'a> {
    record: &'a Record,
    harness: &'a Harness,
    dir: PathBuf,
    /// Where `synced` is kept.
    ledger: PathBuf,
    synced: BTreeMap<String, Synced>,
    _lock: File,
}

/// The key of the page that a file in the folder holds, if it holds one.
pub fn key_of(name: &str) -> Option<&str> {
    let (key, ending) = name.rsplit_once('.')?;
    (ending.eq_ignore_ascii_case("md") && !name.starts_with('.') && !name.contains('/')).then_some(key)
}

/// `None` for all but a regular file: a link could bring in any file of this machine.
fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.symlink_metadata().ok().filter(|file| file.is_file())?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl<'a> Folder<'a> {
    pub fn open(record: &'a Record, harness: &'a Harness, dir: PathBuf) -> Result<Self> {
        let _lock = record.lock_file(NAME)?;
        let place = record.dir().parent().and_then(|project| dir.strip_prefix(project).ok()).unwrap_or(&dir);
        let ledger =
            record.dir().join(format!("{NAME}-{}.json", Hash::of(place.as_os_str().as_encoded_bytes()).short()));
        // Without it each file is read again, and nothing is lost.
        let synced = fs::read(&ledger).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        Ok(Self { record, harness, dir, ledger, synced, _lock })
    }

    pub fn sync(&mut self) -> Result<()> {
        let before = self.synced.clone();
        self.read_edits()?;
        self.write_changes()?;
        if self.synced == before { Ok(()) } else { replace(&self.ledger, &json!(self.synced).to_string()) }
    }

    fn read_edits(&mut self) -> Result<()> {
        let entries = match fs::read_dir(&self.dir) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries.and_then(Iterator::collect::<Result<Vec<_>, _>>).at("list", &self.dir)?,
        };
        let (user, mut present) = (pipe_host::user_name(), BTreeSet::new());
        for entry in entries {
            let name = entry.file_name().into_string().unwrap_or_default();
            let Some((key, stamp)) = key_of(&name).zip(stamp(&entry.path())) else { continue };
            if present.insert(key.to_owned()) && self.synced.get(key).is_none_or(|synced| synced.stamp != stamp) {
                let seq = self.import(key, &entry.path(), &user)?;
                self.synced.insert(key.to_owned(), Synced { name: name.clone(), stamp, seq });
            }
        }
        for (key, _) in self.synced.extract_if(.., |key, _| !present.contains(key)) {
            if let Some(page) = Memory::live(self.record).get(NAME, &key)? {
                Writer::person(self.record, &user, "deleted its file").retire(&page)?;
            }
        }
        Ok(())
    }

    /// Takes a file as a person's version, unless it says what the record has. Gives the version that it stands for.
    fn import(&self, key: &str, path: &Path, user: &str) -> Result<i64> {
        let saved = read_text(path).map_err(|cause| Error::input(format!("{}: {cause}", path.display())))?;
        let file = self.harness.secrets().redact(&saved[..saved.floor_char_boundary(FILE_BYTES)]).into_owned();
        let (head, body) = page::front_matter(&file);
        let was = self.synced.get(key).map(|synced| synced.seq);
        let mut known = Memory::live(self.record).versions(NAME, key, 8)?.into_iter().enumerate();
        let is_current = |age: usize, page: &Version| page.text.is_some() && (age == 0 || Some(page.seq) == was);
        if let Some((_, same)) = known.find(|(age, page)| is_current(*age, page) && page.body().trim() == body.trim()) {
            return Ok(same.seq);
        }
        let keys = head.and_then(|head| yaml::parse(head, &|_| false).ok()).unwrap_or_default();
        let (asked, lineage) = (keys["asked"].as_str().unwrap_or_default(), &keys["lineage"]);
        let draft = Draft {
            cue: format!("{}\n{key}", page::cue(body.trim(), asked)),
            data: json!({"asked": asked}),
            lineage: BTreeSet::deserialize(lineage).unwrap_or_default(),
            ..Draft::new(NAME, PAGE, key, body.trim())
        };
        let origin = keys["run"].as_str().map(|run| format!(", first from run {}", text::headline(run, 40)));
        let act = format!("saved its file{}", origin.unwrap_or_default());
        Ok(Writer::person(self.record, user, &act).put(draft)?.seq)
    }

    fn write_changes(&mut self) -> Result<()> {
        let in_use = BTreeMap::from_iter(self.record.versions().keys_in_use(NAME, PAGE)?);
        for (_, retired) in self.synced.extract_if(.., |key, _| !in_use.contains_key(key)) {
            let path = self.dir.join(retired.name);
            fs::remove_file(&path).at("remove", &path)?;
        }
        for (key, seq) in in_use {
            let synced = self.synced.get(&key);
            if synced.is_some_and(|synced| synced.seq == seq) {
                continue;
            }
            let Some(page) = Memory::live(self.record).get(NAME, &key)? else { continue };
            let name = synced.map_or_else(|| format!("{key}.md"), |synced| synced.name.clone());
            let path = self.dir.join(&name);
            fs::create_dir_all(&self.dir).at("create", &self.dir)?;
            replace(&path, &file_text(&page)?)?;
            self.synced.insert(key, Synced { name, stamp: stamp(&path).unwrap_or_default(), seq });
        }
        Ok(())
    }
}

/// A page under its provenance, whose lineage travels with it to whoever shares the folder.
fn file_text(page: &Version) -> Result<String> {
    let mut head = json!(page.provenance);
    (head["asked"], head["lineage"]) = (page.data["asked"].clone(), json!(page.lineage));
    if let Some(keys) = head.as_object_mut() {
        keys.retain(|_, value| !value.is_null() && *value != "" && *value != json!([]));
    }
    Ok(format!("---\n{}---\n\n{}\n", serde_yaml::to_string(&head).doing("write a page")?, page.body().trim()))
}

/// Whole or not at all.
fn replace(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_file_name(".draft");
    let _absent = fs::remove_file(&draft);
    fs::write(&draft, text).and_then(|()| fs::rename(&draft, path)).at("write", path)
}
