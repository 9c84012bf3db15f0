//! An HTTP proxy that reaches only the allowed hosts, and passes named ports of this machine on. It runs in `pipe`.

use std::io::{self, BufRead, BufReader, ErrorKind, PipeWriter, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustix::event::{PollFd, PollFlags, poll};

use super::super::{Refusal, Refusals, Refused};
use super::{Host, Upstream, WEB_PORTS};

const HEAD_BYTES: u64 = 64 << 10;
/// Each takes two of `pipe`'s own threads and files.
const MOST_CONNECTIONS: usize = 200;
const TO_CONNECT: Duration = Duration::from_secs(15);

/// It stops when dropped.
pub struct Proxy {
    pub port: u16,
    _alive: PipeWriter,
}

struct Filter {
    hosts: Vec<Host>,
    upstream: Matcher,
    refused: Refusals,
}

impl Proxy {
    /// Each of `forwarded` leads to its own address on this machine.
    pub fn start(
        own: TcpListener,
        mut forwarded: Vec<TcpListener>,
        hosts: Vec<Host>,
        upstream: &Upstream,
        refused: Refusals,
    ) -> io::Result<Self> {
        let ((dropped, alive), port) = (io::pipe()?, own.local_addr()?.port());
        let Upstream { http, https, no_proxy } = upstream.clone();
        let filter = Arc::new(Filter {
            hosts,
            upstream: Matcher::builder().http(http).https(https).no(no_proxy).build(),
            refused,
        });
        forwarded.insert(0, own);
        forwarded.iter().try_for_each(|listener| listener.set_nonblocking(true))?;
        std::thread::Builder::new().spawn(move || {
            loop {
                let mut files: Vec<_> = forwarded.iter().map(|listener| PollFd::new(listener, PollFlags::IN)).collect();
                files.push(PollFd::new(&dropped, PollFlags::IN));
                if poll(&mut files, None).is_ok() && files.last().is_some_and(|file| !file.revents().is_empty()) {
                    return;
                }
                for (place, listener) in forwarded.iter().enumerate() {
                    match listener.accept() {
                        Ok((client, _)) if Arc::strong_count(&filter) <= MOST_CONNECTIONS => {
                            let filter = filter.clone();
                            // A connection that fails is the client's to report.
                            drop(std::thread::Builder::new().spawn(move || filter.serve(&client, place > 0)));
                        }
                        Err(cause) if cause.kind() != ErrorKind::WouldBlock => {
                            std::thread::sleep(Duration::from_millis(10))
                        }
                        _ => {}
                    }
                }
            }
        })?;
        Ok(Self { port, _alive: alive })
    }
}

/// How much of what the client sends next belongs to its request.
enum Body {
    All,
    Bytes(u64),
    Chunked,
}

impl Filter {
    fn serve(&self, mut client: &TcpStream, is_forwarded: bool) -> io::Result<()> {
        client.set_nonblocking(false).and_then(|()| client.set_nodelay(true))?;
        let mut input = BufReader::new(client);
        let opened = if is_forwarded {
            let host: Host = Host::of(client.local_addr()?).parse().map_err(io::Error::other)?;
            (connect(&host.on_loopback())?, Body::All)
        } else {
            match self.open(&read_head(&mut input)?, client) {
                Ok(opened) => opened,
                Err(cause) => {
                    let status =
                        if cause.kind() == ErrorKind::PermissionDenied { "403 Forbidden" } else { "502 Bad Gateway" };
                    let text = format!("pipe: {cause}\n");
                    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close", text.len());
                    return write!(client, "{head}\r\n\r\n{text}");
                }
            }
        };
        relay(input, &opened.0, &opened.1)
    }

    /// Connects to the host that `head` asks for, and passes the request on.
    fn open(&self, head: &[u8], mut client: &TcpStream) -> io::Result<(TcpStream, Body)> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(head).map_err(io::Error::other)?;
        let (method, uri) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
        let (is_tunnel, uri) = (method == "CONNECT", uri.parse::<Uri>().map_err(io::Error::other)?);
        let name = uri.host().filter(|_| is_tunnel || uri.scheme_str() == Some("http"));
        let name =
            name.ok_or_else(|| io::Error::other("this proxy takes CONNECT, and requests for http:// addresses"))?;
        let port = uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 });
        let authority = format!("{name}:{port}");
        let asked: Host = authority.parse().map_err(io::Error::other)?;
        let allowed: Vec<_> = self.hosts.iter().filter(|host| host.allows(&asked)).collect();
        if allowed.is_empty() {
            let is_usual = WEB_PORTS.contains(&port) && asked.on_loopback().is_empty();
            let refusal = Refusal::new(Refused::Host, if is_usual { name } else { &authority });
            self.refused.add(refusal.clone());
            return Err(io::Error::new(ErrorKind::PermissionDenied, refusal.to_string()));
        }
        let whole = format!("{}://{authority}", if is_tunnel { "https" } else { "http" });
        let upstream = self.upstream.intercept(&whole.parse().map_err(io::Error::other)?);
        let upstream = upstream.filter(|_| asked.on_loopback().is_empty());
        let mut server = match &upstream {
            Some(upstream) => connect(&address_of(upstream)?)?,
            None => connect(&resolve(&asked, port, allowed.iter().all(|host| host.wildcard))?)?,
        };
        let login = upstream.as_ref().and_then(Intercept::basic_auth).and_then(|login| login.to_str().ok());
        let login = login.map(|login| format!("Proxy-Authorization: {login}\r\n")).unwrap_or_default();
        if is_tunnel {
            match upstream {
                // Its answer goes to the client, but nothing more goes to it unless it has agreed.
                Some(_) => {
                    server.write_all(
                        format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n").as_bytes(),
                    )?;
                    let answer = read_head(&mut BufReader::with_capacity(1, &server))?;
                    let status = String::from_utf8_lossy(&answer).lines().next().unwrap_or_default().to_owned();
                    if !status.split(' ').nth(1).is_some_and(|code| code.starts_with('2')) {
                        return Err(io::Error::other(format!("your own proxy answered {status}")));
                    }
                    client.write_all(&answer)?;
                }
                None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
            }
            return Ok((server, Body::All));
        }
        let host = if port == 80 { name } else { &authority };
        let front = if upstream.is_some() { format!("http://{host}") } else { String::new() };
        let path = uri.path_and_query().map_or("/", |path| path.as_str());
        let mut head =
            format!("{method} {front}{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{login}").into_bytes();
        let (mut length, mut is_chunked) = (None, false);
        for header in request.headers.iter() {
            match header.name.to_ascii_lowercase().as_str() {
                "content-length" => length = String::from_utf8_lossy(header.value).trim().parse().ok(),
                "transfer-encoding" => is_chunked = true,
                "host" | "connection" | "keep-alive" | "proxy-connection" | "proxy-authorization" => {}
                _ => head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat()),
            }
        }
        // Only this request is passed on, as the next could be for any host.
        let (body, framing) = match length {
            _ if is_chunked => (Body::Chunked, "Transfer-Encoding: chunked\r\n".to_owned()),
            Some(length) => (Body::Bytes(length), format!("Content-Length: {length}\r\n")),
            None => (Body::Bytes(0), String::new()),
        };
        server.write_all(&[&head, framing.as_bytes(), b"\r\n"].concat())?;
        Ok((server, body))
    }
}

fn address_of(upstream: &Intercept) -> io::Result<Vec<SocketAddr>> {
    let uri = upstream.uri();
    if uri.scheme_str() != Some("http") {
        return Err(io::Error::other("your own proxy must be an http:// one; or set `workspace.network` to `open`"));
    }
    Ok((uri.host().unwrap_or_default().trim_matches(['[', ']']), uri.port_u16().unwrap_or(80))
        .to_socket_addrs()?
        .collect())
}

/// Anyone may own a name under a wildcard, and point it at this machine or its metadata service.
fn resolve(host: &Host, port: u16, by_wildcard: bool) -> io::Result<Vec<SocketAddr>> {
    let is_near = |ip: IpAddr| match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_unspecified() || ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unspecified() || ip.is_unicast_link_local(),
    };
    match host.on_loopback() {
        own if !own.is_empty() => Ok(own),
        _ => Ok((host.name.as_str(), port).to_socket_addrs()?.filter(|it| !by_wildcard || !is_near(it.ip())).collect()),
    }
}

fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name leads to no address outside this machine");
    for address in addresses {
        match TcpStream::connect_timeout(address, TO_CONNECT) {
            Ok(server) => return server.set_nodelay(true).map(|()| server),
            Err(cause) => failure = io::Error::other(format!("cannot connect to {address}: {cause}")),
        }
    }
    Err(failure)
}

fn read_head(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut head, mut input) = (Vec::new(), input.take(HEAD_BYTES));
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") {
        if input.read_until(b'\n', &mut head)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

fn relay(mut input: BufReader<&TcpStream>, mut server: &TcpStream, body: &Body) -> io::Result<()> {
    let mut client = *input.get_ref();
    std::thread::scope(|scope| {
        let mut answers = server;
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let copied = io::copy(&mut answers, &mut client);
            client.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
        })?;
        let sent = match body {
            Body::All => io::copy(&mut input, &mut server).map(drop),
            Body::Bytes(length) => io::copy(&mut input.by_ref().take(*length), &mut server).map(drop),
            Body::Chunked => copy_chunks(&mut input, server),
        };
        let ended = sent.and_then(|()| io::copy(&mut input, &mut io::sink()));
        // A client that has gone must not leave its thread waiting for a server that stays silent.
        server.set_read_timeout(Some(TO_CONNECT))?;
        server.shutdown(if ended.is_ok() { Shutdown::Write } else { Shutdown::Both })
    })
}

fn copy_chunks(input: &mut impl BufRead, mut server: &TcpStream) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        input.take(HEAD_BYTES).read_until(b'\n', &mut line)?;
        let Ok(httparse::Status::Complete((_, length))) = httparse::parse_chunk_size(&line) else {
            return Err(ErrorKind::InvalidData.into());
        };
        server.write_all(format!("{length:x}\r\n").as_bytes())?;
        io::copy(&mut input.take(length), &mut server)?;
        server.write_all(b"\r\n")?;
        if length == 0 {
            return Ok(());
        }
        input.read_exact(&mut [0; 2])?;
    }
}
