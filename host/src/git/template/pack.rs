//! Git's pack files and their indexes, as gitformat-pack describes them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use sha1::{Digest, Sha1};
use simd_adler32::Adler32;

use crate::{Context, Result};

/// What git calls an object by.
pub type Id = [u8; 20];

/// The most that one block of a zlib stream holds uncompressed.
const BLOCK_BYTES: u64 = u16::MAX as u64;
/// From here on, an offset goes to the index's table of large ones.
const LARGE: u64 = 1 << 31;

#[derive(Clone, Copy)]
pub enum Kind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
    Tag = 4,
}

impl Kind {
    pub fn id_of(self, content: &[u8]) -> Id {
        self.hasher(content.len() as u64).chain_update(content).finalize().into()
    }

    pub fn id_of_stream(self, size: u64, mut content: impl Read) -> io::Result<Id> {
        let mut hasher = self.hasher(size);
        io::copy(&mut content, &mut hasher).map(|_| hasher.finalize().into())
    }

    fn hasher(self, size: u64) -> Sha1 {
        let word = match self {
            Self::Commit => "commit",
            Self::Tree => "tree",
            Self::Blob => "blob",
            Self::Tag => "tag",
        };
        Sha1::new_with_prefix(format!("{word} {size}\0"))
    }
}

/// A pack in the making. Nothing in it is compressed, as that would take longer than all the rest of a set-up.
pub struct Pack<'a> {
    path: &'a Path,
    file: BufWriter<File>,
    sum: Sha1,
    length: u64,
    /// Of the bytes since the latest object began.
    crc: crc32fast::Hasher,
    places: Vec<Place>,
}

struct Place {
    id: Id,
    crc: u32,
    offset: u64,
}

impl<'a> Pack<'a> {
    /// Exactly `count` objects must follow, no two alike.
    pub fn create(path: &'a Path, count: usize) -> Result<Self> {
        let file = BufWriter::with_capacity(1 << 16, File::create_new(path).at("write", path)?);
        let mut pack = Self { path, file, sum: Sha1::new(), length: 0, crc: Default::default(), places: Vec::new() };
        pack.write(&[*b"PACK", 2u32.to_be_bytes(), (count as u32).to_be_bytes()].concat()).at("write", path)?;
        Ok(pack)
    }

    pub fn add(&mut self, kind: Kind, size: u64, content: impl Read) -> Result<Id> {
        let offset = self.length;
        self.crc.reset();
        let id = self.write(&header(kind, size)).and_then(|()| self.write_content(kind, size, content));
        let id = id.at("write", self.path)?;
        self.places.push(Place { id, crc: self.crc.clone().finalize(), offset });
        Ok(id)
    }

    /// Ends the pack with `objects`, and writes its index beside it.
    pub fn finish_with<'b>(mut self, objects: impl IntoIterator<Item = (Kind, &'b [u8])>) -> Result<()> {
        objects.into_iter().try_for_each(|(kind, bytes)| self.add(kind, bytes.len() as u64, bytes).map(drop))?;
        let sum = self.sum.finalize();
        self.file.write_all(&sum).and_then(|()| self.file.flush()).at("write", self.path)?;
        let path = self.path.with_extension("idx");
        File::create_new(&path).and_then(|mut file| file.write_all(&index(self.places, &sum))).at("write", &path)
    }

    /// As a zlib stream of stored blocks.
    fn write_content(&mut self, kind: Kind, size: u64, mut content: impl Read) -> io::Result<Id> {
        let (mut id, mut adler, mut left) = (kind.hasher(size), Adler32::new(), size);
        let mut block = vec![0; size.min(BLOCK_BYTES) as usize];
        self.write(&[0x78, 0x01])?;
        loop {
            block.truncate(left.min(BLOCK_BYTES) as usize);
            content.read_exact(&mut block)?;
            left -= block.len() as u64;
            let [low, high] = (block.len() as u16).to_le_bytes();
            self.write(&[u8::from(left == 0), low, high, !low, !high])?;
            self.write(&block)?;
            id.update(&block);
            adler.write(&block);
            if left == 0 {
                return self.write(&adler.finish().to_be_bytes()).map(|()| id.finalize().into());
            }
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sum.update(bytes);
        self.crc.update(bytes);
        self.length += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}

/// The kind and four bits of the size, then seven more bits a byte. A top bit says that another byte follows.
fn header(kind: Kind, size: u64) -> Vec<u8> {
    let (mut bytes, mut byte, mut rest) = (Vec::new(), (kind as u8) << 4 | (size & 0xf) as u8, size >> 4);
    while rest > 0 {
        bytes.push(byte | 0x80);
        (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
    }
    bytes.push(byte);
    bytes
}

fn index(mut places: Vec<Place>, pack_sum: &[u8]) -> Vec<u8> {
    places.sort_unstable_by_key(|place| place.id);
    let (mut bytes, mut large) = ([*b"\xfftOc", 2u32.to_be_bytes()].concat(), Vec::new());
    let up_to = |first: u8| places.partition_point(|place| place.id[0] <= first) as u32;
    bytes.extend((0..=u8::MAX).flat_map(|first| up_to(first).to_be_bytes()));
    bytes.extend(places.iter().flat_map(|place| place.id));
    bytes.extend(places.iter().flat_map(|place| place.crc.to_be_bytes()));
    for Place { offset, .. } in places {
        let short = if offset < LARGE { offset } else { LARGE + large.len() as u64 };
        bytes.extend((short as u32).to_be_bytes());
        large.extend((offset >= LARGE).then(|| offset.to_be_bytes()));
    }
    bytes.extend(large.as_flattened().iter().chain(pack_sum));
    sealed(bytes)
}

pub fn hex(id: &Id) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `bytes` and their checksum.
pub fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(Sha1::digest(&bytes));
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Git;

    #[test]
    fn git_finds_objects_beyond_two_gigabytes() {
        let offsets = [LARGE << 2, 12, LARGE, LARGE - 1];
        let places = offsets.into_iter().zip(1..).map(|(offset, first)| Place { id: [first; 20], crc: 0, offset });
        let (folder, mut shown) = (tempfile::tempdir().unwrap(), Vec::new());
        let (git, index) = (Git::at(folder.path()), index(places.collect(), &[0; 20]));
        git.output(&["init", "-q", "--object-format=sha1"]).unwrap();
        git.stream(&["show-index"], index, &mut |bytes| shown.extend_from_slice(bytes)).unwrap();
        let shown = String::from_utf8(shown).unwrap();
        assert!(shown.lines().map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).eq(offsets));
    }
}
