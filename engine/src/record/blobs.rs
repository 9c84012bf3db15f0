//! The record as a store of blobs: small ones in the database, large ones as files beside it.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use pipe_host::files::{Blobs, Hash};
use pipe_host::{Context, Error, Result};
use rusqlite::params;
use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, statat, unlinkat};

use super::{Record, new_id};

pub(super) const OBJECTS: &str = "objects";
const INLINE_BYTES: u64 = 256 << 10;
/// How much one transaction takes in, so that other processes can write too.
const BATCH_BYTES: usize = 16 << 20;

/// The hash is of the copy, as the original may change while it is read.
fn put_object(record: &Record, content: impl Read) -> Result<Hash> {
    let path = record.dir().join(OBJECTS);
    let folder = record.folder.subfolder(OBJECTS).at("write", &path)?;
    let draft = format!(".tmp{}", new_id());
    let written = write_object(&folder, &draft, content);
    // It has been renamed, unless the content was there already or could not be written.
    let _ = unlinkat(&folder, &draft, AtFlags::empty());
    written.at("write", &path)
}

fn insert(record: &Record, blobs: &[(Hash, Option<Vec<u8>>)]) -> Result<()> {
    record.write(|db| {
        let mut insert = db.prepare_cached("INSERT OR IGNORE INTO blobs (hash, bytes) VALUES (?, ?)")?;
        blobs.iter().try_for_each(|(hash, bytes)| insert.execute(params![hash.0, bytes]).map(drop))
    })
}

fn write_object(folder: &File, draft: &str, mut content: impl Read) -> io::Result<Hash> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut copy = File::from(openat(folder, draft, flags, Mode::RUSR | Mode::WUSR)?);
    io::copy(&mut content, &mut copy)?;
    let hash = copy.rewind().and_then(|()| Hash::of_stream(&copy))?;
    if statat(folder, hash.to_string(), AtFlags::empty()).is_err() {
        copy.sync_data()?;
        renameat(folder, draft, folder, hash.to_string())?;
        // Its name must be on the disk before a row vouches for it. Not every file system can do this.
        let _ = folder.sync_all();
    }
    Ok(hash)
}

impl Blobs for Record {
    fn put(&self, bytes: &[u8]) -> Result<Hash> {
        let hash = Hash::of(bytes);
        if !self.has(hash)? {
            let large = bytes.len() as u64 > INLINE_BYTES;
            insert(self, &[if large { (put_object(self, bytes)?, None) } else { (hash, Some(bytes.to_vec())) }])?;
        }
        Ok(hash)
    }

    fn put_files(&self, paths: &[&Path]) -> Result<Vec<Hash>> {
        let (mut hashes, mut batch, mut held) = (Vec::with_capacity(paths.len()), Vec::new(), 0);
        for path in paths {
            let (mut file, mut bytes) = (File::open(path).at("read", path)?, Vec::new());
            (&mut file).take(INLINE_BYTES + 1).read_to_end(&mut bytes).at("read", path)?;
            held += bytes.len();
            let large = bytes.len() as u64 > INLINE_BYTES;
            let blob =
                if large { (put_object(self, bytes.chain(file))?, None) } else { (Hash::of(&bytes), Some(bytes)) };
            hashes.push(blob.0);
            if !self.has(blob.0)? {
                batch.push(blob);
            }
            if !batch.is_empty() && (held > BATCH_BYTES || hashes.len() == paths.len()) {
                insert(self, &std::mem::take(&mut batch))?;
                held = 0;
            }
        }
        Ok(hashes)
    }

    fn open(&self, hash: Hash) -> Result<(u64, Box<dyn Read>)> {
        let sql = "SELECT bytes FROM blobs WHERE hash = ?";
        match self.rows(sql, [hash.0], |row| row.get::<_, Option<Vec<u8>>>(0))?.pop() {
            Some(Some(bytes)) => Ok((bytes.len() as u64, Box::new(Cursor::new(bytes)))),
            Some(None) => {
                let name = format!("{OBJECTS}/{hash}");
                let path = self.dir().join(&name);
                let file = self.folder.open_inside(&name).at("read", &path)?;
                Ok((file.metadata().at("read", &path)?.len(), Box::new(file)))
            }
            None => {
                Err(Error::machine(format!("the record in {} no longer has the content {hash}", self.dir().display())))
            }
        }
    }

    fn has(&self, hash: Hash) -> Result<bool> {
        self.read(|db| db.prepare_cached("SELECT 1 FROM blobs WHERE hash = ?")?.exists([hash.0]))
    }
}
