//! Requests to the hub. Each runs on a thread of its own, so that a silent server cannot delay a cancellation.

use std::io::Read;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use pipe_host::Halt;
use pipe_host::cancel::{Cancel, PATIENCE};
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Body, RequestBuilder};

use super::{is_hex, is_plain_name};

const MOST_REDIRECTS: usize = 5;
const PART_BYTES: usize = 256 << 10;
const PARTS_AHEAD: usize = 16;

pub enum DownloadError {
    /// Worth another try at once.
    Broken(String),
    /// An HTTP status, and how long the server asks to be left alone.
    Status(u16, Option<Duration>),
    Halted(Halt),
}

impl From<pipe_host::Error> for DownloadError {
    fn from(error: pipe_host::Error) -> Self {
        Self::Halted(error.into())
    }
}

/// What the hub says of a file.
pub struct Listing {
    pub commit: String,
    /// Its name among the blobs: the SHA-256 of a large file, git's id of a small one.
    pub id: String,
    pub size: Option<u64>,
}

pub enum Part {
    /// The server sends the file from its beginning, not from where it was asked to.
    Restart,
    Bytes(Vec<u8>),
    End,
}

/// What a request's thread sends. Dropping it ends that thread at its next message.
pub struct Messages<T>(Receiver<Result<T, DownloadError>>);

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    token: Option<String>,
}

impl Client {
    pub fn new(token: Option<String>, silence: Duration) -> Self {
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("pipe/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(silence))
            .timeout_per_read(Some(silence));
        Self { agent: config.build().new_agent(), token }
    }

    /// `None` where the hub has no such file.
    pub fn describe(&self, url: String, cancel: &Cancel) -> Result<Option<Listing>, DownloadError> {
        let client = self.clone();
        Messages::from_thread(move |_| client.head(url)).next(cancel)
    }

    /// The file from an offset on.
    pub fn stream(&self, url: String, offset: u64) -> Messages<Part> {
        let client = self.clone();
        Messages::from_thread(move |sender| client.get(&url, offset, sender))
    }

    /// A redirect to storage elsewhere carries the facts itself; one within the hub is followed.
    fn head(&self, mut url: String) -> Result<Option<Listing>, DownloadError> {
        for _ in 0..MOST_REDIRECTS {
            let response = match self.send(self.agent.head(&url).config().max_redirects(0).build()) {
                Err(DownloadError::Status(404, _)) => return Ok(None),
                other => other?,
            };
            let within = header(&response, "location").filter(|to| to.starts_with('/') && !to.starts_with("//"));
            let Some(path) = within else { return listing(&response).map(Some) };
            let mut parts = url.parse::<Uri>().map_err(broken)?.into_parts();
            parts.path_and_query = Some(path.parse().map_err(broken)?);
            url = Uri::from_parts(parts).map_err(broken)?.to_string();
        }
        Err(broken("it redirects without end"))
    }

    fn get(
        &self,
        url: &str,
        offset: u64,
        sender: &SyncSender<Result<Part, DownloadError>>,
    ) -> Result<Part, DownloadError> {
        let request = self.agent.get(url);
        let ranged = if offset > 0 { request.header("range", format!("bytes={offset}-")) } else { request };
        let response = match self.send(ranged) {
            Err(DownloadError::Status(416, _)) => self.send(self.agent.get(url))?,
            other => other?,
        };
        let pass_on = |part: Part| sender.send(Ok(part)).map_err(broken);
        if response.status() != 206 {
            pass_on(Part::Restart)?;
        }
        let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; PART_BYTES]);
        loop {
            match body.read(&mut buffer).map_err(broken)? {
                0 => return Ok(Part::End),
                length => pass_on(Part::Bytes(buffer[..length].to_vec()))?,
            }
        }
    }

    fn send(&self, mut request: RequestBuilder<WithoutBody>) -> Result<Response<Body>, DownloadError> {
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        // Sizes and ranges count the bytes of the file itself.
        let response = request.header("accept-encoding", "identity").call().map_err(broken)?;
        let pause = header(&response, "retry-after").and_then(|seconds| seconds.parse::<u16>().ok());
        match response.status().as_u16() {
            status @ 400.. => {
                Err(DownloadError::Status(status, pause.map(|seconds| Duration::from_secs(seconds.into()))))
            }
            _ => Ok(response),
        }
    }
}

fn listing(response: &Response<Body>) -> Result<Listing, DownloadError> {
    let tag = header(response, "x-linked-etag").or(header(response, "etag"));
    let id = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"')).filter(|id| is_plain_name(id));
    let commit = header(response, "x-repo-commit").filter(|commit| is_hex(commit, 40));
    let own_size = header(response, "content-length").filter(|_| response.status().is_success());
    let size = header(response, "x-linked-size").or(own_size).and_then(|size| size.parse().ok());
    let (commit, id) = commit.zip(id).ok_or_else(|| broken("it does not answer as a Hugging Face hub does"))?;
    Ok(Listing { commit: commit.into(), id: id.into(), size })
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn broken(cause: impl ToString) -> DownloadError {
    DownloadError::Broken(cause.to_string())
}

impl<T: Send + 'static> Messages<T> {
    /// What `work` returns is the last message.
    fn from_thread(
        work: impl FnOnce(&SyncSender<Result<T, DownloadError>>) -> Result<T, DownloadError> + Send + 'static,
    ) -> Self {
        let (sender, receiver) = sync_channel(PARTS_AHEAD);
        std::thread::spawn(move || sender.send(work(&sender)).is_ok());
        Self(receiver)
    }

    pub fn next(&self, cancel: &Cancel) -> Result<T, DownloadError> {
        loop {
            cancel.check().map_err(DownloadError::Halted)?;
            match self.0.recv_timeout(PATIENCE) {
                Ok(message) => return message,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(broken("the request ended without an answer")),
            }
        }
    }
}
