//! Contents, stored by their hash.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Mutex;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Context, Error, Result, lock};

/// The largest content that is ever read into memory whole.
const MOST_HELD: u64 = 256 << 20;
/// The largest that is read as lines, which takes several times its size. No file of an artifact is larger.
pub const LARGEST_TEXT: u64 = 100 << 20;

/// The BLAKE3 hash of some bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        std::fs::File::open(path).and_then(Self::of_stream).at("read", path)
    }

    pub fn of_stream(content: impl Read) -> std::io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(content)?.finalize().into()))
    }

    /// The hash of a value's JSON, whatever the order of its keys.
    pub fn of_json(value: &impl Serialize) -> Self {
        let mut value = serde_json::to_value(value).unwrap_or_default();
        value.sort_all_objects();
        Self::of(value.to_string().as_bytes())
    }

    pub fn parse(hex: &str) -> Option<Self> {
        blake3::Hash::from_hex(hex).ok().map(|hash| Self(hash.into()))
    }

    /// Twelve hex digits, for names of folders and for people.
    pub fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.short())
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("not a hash"))
    }
}

/// A store of contents. The record is one.
pub trait Blobs: Send + Sync {
    fn put(&self, bytes: &[u8]) -> Result<Hash>;

    /// Stores many files at once, of any size, in bounded memory. The hashes are in the order of `paths`.
    fn put_files(&self, paths: &[&Path]) -> Result<Vec<Hash>> {
        paths.iter().map(|path| self.put(&std::fs::read(path).at("read", path)?)).collect()
    }

    /// The content's length, and the content.
    fn open(&self, hash: Hash) -> Result<(u64, Box<dyn Read>)>;

    fn has(&self, hash: Hash) -> Result<bool>;

    fn size(&self, hash: Hash) -> Result<u64> {
        self.open(hash).map(|(size, _)| size)
    }

    /// The whole content. It refuses one over 256 MiB, which only [`Self::open`] can read.
    fn get(&self, hash: Hash) -> Result<Vec<u8>> {
        let (size, mut content) = self.open(hash)?;
        if size > MOST_HELD {
            let (size, most) = (size >> 20, MOST_HELD >> 20);
            return Err(Error::input(format!("cannot hold a file of {size} MiB in memory: the limit is {most} MiB")));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        content.read_to_end(&mut bytes).doing("read a stored file")?;
        Ok(bytes)
    }

    /// The content as text to search in. One over [`LARGEST_TEXT`] has none.
    fn text(&self, hash: Hash) -> Result<String> {
        if self.size(hash)? > LARGEST_TEXT { Ok(String::new()) } else { Ok(crate::text::decode(&self.get(hash)?)) }
    }
}

/// A store that lasts as long as it is held, for work that must leave nothing behind.
#[derive(Default)]
pub struct MemoryBlobs(Mutex<HashMap<Hash, Vec<u8>>>);

impl Blobs for MemoryBlobs {
    fn put(&self, bytes: &[u8]) -> Result<Hash> {
        let hash = Hash::of(bytes);
        lock(&self.0).insert(hash, bytes.to_vec());
        Ok(hash)
    }

    fn open(&self, hash: Hash) -> Result<(u64, Box<dyn Read>)> {
        let bytes = lock(&self.0).get(&hash).cloned().ok_or_else(|| Error::machine(format!("no content {hash}")))?;
        Ok((bytes.len() as u64, Box::new(std::io::Cursor::new(bytes))))
    }

    fn has(&self, hash: Hash) -> Result<bool> {
        Ok(lock(&self.0).contains_key(&hash))
    }
}
