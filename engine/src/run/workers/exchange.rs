//! Moving contents between a record and the store, each of them once.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::sync::{Arc, Mutex};

use pipe_host::files::{Blobs, Hash, MemoryBlobs, RelPath, Tree};
use pipe_host::{Context, Error, Result, lock};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use crate::memory::Version;
use crate::record::{Record, to_json};

/// How many versions of adaptive state travel together. A full page never changes.
const PAGE: i64 = 512;
/// How much of a file is searched for secrets at a time.
const CHUNK_BYTES: u64 = 4 << 20;

/// The names and values of secrets that no file may carry into the store.
pub type SecretValues = [(String, String)];

/// Serves one record.
pub struct Exchange {
    store: Arc<dyn Store>,
    /// What the store is known to have.
    stored: Mutex<HashSet<Hash>>,
    /// The trees whose every file is on both sides. It is held while one travels, so that others wait for that.
    trees: Mutex<HashSet<Hash>>,
    /// The full pages of adaptive state that have been sent.
    pages: Mutex<Vec<Hash>>,
}

impl Exchange {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, stored: Mutex::default(), trees: Mutex::default(), pages: Mutex::default() }
    }

    pub fn put(&self, value: &impl Serialize) -> Result<Hash> {
        let blobs = MemoryBlobs::default();
        let hash = blobs.put(to_json(value)?.as_bytes())?;
        self.send([hash], &blobs).map(|()| hash)
    }

    pub fn get<T: DeserializeOwned>(&self, hash: Hash) -> Result<T> {
        read(&*self.store, hash)
    }

    pub fn send(&self, hashes: impl IntoIterator<Item = Hash>, from: &dyn Blobs) -> Result<()> {
        let new = Vec::from_iter(BTreeSet::from_iter(hashes.into_iter().filter(|hash| !self.is_stored(*hash))));
        self.store.send(&new, from)?;
        lock(&self.stored).extend(new);
        Ok(())
    }

    /// What `spare` has is taken from there.
    pub fn fetch(&self, hashes: impl IntoIterator<Item = Hash>, into: &Record, spare: Option<&Record>) -> Result<()> {
        let (hashes, mut missing) = (BTreeSet::from_iter(hashes), Vec::new());
        for &hash in &hashes {
            if !into.has(hash)? && !spare.is_some_and(|spare| copy(hash, spare, into).is_ok_and(|copy| copy == hash)) {
                missing.push(hash);
            }
        }
        self.store.fetch(&missing, into)?;
        lock(&self.stored).extend(hashes);
        Ok(())
    }

    pub fn send_tree(&self, hash: Hash, from: &Record, secret_values: &SecretValues) -> Result<()> {
        let mut trees = lock(&self.trees);
        if trees.contains(&hash) {
            return Ok(());
        }
        let tree = Tree::load(hash, from)?;
        tree.iter().try_for_each(|(path, entry)| self.inspect(path, entry.hash, from, secret_values))?;
        self.send(tree.iter().map(|(_, entry)| entry.hash).chain([hash]), from)?;
        trees.insert(hash);
        Ok(())
    }

    /// Refuses a file that holds a secret.
    pub fn inspect(&self, path: &RelPath, hash: Hash, from: &Record, secret_values: &SecretValues) -> Result<()> {
        if secret_values.is_empty() || self.is_stored(hash) {
            return Ok(());
        }
        find_secret(from.open(hash)?.1, secret_values)?.map_or(Ok(()), |name| {
            Err(Error::input(format!(
                "{path} holds the value of the secret {name}, so it cannot go to the workers: take the value out, \
                 have git ignore the file, or unset {name} here if it is no secret"
            )))
        })
    }

    pub fn fetch_tree(&self, hash: Hash, into: &Record, spare: Option<&Record>) -> Result<()> {
        let mut trees = lock(&self.trees);
        if !trees.contains(&hash) {
            self.fetch([hash], into, spare)?;
            self.fetch(Tree::load(hash, into)?.iter().map(|(_, entry)| entry.hash), into, spare)?;
            trees.insert(hash);
        }
        Ok(())
    }

    /// Sends adaptive state up to the version `until`, and gives its pages.
    pub fn send_memory(&self, until: i64, from: &Record) -> Result<Vec<Hash>> {
        let (until, mut full) = (until.min(from.versions().last()?), lock(&self.pages));
        while (full.len() as i64) < until / PAGE {
            let after = full.len() as i64 * PAGE;
            full.push(self.put(&from.versions().between(after, after + PAGE)?)?);
        }
        let mut pages = full[..(until / PAGE) as usize].to_vec();
        if until % PAGE > 0 {
            pages.push(self.put(&from.versions().between(until - until % PAGE, until)?)?);
        }
        Ok(pages)
    }

    pub fn fetch_memory(&self, pages: &[Hash], into: &Record) -> Result<()> {
        let mut fetched = lock(&self.pages);
        for page in pages.iter().skip((into.versions().last()? / PAGE) as usize) {
            if !fetched.contains(page) {
                into.versions().copy(&self.get::<Vec<(Version, bool)>>(*page)?)?;
                fetched.push(*page);
            }
        }
        Ok(())
    }

    fn is_stored(&self, hash: Hash) -> bool {
        lock(&self.stored).contains(&hash)
    }
}

/// A value that [`Exchange::put`] has stored.
pub fn read<T: DeserializeOwned>(store: &dyn Store, hash: Hash) -> Result<T> {
    let blobs = MemoryBlobs::default();
    store.fetch(&[hash], &blobs)?;
    let unreadable = |cause| Error::input(format!("cannot read {} from the store: {cause}", hash.short()));
    serde_json::from_slice(&blobs.get(hash)?).map_err(unreadable)
}

fn copy(hash: Hash, from: &Record, into: &Record) -> Result<Hash> {
    let (length, mut content) = from.open(hash)?;
    if length <= CHUNK_BYTES {
        return into.put(&from.get(hash)?);
    }
    let mut file = tempfile::NamedTempFile::new_in(into.dir()).at("write", into.dir())?;
    std::io::copy(&mut content, &mut file).at("write", into.dir())?;
    Ok(into.put_files(&[file.path()])?[0])
}

/// The name of a secret whose value is in `content`.
fn find_secret(mut content: impl Read, secret_values: &SecretValues) -> Result<Option<&str>> {
    let (overlap, mut bytes) = (secret_values.iter().map(|(_, value)| value.len()).max().unwrap_or(0), Vec::new());
    while (&mut content).take(CHUNK_BYTES).read_to_end(&mut bytes).doing("read a stored file")? > 0 {
        let text = String::from_utf8_lossy(&bytes);
        if let Some((name, _)) = secret_values.iter().find(|(_, value)| text.contains(value)) {
            return Ok(Some(name));
        }
        bytes.drain(..bytes.len().saturating_sub(overlap));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Draft, Memory, Writer, recall};

    impl Store for MemoryBlobs {
        fn send(&self, hashes: &[Hash], from: &dyn Blobs) -> Result<()> {
            hashes.iter().try_for_each(|hash| self.put(&from.get(*hash)?).map(drop))
        }

        fn fetch(&self, hashes: &[Hash], into: &dyn Blobs) -> Result<()> {
            hashes.iter().try_for_each(|hash| into.put(&self.get(*hash)?).map(drop))
        }
    }

    #[test]
    fn a_secret_is_found_where_it_straddles_two_chunks() {
        let secret_values = [("A_KEY".to_owned(), "open-sesame".to_owned())];
        let padding = vec![0xff; CHUNK_BYTES as usize - 4];
        assert_eq!(find_secret(&*[&padding, &b"open-sesame"[..]].concat(), &secret_values).unwrap(), Some("A_KEY"));
        assert_eq!(find_secret(&*[&padding, &b"open-sesam"[..]].concat(), &secret_values).unwrap(), None);
    }

    #[test]
    fn adaptive_state_arrives_as_it_is_while_it_grows_past_a_page() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [here, there] = folders.each_ref().map(|folder| Record::open(folder.path()).unwrap());
        let store: Arc<dyn Store> = Arc::new(MemoryBlobs::default());
        let [sender, receiver] = [(); 2].map(|()| Exchange::new(store.clone()));
        let (writer, mut written) = (Writer::person(&here, "someone", "wrote it"), 0);
        for until in [3, PAGE, PAGE + 2] {
            for number in written..until {
                let draft = Draft::new("wiki", "page", format!("page-{}", number % 7), format!("text {number}"));
                writer.put(Draft { cue: "parser grammar".into(), ..draft }).unwrap();
            }
            written = until;
            receiver.fetch_memory(&sender.send_memory(i64::MAX, &here).unwrap(), &there).unwrap();
            assert_eq!(there.versions().heads().unwrap(), here.versions().heads().unwrap());
            let recalled = |record: &Record| {
                Vec::from_iter(
                    recall(Memory::live(record), "wiki", "page", "parser").unwrap().into_iter().map(|it| it.version),
                )
            };
            assert!(!recalled(&here).is_empty());
            assert_eq!(recalled(&there), recalled(&here));
        }
    }
}
