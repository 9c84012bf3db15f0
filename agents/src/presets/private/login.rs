//! A login that calls share with each other and with the user's own CLI.
//!
//! A refresh token works once, so there is one store: the user's file. An agent cannot be let into its folder, where it
//! could plant a hook. It works on a copy. A token that could end during a call is renewed as that begins, by one call
//! alone, while `pipe` holds the CLI's own lock on the user's file until the new tokens are back.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pipe_engine::agent::{Call, Failure};
use pipe_host::secrets::Secrets;
use pipe_host::{Context, lock};
use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, statat};
use serde_json::Value;

use super::lock::{self as locks, Held, Lock};
use super::tokens;

const LARGEST: u64 = 1 << 20;
/// The CLIs renew a token in its last five minutes.
const LAST_MINUTES: Duration = Duration::from_secs(6 * 60);
/// Some tokens last only an hour, and one that is renewed for every call gains nothing.
const LONGEST_CALL: Duration = Duration::from_secs(45 * 60);
const LONGEST_HOLD: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

/// Access tokens that a CLI was free to renew and did not, as that of a server which is no longer used.
static UNUSED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// A file of logins, and how its CLI guards it.
pub struct Store {
    pub file: &'static str,
    /// Held through a renewal. For a CLI that has none, `pipe`'s own.
    pub renewal_locks: &'static [Lock],
    /// Held around each write.
    pub write_locks: &'static [Lock],
}

impl Store {
    /// What its CLI makes in order to lock it.
    pub fn lock_paths(&self, folder: &Path) -> Vec<PathBuf> {
        self.renewal_locks.iter().chain(self.write_locks).map(|lock| lock.path(folder)).collect()
    }
}

pub struct Login {
    store: &'static Store,
    /// The user's.
    folder: PathBuf,
    /// Held open: the agent can put a link in the place of any path to it.
    private: File,
    /// What the copy held when both were last in step.
    given: Value,
    /// The access tokens that the CLI is to replace as it starts.
    due: Vec<String>,
    /// The access tokens that were replaced during the call. A CLI may still write one back from its memory.
    replaced: Vec<String>,
    /// The user's locks, and since when.
    held: Option<(Vec<Held>, Instant)>,
    /// Whether another process has renewed it since the call began.
    pub renewed_elsewhere: bool,
}

impl Login {
    /// Makes the copy in `private`, once no other process is renewing what it needs. `None` where the user has no login.
    pub fn open(
        store: &'static Store,
        folder: &Path,
        private: &Path,
        call: &Call<'_>,
    ) -> Result<Option<Self>, Failure> {
        let Ok(folder) = folder.canonicalize() else { return Ok(None) };
        let Some(given) = read_own(&folder, store) else { return Ok(None) };
        let opened = File::open(private).at("open", private)?;
        let (due, replaced, held) = Default::default();
        let mut login = Self { store, folder, private: opened, given, due, replaced, held, renewed_elsewhere: false };
        let copy = login.wait_for_lock(call)?;
        login.write_copy(&copy).at("copy the login to", private)?;
        Ok(Some(login))
    }

    /// Waits until no token is due, or this call is the one to renew it. Gives the copy, in which those have expired.
    fn wait_for_lock(&mut self, call: &Call<'_>) -> Result<Value, Failure> {
        let (began, within) = (Instant::now(), call.limit.min(LONGEST_CALL) + LAST_MINUTES);
        loop {
            self.given = read_own(&self.folder, self.store).unwrap_or(self.given.take());
            let mut copy = self.given.clone();
            self.due = tokens::expire(&mut copy, within, &lock(&UNUSED));
            if self.due.is_empty() || self.held.is_some() {
                call.waited(began.elapsed());
                self.held.take_if(|_| self.due.is_empty());
                return Ok(copy);
            }
            if !self.hold() {
                if began.elapsed() > 2 * LONGEST_HOLD {
                    let reason = format!("another process is still renewing the login in {}", self.folder.display());
                    return Err(Failure::Passing { reason, retry_after: None });
                }
                call.shell.cancel.sleep(POLL)?;
            }
        }
    }

    fn hold(&mut self) -> bool {
        if self.held.is_none() {
            self.held = locks::try_take(self.store.renewal_locks, &self.folder).map(|held| (held, Instant::now()));
        }
        self.held.is_some()
    }

    /// Passes new tokens both ways, and takes or lets go of the user's locks. `started` says that the model has answered.
    pub fn tend(&mut self, started: bool) -> io::Result<()> {
        let overdue = self.held.as_ref().is_some_and(|(_, since)| since.elapsed() > LONGEST_HOLD);
        // After a refusal it may renew at any time, and its lock is then followed as closely as can be. This is asked
        // before the copy is read, so that the tokens of a renewal that has ended are in it.
        let renewing = self.has_private_lock() == Some(true) && self.hold();
        self.share()?;
        let current = tokens::access_tokens(&self.given);
        self.due.retain(|token| current.contains(token));
        if !self.due.is_empty() && !renewing && (started || overdue) {
            lock(&UNUSED).extend(std::mem::take(&mut self.due).into_iter().filter(|_| started));
            self.write_copy(&self.given)?;
        }
        self.held.take_if(|_| overdue || !renewing && self.due.is_empty());
        self.held.iter().flat_map(|(held, _)| held).try_for_each(Held::keep_fresh)
    }

    /// Whether the CLI has taken the lock of its copy. `None` for one that has no such lock.
    fn has_private_lock(&self) -> Option<bool> {
        let [Lock::Folder(name), ..] = self.store.renewal_locks else { return None };
        Some(statat(&self.private, *name, AtFlags::SYMLINK_NOFOLLOW).is_ok())
    }

    /// Whether ending the CLI now could lose tokens that are on their way.
    pub fn is_renewing(&self) -> bool {
        self.has_private_lock().unwrap_or(!self.due.is_empty())
    }

    fn share(&mut self) -> io::Result<()> {
        let Some(mut own) = read_own(&self.folder, self.store) else { return Ok(()) };
        let copy = tokens::without(self.read_copy().unwrap_or_default(), &self.replaced);
        if tokens::with_renewed(&own, &self.given, &copy) != own {
            own = self.write_own(&copy)?;
        }
        let latest = tokens::without_blanks(own, &self.given);
        if !tokens::have_same_tokens(&latest, &self.given) && !tokens::have_same_tokens(&latest, &copy) {
            self.write_copy(&latest)?;
            self.renewed_elsewhere = true;
        }
        let (before, current) = (tokens::access_tokens(&self.given), tokens::access_tokens(&latest));
        self.replaced.extend(before.into_iter().filter(|token| !current.contains(token)));
        self.given = latest;
        Ok(())
    }

    fn write_own(&self, copy: &Value) -> io::Result<Value> {
        let path = self.folder.join(self.store.file).canonicalize()?;
        let folder = path.parent().unwrap_or(&self.folder);
        // A write takes a moment. Past that, the only good tokens matter more than a lock that was left behind.
        let _held = (0..40).find_map(|tries| {
            std::thread::sleep(POLL * tries.min(1));
            locks::try_take(self.store.write_locks, folder)
        });
        let own = read_own(&self.folder, self.store).ok_or(io::ErrorKind::InvalidData)?;
        let merged = tokens::with_renewed(&own, &self.given, copy);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(format!("{merged:#}").as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(merged)
    }

    fn read_copy(&self) -> Option<Value> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        read(openat(&self.private, self.store.file, flags, Mode::empty()).ok()?.into())
    }

    fn write_copy(&self, login: &Value) -> io::Result<()> {
        let draft = format!("{}.{}", self.store.file, rand::random::<u64>());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        File::from(openat(&self.private, &draft, flags, Mode::RUSR | Mode::WUSR)?)
            .write_all(login.to_string().as_bytes())?;
        Ok(renameat(&self.private, &draft, &self.private, self.store.file)?)
    }

    pub fn name_secrets(&self, secrets: &mut Secrets) {
        tokens::name_secrets(&self.given, secrets);
    }

    pub fn file(&self) -> &str {
        self.store.file
    }
}

fn read_own(folder: &Path, store: &Store) -> Option<Value> {
    read(File::open(folder.join(store.file)).ok()?)
}

fn read(file: File) -> Option<Value> {
    let mut bytes = Vec::new();
    file.take(LARGEST).read_to_end(&mut bytes).ok()?;
    serde_json::from_slice(&bytes).ok()
}
