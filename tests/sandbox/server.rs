//! A web server on loopback. It also stands in for the user's own proxy, and so for any host.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::rig::Project;

pub struct Server {
    pub port: u16,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Answers `hello` to all.
    pub fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), None)
    }

    pub fn of_files(folder: &Path) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), Some(folder.to_owned()))
    }

    pub fn on(listener: TcpListener, files: Option<PathBuf>) -> Self {
        let (port, heard) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(Vec::new())));
        let noted = heard.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (noted, files) = (noted.clone(), files.clone());
                std::thread::spawn(move || answer(&client, files.as_deref(), &noted));
            }
        });
        Self { port, heard }
    }

    /// Makes it the user's proxy, so that even a guard that failed would send nothing off this machine.
    pub fn stand_in_for_all(&self, project: &mut Project) {
        let address = format!("http://me:proxy-{}@127.0.0.1:{}", crate::SECRET, self.port);
        project.set("HTTP_PROXY", &address).set("HTTPS_PROXY", &address);
    }

    /// Each request, with its headers and body.
    pub fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }

    pub fn count(&self, part: &str) -> usize {
        self.heard().iter().filter(|request| request.lines().next().is_some_and(|line| line.contains(part))).count()
    }
}

fn answer(mut client: &TcpStream, files: Option<&Path>, heard: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let mut input = BufReader::new(client);
    loop {
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") && input.read_line(&mut request)? > 0 {}
        let length = request.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        input.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;
        while request.contains("chunked") && !request.ends_with("\r\n0\r\n\r\n") && input.read_line(&mut request)? > 0 {
        }
        heard.lock().unwrap().push(request.clone());
        if request.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            continue;
        }
        let target = request.split(' ').nth(1).unwrap_or_default().trim_start_matches("http://");
        let path = target.split_once('/').unwrap_or_default().1;
        let body = files.map_or(Ok(b"hello\n".to_vec()), |files| std::fs::read(files.join(path)));
        let (status, body) = body.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
        write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
        return client.write_all(if request.starts_with("HEAD") { &[] } else { &body });
    }
}
