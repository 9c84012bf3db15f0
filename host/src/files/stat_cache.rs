//! What each file held when it was last seen, so that an unchanged one need not be read again.
//!
//! An index that is out of date is still sound: a file that has changed since has another stamp.

use std::cmp::Ordering;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use super::disk::{self, Stamp};
use super::{Entry, Mode};
use crate::Result;
use crate::files::Hash;

const FORMAT: &[u8] = b"pipe index 1\n";
const SECOND: i64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seen {
    pub stamp: Stamp,
    pub entry: Entry,
}

#[derive(Default)]
pub struct Index {
    /// In the order of their paths.
    pub files: Vec<(String, Seen)>,
    /// The last moment at which all the files were known to be as listed.
    pub checked: i64,
    /// The tree that the files make up, in a snapshot's index.
    pub tree: Option<Hash>,
}

/// Nanoseconds since 1970.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64)
}

/// Looks paths up among `items`, which come in the order of their paths and must be asked for in that order.
/// For a large tree, this is many times quicker than any map.
pub fn in_order<'a, T: Copy>(items: impl Iterator<Item = (&'a str, T)>) -> impl FnMut(&str) -> Option<T> {
    let mut items = items.peekable();
    move |path| loop {
        let (next, item) = *items.peek()?;
        match next.cmp(path) {
            Ordering::Less => drop(items.next()),
            Ordering::Equal => return Some(item),
            Ordering::Greater => return None,
        }
    }
}

impl Index {
    /// See [`in_order`].
    pub fn in_order<'a>(&'a self) -> impl FnMut(&str) -> Option<&'a Seen> {
        in_order(self.files.iter().map(|(path, seen)| (path.as_str(), seen)))
    }

    /// File times advance in ticks, so a file that changed just before it was checked can change again unseen.
    pub fn trusts(&self, stamp: &Stamp) -> bool {
        let tick = if stamp.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        stamp.changed.saturating_add(tick) < self.checked
    }

    /// What a file holds, where its stamp alone can tell.
    pub fn certain(&self, seen: Option<&Seen>, stamp: &Stamp) -> Option<Entry> {
        seen.filter(|seen| seen.stamp == *stamp && self.trusts(stamp)).map(|seen| seen.entry)
    }

    /// A missing or damaged file gives an empty index.
    pub fn load(file: &Path) -> Self {
        std::fs::read(file).ok().and_then(|bytes| Self::decode(&bytes)).unwrap_or_default()
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        let mut bytes = [FORMAT, &self.checked.to_le_bytes(), &self.tree.map_or([0; 32], |tree| tree.0)].concat();
        for (path, Seen { stamp, entry }) in &self.files {
            for part in [stamp.to_bytes().as_flattened(), &[entry.mode.letter()], &entry.hash.0, path.as_bytes(), &[0]]
            {
                bytes.extend_from_slice(part);
            }
        }
        bytes.extend(Hash::of(&bytes).0);
        disk::replace(file, &bytes)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (body, _) = bytes.split_last_chunk().filter(|(body, sum)| Hash::of(body).0 == **sum)?;
        let (checked, rest) = body.strip_prefix(FORMAT)?.split_first_chunk()?;
        let (tree, mut rest) = rest.split_first_chunk()?;
        let mut files = Vec::with_capacity(rest.len() / 90);
        while let Some((stamp, tail)) = rest.split_first_chunk::<40>() {
            let (letter, tail) = tail.split_first()?;
            let (hash, tail) = tail.split_first_chunk()?;
            let path = std::ffi::CStr::from_bytes_until_nul(tail).ok()?.to_str().ok()?;
            let stamp = Stamp::from_bytes(stamp.as_chunks().0.try_into().ok()?);
            let entry = Entry { mode: Mode::from_letter(*letter)?, hash: Hash(*hash) };
            files.push((path.to_owned(), Seen { stamp, entry }));
            rest = tail.get(path.len() + 1..)?;
        }
        Some(Self { files, checked: i64::from_le_bytes(*checked), tree: (*tree != [0; 32]).then_some(Hash(*tree)) })
    }
}
