//! Models from the Hugging Face hub, kept in the cache that its other clients use.

mod download;
mod http;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pipe_engine::agent::{Call, Failure};
use pipe_host::{Context, Error, Result};

use super::files::{Store, is_plain_name};
use download::Download;
use http::{Client, DownloadError, Listing};

const SILENCE_SECONDS: u32 = 60;
/// How often in a row a request may fail with nothing gained.
const TRIES: u32 = 4;

/// How the hub is reached, and where its files are kept.
pub struct Hub {
    endpoint: String,
    cache: PathBuf,
    offline: bool,
    client: Client,
    /// The wait after a first failure. It doubles with each further one.
    pause: Duration,
}

impl Hub {
    pub fn from_environment() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let text = |name: &str| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let path = |name: &str| match (text(name)?, text("HOME")) {
            (path, Some(home)) if path.starts_with("~/") => Some(Path::new(&home).join(&path[2..])),
            (path, _) => Some(PathBuf::from(path)),
        };
        let home = path("HF_HOME")
            .or_else(|| Some(path("XDG_CACHE_HOME")?.join("huggingface")))
            .or_else(|| Some(path("HOME")?.join(".cache/huggingface")));
        // Where `hf auth login` saves it.
        let saved = path("HF_TOKEN_PATH").or_else(|| Some(home.as_ref()?.join("token")));
        let saved =
            || saved.map(|file| crate::access::read_text(&file).trim().to_owned()).filter(|token| !token.is_empty());
        let cache = path("HF_HUB_CACHE")
            .or_else(|| Some(home?.join("hub")))
            .ok_or_else(|| Error::machine("there is no folder to keep the model in: set HF_HOME"))?;
        let silence = text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok()).filter(|&s| s > 0);
        let is_yes = |value: String| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str());
        Ok(Self {
            endpoint: text("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/').into(),
            cache,
            offline: text("HF_HUB_OFFLINE").is_some_and(is_yes),
            client: Client::new(
                text("HF_TOKEN").or_else(saved),
                Duration::from_secs(silence.unwrap_or(SILENCE_SECONDS).into()),
            ),
            pause: Duration::from_millis(500),
        })
    }
}

/// One model at one commit.
pub struct Repository<'a> {
    hub: &'a Hub,
    name: &'a str,
    revision: &'a str,
    call: &'a Call<'a>,
    folder: String,
    /// Known from the cache or from the hub's first answer. All files come from it, and it is never refreshed.
    commit: Option<String>,
}

impl<'a> Repository<'a> {
    pub fn open(hub: &'a Hub, name: &'a str, revision: &'a str, call: &'a Call<'a>) -> Self {
        let folder = format!("models--{}", name.replace('/', "--"));
        let noted = fs::read_to_string(hub.cache.join(&folder).join("refs").join(revision));
        let commit = Some(noted.as_deref().unwrap_or(revision).trim().to_owned()).filter(|commit| is_hex(commit, 40));
        Self { hub, name, revision, call, folder, commit }
    }

    fn path(&self, parts: &[&str]) -> PathBuf {
        parts.iter().fold(self.hub.cache.join(&self.folder), |path, part| path.join(part))
    }

    fn url(&self, file: &str) -> String {
        let revision = self.commit.as_deref().unwrap_or(self.revision).replace('/', "%2F");
        format!("{}/{}/resolve/{revision}/{file}", self.hub.endpoint, self.name)
    }

    /// Tries again after a temporary error. `step` sets its argument when it has got further than ever before.
    fn persist<T>(
        &self,
        file: &str,
        mut step: impl FnMut(&mut bool) -> Result<T, DownloadError>,
    ) -> Result<T, Failure> {
        let mut failures = 0;
        loop {
            let mut gained = false;
            let error = match step(&mut gained) {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            failures = if gained { 1 } else { failures + 1 };
            if failures == TRIES || !matches!(error, DownloadError::Broken(_)) {
                return Err(self.failure(file, error));
            }
            self.call.shell.cancel.sleep(self.hub.pause * (1 << (failures - 1)))?;
        }
    }

    fn failure(&self, file: &str, error: DownloadError) -> Failure {
        let what = format!("cannot download {file} of {} from {}", self.name, self.hub.endpoint);
        match error {
            DownloadError::Halted(halt) => halt.into(),
            DownloadError::Status(status @ (429 | 500..), retry_after) => {
                Failure::Passing { reason: format!("{what}: it answers HTTP {status}"), retry_after }
            }
            DownloadError::Status(status, _) => Failure::Hard(format!(
                "{what}: it answers HTTP {status}; check the model's name, and set HF_TOKEN or run `hf auth login` if it is private or gated"
            )),
            DownloadError::Broken(cause) => Failure::Hard(format!(
                "{what}: {cause}; run again to go on with the download, or set agent.model to a folder with the model"
            )),
        }
    }

    fn download(&mut self, file: &str, listing: &Listing) -> Result<PathBuf, Failure> {
        let commit = self.commit.get_or_insert_with(|| listing.commit.clone()).clone();
        let blob = self.path(&["blobs", &listing.id]);
        let lock = self.hub.cache.join(".locks").join(&self.folder).join(format!("{}.lock", listing.id));
        let _lock = download::lock(&lock, self.call)?;
        if !blob.metadata().is_ok_and(|found| listing.size.is_none_or(|size| size == found.len())) {
            let mut download = Download::new(&self.hub.client, self.url(file), file, listing, &blob, self.call);
            self.persist(file, |gained| download.go_on(gained))?;
        }
        let link = self.path(&["snapshots", &commit, file]);
        make_parent(&link)?;
        if !link.is_file() {
            // What may be in the way is a link whose blob is gone; if it stays, the next line says so.
            let _ = fs::remove_file(&link);
            let linked = std::os::unix::fs::symlink(Path::new("../../blobs").join(&listing.id), &link);
            linked.or_else(|_| fs::rename(&blob, &link)).at("create", &link)?;
        }
        if self.revision != commit {
            write_whole(&self.path(&["refs", self.revision]), &commit)?;
        }
        Ok(link)
    }
}

impl Store for Repository<'_> {
    fn at_hand(&self, file: &str) -> Option<PathBuf> {
        Some(self.path(&["snapshots", self.commit.as_ref()?, file])).filter(|path| path.is_file())
    }

    fn fetch(&mut self, file: &str) -> Result<Option<PathBuf>, Failure> {
        let at_hand = self.at_hand(file);
        if at_hand.is_some() || self.hub.offline {
            return Ok(at_hand);
        }
        let listing = self.persist(file, |_| self.hub.client.describe(self.url(file), &self.call.shell.cancel))?;
        listing.map(|listing| self.download(file, &listing)).transpose()
    }

    fn optional(&mut self, file: &str) -> Result<Option<PathBuf>, Failure> {
        let Some(commit) = &self.commit else { return self.fetch(file) };
        let absence = self.path(&[".no_exist", commit, file]);
        if self.hub.offline || absence.exists() {
            return Ok(self.at_hand(file));
        }
        let found = self.fetch(file)?;
        if found.is_none() {
            // The note only spares the next run a request, and the cache may be read-only.
            let _ = write_whole(&absence, "");
        }
        Ok(found)
    }

    fn lacks(&self, what: &str) -> Failure {
        let Self { name, revision, hub: Hub { endpoint, cache, offline, .. }, .. } = self;
        Failure::Hard(match (offline, &self.commit) {
            (true, _) => format!("HF_HUB_OFFLINE is set, and the copy of {name} in {} has no {what}", cache.display()),
            (false, None) => format!("{endpoint} has no model {name} at `{revision}`, and no folder has that name"),
            (false, Some(_)) => format!("the model {name} has no {what}"),
        })
    }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn make_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).map(|()| parent).at("create", parent)
}

/// Writes a file so that no other process sees half of it.
fn write_whole(path: &Path, text: &str) -> Result<()> {
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(make_parent(path)?).at("write", path)?;
    file.write_all(text.as_bytes()).at("write", path)?;
    file.persist(path).map(drop).at("write", path)
}
