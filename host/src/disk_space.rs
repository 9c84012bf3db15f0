//! Telling a full or read-only disk from other failures.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::{Error, Result};

/// A disk that cannot take this much more is full.
const SPARE_BYTES: u64 = 1 << 20;
/// A compiler that runs out of room removes what it was writing, and so leaves some. With this much left, a command
/// that speaks of a full disk means another one, or is testing its own errors.
const AMPLE_BYTES: u64 = 1 << 30;
const COMPLAINTS: [&str; 2] = ["no space left on device", "disk quota exceeded"];

/// Why nothing can be written in `folder`, in the system's words. It finds out by trying.
pub fn refusal(folder: &Path) -> Option<io::Error> {
    let write = |mut file| io::copy(&mut io::repeat(1).take(SPARE_BYTES), &mut file);
    // The kind alone, since the rest names the file that was tried.
    let bare = |cause: io::Error| if cause.raw_os_error().is_some() { cause } else { cause.kind().into() };
    tempfile::tempfile_in(folder).and_then(write).err().map(bare)
}

/// Fails where a command has run out of room in `workspace` or lost it, so that it is not judged by what came of that.
/// `failure` is what it printed, if it failed.
pub fn check(workspace: &Path, failure: &[&str]) -> Result<()> {
    if !workspace.exists() {
        return Err(Error::machine(format!("the workspace {} was deleted while it was in use", workspace.display())));
    }
    let (Some(folder), Ok(disk)) = (workspace.parent(), rustix::fs::statvfs(workspace)) else { return Ok(()) };
    // A file system that has no limit, or does not know it, gives a total of 0.
    let free = if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) };
    let complaint = failure.iter().map(|printed| printed.to_ascii_lowercase());
    let complaint = complaint.filter_map(|printed| COMPLAINTS.into_iter().find(|words| printed.contains(words))).next();
    let is_suspect = complaint.is_some() || free < SPARE_BYTES || disk.f_files > 0 && disk.f_favail == 0;
    let is_full = |cause: &io::Error| matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    let found = is_suspect.then(|| refusal(folder)).flatten().filter(is_full).map(|cause| cause.to_string());
    found.or(complaint.filter(|_| free < AMPLE_BYTES).map(String::from)).map_or(Ok(()), |cause| {
        let advice = "free some with `pipe gc`, or set PIPE_CACHE_DIR to a larger disk";
        Err(Error::machine(format!("a command ran out of room in {}: {cause}; {advice}", workspace.display())))
    })
}
