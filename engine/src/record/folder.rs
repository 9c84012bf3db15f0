//! The record's folder, held open: a run goes on recording while the project is moved, and notices where it is deleted.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use pipe_host::{Error, Result};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat, mkdirat, openat, statat};

use super::open::DATABASE;

pub(super) struct RecordFolder {
    pub path: PathBuf,
    /// The folder, and its database as it was opened. `None` for an empty record that is written nowhere.
    held: Option<(File, Stat)>,
}

impl RecordFolder {
    pub fn new(path: PathBuf) -> Self {
        let with_database = |folder| statat(&folder, DATABASE, AtFlags::empty()).ok().map(|stat| (folder, stat));
        Self { held: File::open(&path).ok().and_then(with_database), path }
    }

    pub fn check_in_place(&self) -> Result<()> {
        if self.held.as_ref().is_none_or(|(_, database)| is_same_file(database, CWD, &self.path.join(DATABASE))) {
            return Ok(());
        }
        self.check_not_deleted()?;
        let project = self.path.parent().unwrap_or(&self.path).display();
        Err(Error::machine(format!("the project was moved from {project}: `pipe resume` goes on in its new place")))
    }

    /// SQLite would go on writing to a file that nobody can open again.
    pub fn check_not_deleted(&self) -> Result<()> {
        if self.held.as_ref().is_none_or(|(folder, database)| is_same_file(database, folder, Path::new(DATABASE))) {
            return Ok(());
        }
        Err(Error::machine(format!("the record in {} was deleted while it was in use", self.path.display())))
    }

    /// Opens a file or folder of the record for reading, wherever that lies now.
    pub fn open_inside(&self, name: &str) -> io::Result<File> {
        Ok(openat(self.held_folder()?, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    /// Opens a folder of the record, and first makes it if need be.
    pub fn subfolder(&self, name: &str) -> io::Result<File> {
        match mkdirat(self.held_folder()?, name, Mode::RWXU) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => self.open_inside(name),
            Err(cause) => Err(cause.into()),
        }
    }

    fn held_folder(&self) -> io::Result<&File> {
        self.held.as_ref().map(|(folder, _)| folder).ok_or(ErrorKind::NotFound.into())
    }
}

/// The database is not opened to find out, as closing it again would drop SQLite's locks.
fn is_same_file(known: &Stat, folder: impl AsFd, path: &Path) -> bool {
    statat(folder, path, AtFlags::empty()).is_ok_and(|now| (now.st_dev, now.st_ino) == (known.st_dev, known.st_ino))
}
