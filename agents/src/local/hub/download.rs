//! One file's way into the cache: it grows under another name, and gets its own once it is whole and checked.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use pipe_engine::agent::{Call, Failure};
use pipe_engine::progress::Activity;
use pipe_host::Context;
use pipe_host::cancel::PATIENCE;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::http::{Client, DownloadError, Listing, Part, broken};
use super::{is_hex, make_parent};

/// Waits until no other process is downloading the file. The lock ends with its holder, however that ends.
pub fn lock(path: &Path, call: &Call<'_>) -> Result<File, Failure> {
    make_parent(path)?;
    let file = File::options().append(true).create(true).open(path).at("create", path)?;
    let mut told = false;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if told => call.shell.cancel.sleep(PATIENCE)?,
            Err(TryLockError::WouldBlock) => {
                call.show(Activity::Doing("waiting for another process that is downloading the model"));
                told = true;
            }
            other => return Ok(other.map(|()| file).at("lock", path)?),
        }
    }
}

pub struct Download<'a> {
    client: &'a Client,
    url: String,
    name: &'a str,
    listing: &'a Listing,
    blob: &'a Path,
    partial: PathBuf,
    call: &'a Call<'a>,
    /// The most bytes that it has had.
    furthest: u64,
}

impl<'a> Download<'a> {
    pub fn new(
        client: &'a Client,
        url: String,
        name: &'a str,
        listing: &'a Listing,
        blob: &'a Path,
        call: &'a Call<'a>,
    ) -> Self {
        let partial = blob.with_added_extension("incomplete");
        Self { client, url, name, listing, blob, partial, call, furthest: 0 }
    }

    /// Goes on from whatever an earlier try or process left.
    pub fn go_on(&mut self, gained: &mut bool) -> Result<(), DownloadError> {
        make_parent(&self.partial)?;
        let mut file = File::options().append(true).create(true).open(&self.partial).at("create", &self.partial)?;
        let mut length = file.metadata().at("read", &self.partial)?.len();
        let received = self.receive(&mut file, &mut length);
        *gained = length > self.furthest;
        self.furthest = self.furthest.max(length);
        received?;
        if self.listing.size.is_some_and(|size| length < size) {
            return Err(broken(format!("the file ended early, after {length} bytes")));
        }
        if self.listing.size.is_some_and(|size| length > size) || !self.has_its_hash(length)? {
            fs::remove_file(&self.partial).at("remove", &self.partial)?;
            *gained = false;
            return Err(broken("what arrived does not have the size and hash that the hub lists"));
        }
        file.sync_all().at("write", &self.partial)?;
        Ok(fs::rename(&self.partial, self.blob).at("create", self.blob)?)
    }

    fn receive(&self, file: &mut File, length: &mut u64) -> Result<(), DownloadError> {
        let total = self.listing.size;
        if total.is_some_and(|size| *length >= size) {
            return Ok(());
        }
        let show = |bytes: u64| self.call.show(Activity::Download { file: self.name, bytes, total });
        let (parts, mut shown) = (self.client.stream(self.url.clone(), *length), Instant::now());
        show(*length);
        while total.is_none_or(|size| *length <= size) {
            match parts.next(&self.call.shell.cancel)? {
                Part::Restart => *length = file.set_len(0).map(|()| 0).at("write", &self.partial)?,
                Part::Bytes(bytes) => {
                    file.write_all(&bytes).at("write", &self.partial)?;
                    *length += bytes.len() as u64;
                }
                Part::End => break,
            }
            if shown.elapsed() >= PATIENCE {
                show(*length);
                shown = Instant::now();
            }
        }
        show(*length);
        Ok(())
    }

    /// The hub names a large file by its SHA-256, and a small one as git does. A mirror may list neither.
    fn has_its_hash(&self, length: u64) -> Result<bool, DownloadError> {
        let found = if is_hex(&self.listing.id, 64) {
            let mut hash = Sha256::new();
            self.read_back(|bytes| hash.update(bytes))?;
            format!("{:x}", hash.finalize())
        } else if is_hex(&self.listing.id, 40) {
            let mut hash = Sha1::new_with_prefix(format!("blob {length}\0"));
            self.read_back(|bytes| hash.update(bytes))?;
            format!("{:x}", hash.finalize())
        } else {
            return Ok(true);
        };
        Ok(found.eq_ignore_ascii_case(&self.listing.id))
    }

    fn read_back(&self, mut take: impl FnMut(&[u8])) -> Result<(), DownloadError> {
        let (mut file, mut buffer) = (File::open(&self.partial).at("read", &self.partial)?, vec![0; 1 << 20]);
        loop {
            self.call.shell.cancel.check().map_err(DownloadError::Halted)?;
            match file.read(&mut buffer).at("read", &self.partial)? {
                0 => return Ok(()),
                length => take(&buffer[..length]),
            }
        }
    }
}
