//! The mounts that give a command its view of the files. `pipe` plans them and makes their folders; a supervisor mounts.
//!
//! All is read-only but the writable paths and the private folders. A private folder is an overlay on the real one. HOME,
//! and a folder that cannot be overlaid whole, is instead a new folder with a mount or a copy for each open entry.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Defaults;
use super::disk::{is_within, place_in};
use super::rules::{Access, Rules};

/// Larger dot files are mounted, not copied.
const COPIED_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mount {
    pub at: PathBuf,
    pub source: Source,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Source {
    Bind {
        from: PathBuf,
        writable: bool,
    },
    /// Where it fails, the folder is bound read-only, unless the overlay `hides` something.
    Overlay {
        lower: Vec<PathBuf>,
        upper: PathBuf,
        work: PathBuf,
        hides: bool,
    },
    /// An empty read-only folder, with room for the mounts inside it.
    Cover,
    /// A file that cannot be opened.
    Blocked,
    /// A link inside a cover.
    Link(PathBuf),
}

/// How the folder around a path is shown.
#[derive(Clone, Copy, PartialEq)]
enum Within<'a> {
    Real,
    Cover,
    /// An overlay inside this private folder.
    Overlay(&'a Path),
    /// A new folder inside this private folder.
    New(&'a Path),
}

pub struct MountPlan<'a> {
    rules: &'a Rules,
    defaults: &'a Defaults,
    private: &'a [PathBuf],
    /// Takes what commands write.
    scratch: &'a Path,
    kept: &'a [PathBuf],
    /// The machine's own mounts, which an overlay would not show. `None` where there are no overlays.
    mounted: Option<Vec<PathBuf>>,
    overlays: usize,
    pub mounts: Vec<Mount>,
    /// What was put in `scratch`, other than folders.
    pub planted: Vec<PathBuf>,
    pub folders: BTreeSet<PathBuf>,
}

impl<'a> MountPlan<'a> {
    pub fn new(
        rules: &'a Rules,
        defaults: &'a Defaults,
        private: &'a [PathBuf],
        scratch: &'a Path,
        kept: &'a [PathBuf],
        overlays: bool,
    ) -> io::Result<Self> {
        let mounted = overlays.then(mount_points);
        let (mounts, planted, folders) = Default::default();
        let mut plan = Self { rules, defaults, private, scratch, kept, mounted, overlays: 0, mounts, planted, folders };
        fs::create_dir_all(scratch)?;
        plan.descend(Path::new("/"), Within::Real)?;
        Ok(plan)
    }

    /// Shows `from` under the name `at` too, which lies at the top of a private folder.
    pub fn alias(&mut self, from: &Path, at: &Path) -> io::Result<()> {
        self.make_folder(at.parent().unwrap_or(at), at)?;
        self.mount(at, Source::Bind { from: from.to_owned(), writable: true });
        Ok(())
    }

    fn mount(&mut self, at: &Path, source: Source) {
        self.mounts.push(Mount { at: at.to_owned(), source });
    }

    /// The outermost paths in `folder` that have a rule or are private.
    fn marks_in(&self, folder: &Path) -> Vec<PathBuf> {
        let private = self.private.iter().filter(|path| path.starts_with(folder) && *path != folder).cloned();
        let mut marks: Vec<_> = self.rules.inside(folder).map(|(path, _)| path.to_owned()).chain(private).collect();
        marks.sort();
        marks.dedup_by(|inner, outer| inner.starts_with(outer));
        marks
    }

    fn descend(&mut self, folder: &Path, within: Within<'a>) -> io::Result<()> {
        self.marks_in(folder).iter().try_for_each(|path| self.show(path, within))
    }

    fn show(&mut self, path: &Path, within: Within<'a>) -> io::Result<()> {
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        if found.is_symlink() {
            return self.link(path, within);
        }
        if let Some(root) = self.private.iter().find(|root| *root == path) {
            self.make_room(path, true, within)?;
            return self.layer(root, path);
        }
        let access = match self.rules.at(path) {
            // A socket cannot be reached through an overlay.
            Access::Read if found.is_dir() && !holds_socket(path) => Access::Shared,
            access => access,
        };
        let marks = self.marks_in(path);
        match (access, within) {
            (Access::Hidden | Access::Closed, Within::New(root) | Within::Overlay(root)) if !found.is_dir() => {
                match self.defaults.cleaned.get(path) {
                    Some(text) => self.plant(root, path, |file| fs::write(file, text)),
                    None if within == Within::New(root) => Ok(()),
                    None => self.plant(root, path, whiteout),
                }
            }
            (Access::Hidden, Within::Overlay(root)) if marks.is_empty() => self.plant(root, path, whiteout),
            (Access::Hidden | Access::Closed, Within::Cover) | (Access::Hidden, Within::New(_)) => {
                self.descend(path, within)
            }
            (Access::Hidden | Access::Closed, _) => {
                self.make_room(path, true, within)?;
                self.mount(path, if found.is_dir() { Source::Cover } else { Source::Blocked });
                self.descend(path, Within::Cover)
            }
            (Access::Shared, Within::Real | Within::Overlay(_)) => self.descend(path, within),
            (Access::Shared, Within::New(root)) if found.is_dir() => self.layer(root, path),
            (Access::Shared, Within::New(_)) if !found.is_file() => Ok(()),
            (Access::Shared, Within::New(root)) if found.len() <= COPIED_BYTES && self.is_kept(root) => {
                // One that the user cannot read, a command could not either.
                self.plant(root, path, |file| fs::copy(path, file).map(drop)).or(Ok(()))
            }
            (Access::Read, Within::Real) => self.descend(path, within),
            (Access::Shared | Access::Read | Access::Write, _) => self.bind(path, found.is_dir(), within),
        }
    }

    fn bind(&mut self, path: &Path, is_folder: bool, within: Within<'a>) -> io::Result<()> {
        self.make_room(path, is_folder, within)?;
        self.mount(path, Source::Bind { from: path.to_owned(), writable: self.rules.at(path) == Access::Write });
        self.descend(path, Within::Real)
    }

    fn link(&mut self, path: &Path, within: Within<'a>) -> io::Result<()> {
        match (path.read_link(), within) {
            (Ok(target), Within::New(root)) => self.plant(root, path, |link| symlink(target, link))?,
            (Ok(target), Within::Cover) => self.mount(path, Source::Link(target)),
            _ => {}
        }
        Ok(())
    }

    /// Whether `root` is HOME or a cache, as against a folder for temporary files.
    fn is_kept(&self, root: &Path) -> bool {
        self.defaults.private.iter().any(|private| private == root)
    }

    /// Makes the folder `path` of the private folder `root` writable, with the real one's files under it.
    fn layer(&mut self, root: &'a Path, path: &Path) -> io::Result<()> {
        let place = |kept: &PathBuf| Some(place_in(kept, root, path)).filter(|it| it.is_dir() && is_within(kept, it));
        let kept: Vec<_> = self.kept.iter().filter_map(place).collect();
        let is_shown = !self.rules.at(path).is_closed() && path.is_dir();
        // The kernel refuses a lower layer that lies inside another.
        let is_whole = self.mounted.as_ref().is_some_and(|mounted| {
            !mounted.iter().chain(&kept).any(|inner| is_shown && inner != path && inner.starts_with(path))
        });
        if path != root && !is_whole && !self.is_kept(root) {
            return self.bind(path, true, Within::New(root));
        }
        let upper = self.make_folder(root, path)?;
        if is_whole && (is_shown || path != root && self.marks_in(path).is_empty()) {
            let (place, planted) = (self.mounts.len(), self.planted.len());
            self.descend(path, Within::Overlay(root))?;
            let work = self.scratch.join(format!("work{}", self.overlays));
            fs::create_dir(&work)?;
            self.overlays += 1;
            let lower = kept.into_iter().chain(is_shown.then(|| path.to_owned())).collect();
            let source = Source::Overlay { lower, upper, work, hides: self.planted.len() > planted };
            self.mounts.insert(place, Mount { at: path.to_owned(), source });
            return Ok(());
        }
        if path == root {
            self.mount(path, Source::Bind { from: upper, writable: true });
        }
        self.fill(root, path, &kept)
    }

    /// Gives a new folder the open entries of the real one, and those of the kept layers.
    fn fill(&mut self, root: &'a Path, folder: &Path, kept: &[PathBuf]) -> io::Result<()> {
        let (marks, within) = (self.marks_in(folder), Within::New(root));
        let mut entries = BTreeSet::from_iter(self.rules.visible_in(folder));
        entries
            .extend(marks.iter().filter_map(|mark| Some(folder.join(mark.strip_prefix(folder).ok()?.iter().next()?))));
        entries.iter().try_for_each(|entry| self.show(entry, within))?;
        for entry in kept.iter().filter_map(|kept| kept.read_dir().ok()).flatten().flatten() {
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if path.to_str().is_none() || !entries.insert(path.clone()) {
                continue;
            }
            if kind.is_dir() {
                self.layer(root, &path)?;
            } else if kind.is_symlink() {
                self.plant(root, &path, |link| symlink(entry.path().read_link()?, link))?;
            } else if kind.is_file() {
                self.plant(root, &path, |file| fs::copy(entry.path(), file).map(drop))?;
            }
        }
        Ok(())
    }

    /// Makes the place that `path` is mounted on, where it has none.
    fn make_room(&mut self, path: &Path, is_folder: bool, within: Within<'a>) -> io::Result<()> {
        match within {
            Within::New(root) if is_folder => self.make_folder(root, path).map(drop),
            Within::New(root) => self.plant(root, path, |file| fs::write(file, "")),
            _ => Ok(()),
        }
    }

    fn make_folder(&mut self, root: &Path, path: &Path) -> io::Result<PathBuf> {
        let made = place_in(self.scratch, root, path);
        if !self.folders.contains(&made) {
            if let Some(parent) = path.parent().filter(|_| path != root) {
                self.make_folder(root, parent)?;
            }
            fs::create_dir(&made)?;
            // An overlay shows the mode of its upper folder.
            if let Ok(real) = path.metadata() {
                fs::set_permissions(&made, fs::Permissions::from_mode(real.permissions().mode() | 0o700))?;
            }
            self.folders.insert(made.clone());
        }
        Ok(made)
    }

    fn plant(&mut self, root: &Path, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        self.make_folder(root, path.parent().unwrap_or(root))?;
        let file = place_in(self.scratch, root, path);
        make(&file)?;
        self.planted.push(file);
        Ok(())
    }
}

/// In an overlay, this hides the file under it.
fn whiteout(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::mknodat(rustix::fs::CWD, path, rustix::fs::FileType::CharacterDevice, 0.into(), 0)?);
    #[cfg(not(target_os = "linux"))]
    Err(io::Error::other(format!("there are no overlays to hide {}", path.display())))
}

fn holds_socket(folder: &Path) -> bool {
    folder.read_dir().into_iter().flatten().flatten().any(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()))
}

fn mount_points() -> Vec<PathBuf> {
    let table = fs::read("/proc/self/mounts").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    table.lines().filter_map(|line| line.split(' ').nth(1)).map(|path| path.replace("\\040", " ").into()).collect()
}
