//! Real servers on loopback, each for one test.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};

use crate::rig::{Project, Started, until};

const KEY_ID: &str = "test-key-id";
pub const S3_SECRET: &str = "made-up-key-for-the-test-bucket";

/// Ports that nothing listens on. They lie below those that the system hands out, so that none is taken meanwhile.
pub fn free_ports<const N: usize>() -> [u16; N] {
    static TRIED: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let mut ports = std::iter::repeat_with(|| first + TRIED.fetch_add(1, Ordering::Relaxed));
    [(); N].map(|()| ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap())
}

fn program(name: &str, home: &Path) -> Command {
    let folder = std::env::var_os("PIPE_TEST_SERVERS").expect("run these tests with `sh .ci/workers.sh`");
    let mut command = Command::new(Path::new(&folder).join(name));
    command.current_dir(home).env_clear().env("HOME", home).stdin(Stdio::null());
    command
}

/// Starts a server in a new folder, and waits for its port.
fn launch(name: &str, home: &Path, port: u16, set_up: impl FnOnce(&mut Command) -> &mut Command) -> Started {
    fs::create_dir_all(home).unwrap();
    let (log, mut command) = (File::create(home.join("log")).unwrap(), program(name, home));
    let server = Started(set_up(&mut command).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    until(&format!("{name} to listen"), || TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

pub struct Temporal {
    pub address: String,
    /// Holds its database.
    pub home: PathBuf,
    port: u16,
    process: Option<Started>,
}

impl Temporal {
    pub fn start(project: &Project) -> Self {
        let [port] = free_ports();
        let mut server =
            Self { address: format!("127.0.0.1:{port}"), home: project.top.join("temporal"), port, process: None };
        server.revive();
        server
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn revive(&mut self) {
        self.process = Some(launch("temporal", &self.home, self.port, |command| {
            command.args("server start-dev --headless --ip 127.0.0.1 --db-filename history.db".split(' '));
            // It would ask its makers for a newer version.
            command.args(["--port", &self.port.to_string()]).env("TEMPORAL_VERSION_CHECK_DISABLED", "1")
        }));
        until("Temporal's namespace", || self.ask(&["task-queue", "describe", "--task-queue", "any"]).0);
    }

    /// Whether a command of Temporal's own succeeds, and all that it prints.
    pub fn ask(&self, args: &[&str]) -> (bool, String) {
        let done = program("temporal", &self.home).args(args).args(["--address", &self.address]).output().unwrap();
        (done.status.success(), String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned())
    }

    /// How the workflow of a run's first assignment stands. Null where there is none.
    pub fn describe(&self, run: &str) -> Value {
        let (_, said) = self.ask(&["workflow", "describe", "--workflow-id", &format!("pipe-{run}-1"), "-o", "json"]);
        serde_json::from_str(&said).unwrap_or_default()
    }
}

/// Gives the project keys and an endpoint, so that its S3 client looks for neither anywhere else.
pub fn point_at_s3(project: &mut Project, port: u16) {
    project.set("AWS_ACCESS_KEY_ID", KEY_ID).set("AWS_SECRET_ACCESS_KEY", S3_SECRET);
    project.set("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"));
}

/// SeaweedFS, for the bucket `runs`, which it makes when an administrator first writes to it.
pub struct S3 {
    _process: Started,
    sockets: Vec<String>,
}

impl S3 {
    pub fn start(project: &mut Project) -> Self {
        let (home, ports) = (project.top.join("s3"), free_ports::<8>());
        let keys = json!({"accessKey": KEY_ID, "secretKey": S3_SECRET});
        let users = json!({"identities": [{"name": "test", "credentials": [keys], "actions": ["Admin"]}]});
        fs::create_dir(&home).and_then(|()| fs::write(home.join("users.json"), users.to_string())).unwrap();
        let flags = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
                     -master.volumeSizeLimitMB=256 -volume.max=32 -filer.localSocket=filer.sock \
                     -s3 -s3.config=users.json -s3.port.iceberg=0 -s3.localSocket=s3.sock";
        let (mut flags, mut sockets) = (Vec::from_iter(flags.split_whitespace().map(String::from)), Vec::new());
        for (service, ports) in ["s3", "master", "volume", "filer"].into_iter().zip(ports.chunks(2)) {
            flags.extend([format!("-{service}.port={}", ports[0]), format!("-{service}.port.grpc={}", ports[1])]);
            sockets.push(format!("/tmp/seaweedfs-{service}-grpc-{}.sock", ports[1]));
        }
        point_at_s3(project, ports[0]);
        let process = launch("weed", &home, ports[0], |command| command.args(flags));
        // For its first 15 s it holds up any write that needs a new volume, so this waits until it makes some.
        until("SeaweedFS to make volumes", || get(ports[2], "/vol/grow?collection=runs&count=4").contains(" 200 OK"));
        Self { _process: process, sockets }
    }
}

impl Drop for S3 {
    /// No flag puts these elsewhere.
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| drop(fs::remove_file(socket)));
    }
}

fn get(port: u16, path: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap()
}
