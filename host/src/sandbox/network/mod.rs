//! The hosts that a command may reach, and the proxy that is its only way to them.

mod proxy;

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use crate::secrets::Environment;
pub(super) use proxy::Proxy;

const LOCALHOST: &str = "localhost";
const JAVA_BUILDS: [&str; 3] = ["MAVEN_OPTS", "GRADLE_OPTS", "SBT_OPTS"];
const WEB_PORTS: [u16; 2] = [80, 443];

/// The user's own proxy, as the usual variables give it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Upstream {
    pub http: String,
    pub https: String,
    pub no_proxy: String,
}

impl std::fmt::Debug for Upstream {
    // Its addresses may hold a password.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Upstream").finish_non_exhaustive()
    }
}

/// `example.com`, `*.example.com`, `10.0.0.1` or `[::1]`, with a port or without.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    name: String,
    /// Whether it stands for the names under `name`.
    wildcard: bool,
    port: Option<u16>,
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fault = || format!("`{text}` is no host; write it as example.com, *.example.com or localhost:5432");
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(fault)?)),
            None => (text, None),
        };
        if let Some(address) = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
            let name = address.parse::<Ipv6Addr>().map_err(|_| fault())?.to_canonical().to_string();
            return Ok(Self { name, wildcard: false, port });
        }
        let (wildcard, name) = name.strip_prefix("*.").map_or((false, name), |name| (true, name));
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"-_".contains(&letter))
        };
        let is_name = name.len() <= 253 && name.split('.').all(is_label);
        is_name.then_some(Self { name, wildcard, port }).ok_or_else(fault)
    }
}

impl Host {
    /// As `workspace.network` would name it.
    pub(super) fn of(address: SocketAddr) -> String {
        let ip = address.ip().to_canonical();
        if is_localhost(ip) {
            format!("{LOCALHOST}:{}", address.port())
        } else {
            SocketAddr::new(ip, address.port()).to_string()
        }
    }

    /// Its addresses, if it is this machine.
    fn loopback(&self) -> Vec<IpAddr> {
        match self.name.parse::<IpAddr>() {
            Ok(ip) if !is_localhost(ip) => Vec::from_iter(ip.is_loopback().then_some(ip)),
            Err(_) if self.name != LOCALHOST || self.wildcard => Vec::new(),
            _ => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        }
    }

    /// The services of this machine that it names. With no port, those are the web's.
    pub(super) fn on_loopback(&self) -> Vec<SocketAddr> {
        let (ports, ips) = (self.port.map_or(WEB_PORTS.to_vec(), |port| vec![port]), self.loopback());
        ports.iter().flat_map(|port| ips.iter().map(|ip| SocketAddr::new(*ip, *port))).collect()
    }

    /// `asked` has a port.
    fn allows(&self, asked: &Self) -> bool {
        match asked.on_loopback().first() {
            Some(address) => self.on_loopback().contains(address),
            None => {
                let is_under = asked.name.strip_suffix(&self.name).is_some_and(|front| front.ends_with('.'));
                let is_named = if self.wildcard { is_under } else { asked.name == self.name };
                is_named && !asked.wildcard && self.port.is_none_or(|port| Some(port) == asked.port)
            }
        }
    }
}

/// The addresses that `localhost` stands for, and those that a connection takes for it.
pub(super) fn is_localhost(ip: IpAddr) -> bool {
    ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST || ip.is_unspecified()
}

/// Adds to `set` the variables that send tools to the proxy at `port`, and Java to the HOME that all others use.
pub(super) fn point_tools(set: &mut Environment, env: &Environment, port: Option<u16>, has_tmp: bool) {
    let property = |property: &str, name: &str| {
        let path = set.get(OsStr::new(name)).or_else(|| env.get(OsStr::new(name))).and_then(|path| path.to_str());
        path.filter(|path| !path.contains(char::is_whitespace))
            .map(|path| format!(" -D{property}={path}"))
            .unwrap_or_default()
    };
    let (mut java, tmp) = (property("user.home", "HOME"), property("java.io.tmpdir", "TMPDIR"));
    let mut put = |name: &str, value: &str| drop(set.insert(name.into(), value.into()));
    if let Some(port) = port {
        let address = format!("http://127.0.0.1:{port}");
        ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].iter().for_each(|name| put(name, &address));
        // Yarn reads only its own, and the others would outrank the usual ones.
        put("YARN_HTTPS_PROXY", &address);
        for name in env.keys().filter_map(|name| name.to_str()).filter(|name| names_a_proxy(name)) {
            put(name, &address);
        }
        ["NO_PROXY", "no_proxy"].iter().for_each(|name| put(name, "localhost,127.0.0.1,::1,0.0.0.0"));
        put("NODE_USE_ENV_PROXY", "1");
        for scheme in ["http", "https"] {
            java += &format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}");
        }
        java += " -Daether.connector.http.useSystemProperties=true";
    }
    // Every JVM reads JAVA_TOOL_OPTIONS but also prints it, so it is set only where Java could not write to /tmp.
    let (names, java) = if has_tmp { (&JAVA_BUILDS[..], java) } else { (&["JAVA_TOOL_OPTIONS"][..], java + &tmp) };
    for name in names {
        let own = env.get(OsStr::new(name)).map(|own| own.to_string_lossy()).unwrap_or_default();
        put(name, format!("{own}{java}").trim_start());
    }
}

fn names_a_proxy(name: &str) -> bool {
    let names = ["all_proxy", "pip_proxy", "npm_config_proxy", "npm_config_https_proxy", "cargo_http_proxy"];
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}
