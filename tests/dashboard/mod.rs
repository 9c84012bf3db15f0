//! A running `pipe serve`, and just enough HTTP to say exactly which headers it is sent.
#![allow(dead_code, clippy::unwrap_used, reason = "each test file uses a part of it, and a test may panic")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::Value;

use crate::rig::{Project, Started};

pub struct Served {
    pub process: Started,
    pub url: String,
    pub port: u16,
    pub token: String,
    /// The first that it printed.
    pub line: Value,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Served {
    pub fn start(project: &Project) -> Self {
        let mut command = project.command(env!("CARGO_BIN_EXE_pipe"));
        let mut process = Started(
            command
                .args(["serve", "--port", "0", "--json"])
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let server: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        let [url, token] = ["url", "token"].map(|key| server[key].as_str().unwrap().to_owned());
        Self { process, url, port: server["port"].as_u64().unwrap().try_into().unwrap(), token, line: server }
    }

    /// `request` is a method and a path. A `Host` is added unless `headers` has one.
    pub fn send(&self, request: &str, headers: &[&str], body: &str) -> Answer {
        let mut head = format!("{request} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
        if !headers.iter().any(|header| header.starts_with("Host:")) {
            head += &format!("Host: 127.0.0.1:{}\r\n", self.port);
        }
        head.extend(headers.iter().map(|header| format!("{header}\r\n")));
        let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), Vec::new());
        // A request that is refused may be cut off before its end.
        let _cut = (stream.write_all(format!("{head}\r\n{body}").as_bytes()), stream.read_to_end(&mut answer));
        let answer = String::from_utf8(answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.to_owned() }
    }

    pub fn bearer(&self) -> String {
        format!("Authorization: Bearer {}", self.token)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), &[&self.bearer()], "")
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let answer = self.get(path);
        assert_eq!(answer.status, 200, "{path}: {}", answer.body.split("<main").last().unwrap());
        answer.body
    }

    pub fn submit(&self, path: &str, form: &str) -> Answer {
        self.send(&format!("POST {path}"), &[&self.bearer(), FORM], form)
    }

    pub fn deliver(&self, id: &str, signal: &str) -> Answer {
        self.send("POST /signals", &[&self.bearer(), &format!("Idempotency-Key: {id}")], signal)
    }
}

pub const FORM: &str = "Content-Type: application/x-www-form-urlencoded";

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
    }
}
