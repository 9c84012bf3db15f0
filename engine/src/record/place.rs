//! The record's folder, held open: a run goes on recording while the project is moved, and notices where it is deleted.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat, mkdirat, openat, statat};

use super::Record;
use super::open::DATABASE;
use pipe_host::{Error, Result};

pub(super) struct Place {
    folder: File,
    database: Stat,
}

impl Place {
    /// `None` where `dir` has no database.
    pub fn of(dir: &Path) -> Option<Self> {
        let folder = File::open(dir).ok()?;
        Some(Self { database: statat(&folder, DATABASE, AtFlags::empty()).ok()?, folder })
    }

    /// It is not opened to find out, as closing it again would drop SQLite's locks.
    fn has_database_at(&self, folder: impl AsFd, path: &Path) -> bool {
        let is_same = |now: Stat| (now.st_dev, now.st_ino) == (self.database.st_dev, self.database.st_ino);
        statat(folder, path, AtFlags::empty()).is_ok_and(is_same)
    }
}

impl Record {
    /// Fails where the record has been deleted since it was opened, or the project moved.
    pub fn check_in_place(&self) -> Result<()> {
        if self.place.as_ref().is_none_or(|place| place.has_database_at(CWD, &self.dir.join(DATABASE))) {
            return Ok(());
        }
        self.check_not_deleted()?;
        let project = self.dir.parent().unwrap_or(&self.dir).display();
        Err(Error::machine(format!("the project was moved from {project}: `pipe resume` goes on in its new place")))
    }

    /// SQLite would go on writing to a file that nobody can open again.
    pub(super) fn check_not_deleted(&self) -> Result<()> {
        if self.place.as_ref().is_none_or(|place| place.has_database_at(&place.folder, Path::new(DATABASE))) {
            return Ok(());
        }
        Err(Error::machine(format!("the record in {} was deleted while it was in use", self.dir.display())))
    }

    /// Opens a file or folder of the record for reading, wherever that lies now.
    pub(super) fn open_inside(&self, name: &str) -> io::Result<File> {
        Ok(openat(self.held_folder()?, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    /// Opens a folder of the record, and first makes it if need be.
    pub(super) fn subfolder(&self, name: &str) -> io::Result<File> {
        match mkdirat(self.held_folder()?, name, Mode::RWXU) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => self.open_inside(name),
            Err(cause) => Err(cause.into()),
        }
    }

    fn held_folder(&self) -> io::Result<&File> {
        self.place.as_ref().map(|place| &place.folder).ok_or(ErrorKind::NotFound.into())
    }
}
