//! Real servers on loopback, each for one test.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::rig::{Project, Started, until};

const KEY_ID: &str = "test-key-id";
pub const S3_SECRET: &str = "made-up-key-for-the-test-bucket";

/// Ports that nothing listens on.
pub fn free_ports<const N: usize>() -> [u16; N] {
    [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|port| port.local_addr().unwrap().port())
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

/// SeaweedFS, which makes a bucket when an administrator first writes to it.
pub fn start_s3(project: &mut Project) -> Started {
    let (home, ports) = (project.top.join("s3"), free_ports::<8>());
    let keys = json!({"accessKey": KEY_ID, "secretKey": S3_SECRET});
    let users = json!({"identities": [{"name": "test", "credentials": [keys], "actions": ["Admin"]}]});
    fs::create_dir(&home).and_then(|()| fs::write(home.join("users.json"), users.to_string())).unwrap();
    let services = ["s3", "master", "volume", "filer"];
    let names = services.into_iter().flat_map(|name| [format!("-{name}.port"), format!("-{name}.port.grpc")]);
    let flags = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
                 -master.volumeSizeLimitMB=64 -volume.max=32 -filer.localSocket=filer.sock \
                 -s3 -s3.config=users.json -s3.port.iceberg=0 -s3.localSocket=s3.sock";
    point_at_s3(project, ports[0]);
    launch("weed", &home, ports[0], |command| {
        command.args(flags.split_whitespace()).args(names.zip(ports).map(|(name, port)| format!("{name}={port}")))
    })
}
