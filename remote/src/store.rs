//! Contents by hash, in a shared folder or an S3 bucket.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use pipe_engine::run::workers::Store;
use pipe_host::files::{Blobs, Hash};
use pipe_host::{Context, Error, Result};
use tempfile::NamedTempFile;

use crate::credentials;
use crate::settings::Location;
use crate::temporal::{ANSWER_WITHIN, causes, runtime};

/// How many contents are on their way at once.
const WIDTH: usize = 16;
/// A larger content travels in parts, and is never held whole.
const PART_BYTES: u64 = 8 << 20;
/// Written to see that the store can be used.
const PROBE: &[u8] = b"pipe\n";

pub struct Objects {
    location: Location,
    objects: Box<dyn ObjectStore>,
}

enum Download {
    Bytes(Vec<u8>),
    File(NamedTempFile),
}

impl Objects {
    /// Fails within seconds unless it can be written.
    pub fn open(location: &Location) -> Result<Arc<Self>> {
        let unusable = |cause: String| Error::machine(format!("cannot use the store {location}: {cause}"));
        let objects = match location {
            Location::Folder(folder) => in_folder(folder),
            Location::S3 { bucket, prefix } => in_bucket(bucket, prefix),
        };
        let store = Self { location: location.clone(), objects: objects.map_err(unusable)? };
        let probe =
            async { tokio::time::timeout(ANSWER_WITHIN, store.objects.put(&key(Hash::of(PROBE)), PROBE.into())).await };
        let written = runtime()?.block_on(probe);
        written.map_err(|_| unusable("it does not answer".into()))?.map_err(|cause| unusable(causes(&cause)))?;
        Ok(Arc::new(store))
    }

    async fn upload(&self, hash: Hash, from: &dyn Blobs) -> Result<()> {
        let failed = |cause| self.failure("write to", &cause);
        let there = self.objects.head(&key(hash)).await;
        let (length, mut content) = from.open(hash)?;
        if there.is_ok_and(|there| there.size == length) {
            return Ok(());
        }
        let mut next = || {
            let mut part = Vec::new();
            (&mut content).take(PART_BYTES).read_to_end(&mut part).doing("read a stored file").map(|_| part)
        };
        if length <= PART_BYTES {
            return self.objects.put(&key(hash), next()?.into()).await.map(drop).map_err(failed);
        }
        let upload = self.objects.put_multipart(&key(hash)).await.map_err(failed)?;
        let mut parts = WriteMultipart::new_with_chunk_size(upload, PART_BYTES as usize);
        for _ in 0..length.div_ceil(PART_BYTES) {
            parts.wait_for_capacity(2).await.map_err(failed)?;
            parts.put(next()?.into());
        }
        parts.finish().await.map(drop).map_err(failed)
    }

    async fn download(&self, hash: Hash) -> Result<Download> {
        let failed = |cause| match cause {
            object_store::Error::NotFound { .. } => Error::input(format!(
                "the store {} lacks {}: the coordinator and its workers must share one store",
                self.location,
                key(hash)
            )),
            cause => self.failure("read from", &cause),
        };
        let found = self.objects.get(&key(hash)).await.map_err(failed)?;
        if found.meta.size <= PART_BYTES {
            return Ok(Download::Bytes(found.bytes().await.map_err(failed)?.into()));
        }
        // In the cache, where no command can read it.
        let folder = pipe_host::workspace::cache_dir()?;
        let (mut file, mut parts) = (NamedTempFile::new_in(&folder).at("write", &folder)?, found.into_stream());
        while let Some(part) = parts.try_next().await.map_err(failed)? {
            file.write_all(&part).at("write", &folder)?;
        }
        Ok(Download::File(file))
    }

    async fn receive(&self, hash: Hash, into: &dyn Blobs) -> Result<()> {
        match self.download(hash).await? {
            Download::Bytes(bytes) if Hash::of(&bytes) == hash => into.put(&bytes).map(drop),
            Download::File(file) if Hash::of_file(file.path())? == hash => into.put_files(&[file.path()]).map(drop),
            _ => {
                self.objects
                    .delete(&key(hash))
                    .await
                    .map_err(|cause| self.failure("remove a damaged file from", &cause))?;
                Err(Error::input(format!(
                    "{} in the store {} was damaged, and is removed so that it can be sent again",
                    key(hash),
                    self.location
                )))
            }
        }
    }

    fn failure(&self, verb: &str, cause: &object_store::Error) -> Error {
        Error::machine(format!("cannot {verb} the store {}: {}", self.location, causes(cause)))
    }
}

impl Store for Objects {
    fn send(&self, hashes: &[Hash], from: &dyn Blobs) -> Result<()> {
        let each = stream::iter(hashes).map(|hash| self.upload(*hash, from));
        runtime()?.block_on(each.buffer_unordered(WIDTH).try_collect())
    }

    fn fetch(&self, hashes: &[Hash], into: &dyn Blobs) -> Result<()> {
        let each = stream::iter(hashes).map(|hash| self.receive(*hash, into));
        runtime()?.block_on(each.buffer_unordered(WIDTH).try_collect())
    }
}

fn key(hash: Hash) -> object_store::path::Path {
    let hex = hash.to_string();
    format!("{}/{hex}", &hex[..2]).into()
}

fn in_folder(folder: &Path) -> Result<Box<dyn ObjectStore>, String> {
    // Only the last part is made, so that a share that is not mounted is an error. It will hold hidden checks, which
    // must reach no commit and no workspace where it lies in a project.
    match std::fs::create_dir(folder).and_then(|()| std::fs::write(folder.join(".gitignore"), "*\n")) {
        Err(cause) if !folder.is_dir() => Err(format!("cannot create it: {cause}")),
        _ => Ok(Box::new(LocalFileSystem::new_with_prefix(folder).map_err(|cause| causes(&cause))?)),
    }
}

fn in_bucket(bucket: &str, prefix: &str) -> Result<Box<dyn ObjectStore>, String> {
    if !credentials::are_named(|name| std::env::var(name).is_ok()) {
        return Err("it needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
    }
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let endpoints =
        [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint].map(|key| builder.get_config_value(&key));
    let is_plain = endpoints.iter().flatten().any(|endpoint| endpoint.starts_with("http://"));
    let bucket = builder
        .with_allow_http(is_plain)
        // The usual limit covers a whole download, however large.
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1h")
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), "30s")
        .with_retry(RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() })
        .build();
    Ok(Box::new(PrefixStore::new(bucket.map_err(|cause| causes(&cause))?, prefix)))
}
