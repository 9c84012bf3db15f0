//! Keeping a copied login and the user's own in step.
//!
//! A refresh token works once. If a CLI spent it in a copy that is then thrown away, the user and every other run
//! would be logged out. So new tokens, and nothing else, go back to the user's file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pipe_engine::lock;
use pipe_engine::secrets::Secrets;
use rustix::fs::{Mode, OFlags, openat, renameat};
use serde_json::Value;

const LARGEST: u64 = 1 << 20;
const LONGEST_TOKEN: usize = 16 << 10;
/// The names of fields, in lower case and without underscores.
const TOKENS: [&str; 5] = ["access", "accesstoken", "idtoken", "refresh", "refreshtoken"];
const TIMES: [&str; 4] = ["expires", "expiresat", "expirydate", "lastrefresh"];

/// Parallel runs share the user's file.
static TURN: Mutex<()> = Mutex::new(());

pub struct Login {
    original: PathBuf,
    /// Held open: the agent can put a link in the place of any path to it.
    private: File,
    name: &'static str,
    /// What both files last held.
    agreed: Value,
}

impl Login {
    /// `None` where the user has no such file.
    pub fn open(original: &Path, private: &Path, name: &'static str) -> Option<Self> {
        let (original, private) = (original.join(name).canonicalize().ok()?, File::open(private).ok()?);
        let agreed = read_private(&private, name)?;
        Some(Self { original, private, name, agreed })
    }

    pub fn share(&mut self) -> io::Result<()> {
        let _turn = lock(&TURN);
        let Some(original) = File::open(&self.original).ok().and_then(read) else { return Ok(()) };
        let mut merged = original.clone();
        if let Some(private) = read_private(&self.private, self.name) {
            take_refreshed(&mut merged, &self.agreed, &private);
        }
        if merged != original {
            let mut file = tempfile::NamedTempFile::new_in(self.original.parent().unwrap_or(Path::new("/")))?;
            file.write_all(format!("{merged:#}").as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&self.original)?;
        }
        if original != self.agreed {
            self.write_private(&merged)?;
        }
        self.agreed = merged;
        Ok(())
    }

    fn write_private(&self, login: &Value) -> io::Result<()> {
        let draft = format!("{}.{}", self.name, rand::random::<u64>());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        File::from(openat(&self.private, &draft, flags, Mode::RUSR | Mode::WUSR)?)
            .write_all(login.to_string().as_bytes())?;
        Ok(renameat(&self.private, &draft, &self.private, self.name)?)
    }

    pub fn name_secrets(&self, secrets: &mut Secrets) {
        name_secrets(&self.agreed, secrets);
    }
}

fn read_private(folder: &File, name: &str) -> Option<Value> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    read(openat(folder, name, flags, Mode::empty()).ok()?.into())
}

fn read(file: File) -> Option<Value> {
    let mut bytes = Vec::new();
    file.take(LARGEST).read_to_end(&mut bytes).ok()?;
    serde_json::from_slice(&bytes).ok()
}

fn plain(key: &str) -> String {
    key.to_lowercase().replace('_', "")
}

/// Takes the tokens that changed in `private` and not in `own`. It adds no field, as some can name a command.
fn take_refreshed(own: &mut Value, agreed: &Value, private: &Value) {
    for (key, value) in own.as_object_mut().into_iter().flatten() {
        let (agreed, private) = (&agreed[key], &private[key]);
        let fits = match (&*value, private) {
            (Value::String(_), Value::String(new)) => {
                (1..=LONGEST_TOKEN).contains(&new.len()) && new.bytes().all(|byte| byte.is_ascii_graphic())
            }
            (old, new) => old.is_number() && new.is_number(),
        };
        if fits && value == agreed && TOKENS.iter().chain(&TIMES).any(|name| *name == plain(key)) {
            value.clone_from(private);
        } else {
            take_refreshed(value, agreed, private);
        }
    }
}

fn name_secrets(login: &Value, secrets: &mut Secrets) {
    for (key, value) in login.as_object().into_iter().flatten() {
        match value.as_str() {
            Some(token) if TOKENS.contains(&plain(key).as_str()) || plain(key).ends_with("key") => {
                secrets.add("login", token)
            }
            _ => name_secrets(value, secrets),
        }
    }
}
