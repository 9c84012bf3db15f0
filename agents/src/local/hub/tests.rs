//! Downloads from a hub on loopback that misbehaves to order.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use pipe_engine::progress::Activity;
use pipe_host::Halt;
use sha2::{Digest, Sha256};

use super::super::tests::{call, reason};
use super::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const FILE: &str = "model.safetensors";
const SIZE: usize = 10_000;
/// The id that git gives the content.
const GIT_ID: &str = "37aa20118c867666fb0bfcf3d6b343e7b6bae34f";

/// What the server does with one GET.
#[derive(Clone, Copy)]
enum ConfigError {
    CutAfter(usize),
    StallAfter(usize),
    Corrupt,
    IgnoreRange,
    Status(u16),
}

fn content() -> Vec<u8> {
    (0..SIZE).map(|at| (at % 251) as u8).collect()
}

fn digest() -> String {
    format!("{:x}", Sha256::digest(content()))
}

struct Rig {
    hub: Hub,
    /// The head of each request, in lower case.
    requests: Arc<Mutex<Vec<String>>>,
    _cache: tempfile::TempDir,
}

impl Rig {
    fn new(errors: &[ConfigError]) -> Self {
        let (listener, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let endpoint = format!("http://{}/", listener.local_addr().unwrap());
        let given = [("HF_ENDPOINT", &*endpoint), ("HF_HOME", cache.path().to_str().unwrap())];
        // As `hf auth login` leaves it.
        fs::write(cache.path().join("token"), "t0k\n").unwrap();
        let hub = Hub { pause: Duration::ZERO, ..hub_with(&given) };
        let (requests, mut errors) = (Arc::new(Mutex::new(Vec::new())), VecDeque::from(errors.to_vec()));
        let log = Arc::clone(&requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = lines.collect::<Vec<_>>().join("\n").to_lowercase();
                log.lock().unwrap().push(request.clone());
                let _ = answer(&mut stream, &request, &mut errors);
            }
        });
        Self { hub, requests, _cache: cache }
    }

    fn fetch(&self, call: &Call<'_>) -> Result<Vec<u8>, Failure> {
        Ok(fs::read(Repository::open(&self.hub, "owner/name", "main", call).require(FILE)?).unwrap())
    }

    /// Where each transfer was asked to begin.
    fn offsets(&self) -> Vec<usize> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|request| request.starts_with("get /storage")).map(|request| offset(request)).collect()
    }

    fn path(&self, within: &str) -> PathBuf {
        self.hub.cache.join("models--owner--name").join(within)
    }
}

fn hub_with(variables: &[(&str, &str)]) -> Hub {
    Hub::from_variables(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into()))
        .unwrap()
}

fn offset(request: &str) -> usize {
    let range = request.lines().find_map(|line| line.strip_prefix("range: bytes="));
    range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap())
}

/// Like the real hub, it lists a large file in a redirect to its storage.
fn answer(stream: &mut TcpStream, request: &str, errors: &mut VecDeque<ConfigError>) -> std::io::Result<()> {
    let mut head = |status: u16, length: usize, more: &str| {
        write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n{more}\r\n")
    };
    if request.contains(" /owner/old/") {
        return head(307, 0, &format!("location: /owner/name/resolve/main/{FILE}\r\n"));
    }
    if request.contains(" /owner/name/") && request.contains(FILE) {
        let host = request.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
        let facts = format!("x-repo-commit: {COMMIT}\r\nx-linked-etag: \"{}\"\r\nx-linked-size: {SIZE}", digest());
        return head(302, 0, &format!("location: http://{host}/storage\r\n{facts}\r\n"));
    }
    if request.starts_with("head /owner/name/") && request.contains("config.json") {
        return head(200, SIZE, &format!("x-repo-commit: {COMMIT}\r\netag: W/\"{GIT_ID}\"\r\n"));
    }
    if !request.starts_with("get ") {
        return head(404, 0, "");
    }
    let error = errors.pop_front();
    let from = if matches!(error, Some(ConfigError::IgnoreRange)) { 0 } else { offset(request) };
    let mut body = content().split_off(from);
    if let Some(ConfigError::Status(status)) = error {
        return head(status, 0, "retry-after: 7\r\n");
    }
    head(if from > 0 { 206 } else { 200 }, body.len(), "")?;
    match error {
        Some(ConfigError::CutAfter(length) | ConfigError::StallAfter(length)) => body.truncate(length),
        Some(ConfigError::Corrupt) => body[0] ^= 1,
        _ => {}
    }
    stream.write_all(&body)?;
    if matches!(error, Some(ConfigError::StallAfter(_))) {
        let mut open = stream.try_clone()?;
        std::thread::spawn(move || open.read(&mut [0]));
    }
    Ok(())
}

#[test]
fn a_download_lands_in_the_standard_layout_and_is_never_asked_for_again() {
    let (rig, seen) = (Rig::new(&[]), Mutex::new(None));
    let watch = |activity: Activity<'_>| {
        if let Activity::Download { file, bytes, total } = activity {
            *seen.lock().unwrap() = Some((file.to_owned(), bytes, total));
        }
    };
    let call = call("").watched_by(&watch);
    for _ in 0..2 {
        assert_eq!(rig.fetch(&call), Ok(content()));
        assert_eq!(Repository::open(&rig.hub, "owner/name", "main", &call).optional("absent.json"), Ok(None));
    }
    assert_eq!(*seen.lock().unwrap(), Some((FILE.into(), SIZE as u64, Some(SIZE as u64))));
    assert_eq!(fs::read_to_string(rig.path("refs/main")).unwrap(), COMMIT);
    let link = fs::read_link(rig.path(&format!("snapshots/{COMMIT}/{FILE}"))).unwrap();
    assert_eq!(link, Path::new("../../blobs").join(digest()));
    let requests = rig.requests.lock().unwrap();
    assert_eq!(requests.len(), 4, "{requests:#?}");
    assert!(requests[0].contains("authorization: bearer t0k"));
}

#[test]
fn a_cut_download_goes_on_where_it_broke_for_as_long_as_it_gains() {
    let rig = Rig::new(&[ConfigError::CutAfter(1000); 6]);
    assert_eq!(rig.fetch(&call("")), Ok(content()));
    assert_eq!(rig.offsets(), [0, 1000, 2000, 3000, 4000, 5000, 6000]);
}

#[test]
fn a_server_that_ignores_or_refuses_ranges_is_read_from_the_start() {
    for error in [ConfigError::IgnoreRange, ConfigError::Status(416)] {
        assert_eq!(Rig::new(&[ConfigError::CutAfter(1000), error]).fetch(&call("")), Ok(content()));
    }
}

#[test]
fn a_corrupt_download_starts_again() {
    let rig = Rig::new(&[ConfigError::CutAfter(1000), ConfigError::Corrupt]);
    assert_eq!(rig.fetch(&call("")), Ok(content()));
    assert_eq!(rig.offsets(), [0, 1000, 0]);
}

#[test]
fn a_small_file_is_checked_against_its_git_id() {
    let (rig, call) = (Rig::new(&[ConfigError::Corrupt]), call(""));
    let path = Repository::open(&rig.hub, "owner/name", "main", &call).require("config.json").unwrap();
    assert_eq!(fs::read(path).unwrap(), content());
}

#[test]
fn a_file_that_is_always_corrupt_is_refused_and_never_cached() {
    let rig = Rig::new(&[ConfigError::Corrupt; 9]);
    assert!(reason(rig.fetch(&call(""))).contains("size and hash"));
    assert_eq!(fs::read_dir(rig.path("blobs")).unwrap().count(), 0);
}

#[test]
fn a_cancelled_download_ends_though_the_server_is_silent_and_the_next_goes_on_from_there() {
    let (rig, first) = (Rig::new(&[ConfigError::StallAfter(3000)]), call(""));
    std::thread::scope(|scope| {
        let fetching = scope.spawn(|| rig.fetch(&first));
        let partial = rig.path(&format!("blobs/{}.incomplete", digest()));
        while !fetching.is_finished() && !partial.metadata().is_ok_and(|file| file.len() == 3000) {
            std::thread::sleep(Duration::from_millis(5));
        }
        first.shell.cancel.end(Halt::Interrupted);
        assert_eq!(fetching.join().unwrap(), Err(Halt::Interrupted.into()));
    });
    assert_eq!(rig.fetch(&call("")), Ok(content()));
    assert_eq!(rig.offsets(), [0, 3000]);
}

#[test]
fn a_second_process_waits_for_the_first_and_takes_its_file() {
    let rig = Rig::new(&[]);
    let path = rig.hub.cache.join(format!(".locks/models--owner--name/{}.lock", digest()));
    let held = download::lock(&path, &call("")).unwrap();
    let finish_when_awaited = |_: Activity<'_>| {
        write_whole(&rig.path(&format!("blobs/{}", digest())), &"x".repeat(SIZE)).unwrap();
        held.unlock().unwrap();
    };
    assert_eq!(rig.fetch(&call("").watched_by(&finish_when_awaited)), Ok(vec![b'x'; SIZE]));
    assert!(rig.offsets().is_empty());
}

#[test]
fn an_outage_passes_and_a_refusal_says_what_to_do() {
    let outage = Rig::new(&[ConfigError::Status(503)]).fetch(&call(""));
    assert!(matches!(outage, Err(Failure::Passing { retry_after: Some(pause), .. }) if pause.as_secs() == 7));
    assert!(reason(Rig::new(&[ConfigError::Status(401)]).fetch(&call(""))).contains("HF_TOKEN"));
}

#[test]
fn a_renamed_model_is_followed_and_an_unknown_one_is_named() {
    let (rig, call) = (Rig::new(&[]), call(""));
    assert!(Repository::open(&rig.hub, "owner/old", "main", &call).require(FILE).is_ok());
    let unknown = Repository::open(&rig.hub, "owner/typo", "main", &call).require(FILE);
    assert!(reason(unknown).contains("has no model owner/typo"));
}

#[test]
fn offline_nothing_is_asked_of_the_hub() {
    let mut rig = Rig::new(&[]);
    rig.hub.offline = true;
    assert!(reason(rig.fetch(&call(""))).contains("HF_HUB_OFFLINE"));
    assert!(rig.requests.lock().unwrap().is_empty());
}

#[test]
fn the_cache_is_where_the_other_clients_have_it() {
    let all = [("HF_HUB_CACHE", "~/a"), ("HF_HOME", "/b"), ("XDG_CACHE_HOME", "/c"), ("HOME", "/d")];
    let expected = ["/d/a", "/b/hub", "/c/huggingface/hub", "/d/.cache/huggingface/hub"];
    for (first, expected) in expected.iter().enumerate() {
        assert_eq!(hub_with(&all[first..]).cache, Path::new(expected));
    }
    assert!(hub_with(&[("HOME", "/d"), ("HF_HUB_OFFLINE", "True")]).offline);
    assert!(!hub_with(&[("HOME", "/d"), ("HF_HUB_OFFLINE", "0")]).offline);
}
