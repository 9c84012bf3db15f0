//! The sandbox on macOS: a Seatbelt profile, which `sandbox-exec` applies. The last rule that matches decides.

use std::fmt::Write;
use std::path::Path;

use super::rules::Access;
use super::{Confinement, Network};

const START: &str = r#"(version 1)
(allow default)
(deny file-write* network-outbound network-inbound appleevent-send lsopen job-creation user-preference-write)
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny mach-lookup (global-name "com.apple.pasteboard.1") (global-name "com.apple.coreservices.launchservicesd"))
(allow file-write* (regex #"^/dev/(null|zero|tty.*|ptmx|dtracehelper|fd/.*)$"))
(allow network-inbound (local unix-socket) (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\""))
}

/// `services` are the ports that something outside listens on. Seatbelt cannot tell them from a command's own servers.
pub(super) fn profile(confinement: &Confinement, services: &[u16]) -> String {
    let mut profile = START.to_owned();
    let mut add = |rule: String| writeln!(profile, "({rule})").unwrap_or_default();
    for (path, access) in confinement.rules.iter() {
        let path = format!("(subpath {})", quoted(path));
        let (allowed, denied) = match access {
            Access::Hidden | Access::Closed => ("file-read-metadata", "file-read* file-write*"),
            Access::Shared | Access::Read => ("file-read*", "file-write*"),
            Access::Write => ("file-read* file-write*", "file-write-setugid"),
        };
        add(format!("deny {denied} {path}"));
        add(format!("allow {allowed} {path}"));
        let verdict = if access >= Access::Read { "allow" } else { "deny" };
        add(format!("{verdict} network-outbound (remote unix-socket {path})"));
    }
    match &confinement.network {
        Network::Shared(named) => {
            for port in services.iter().filter(|port| named.iter().all(|named| named.port() != **port)) {
                add(format!("deny network-outbound (remote ip \"localhost:{port}\")"));
            }
        }
        Network::Open => {
            add("allow network-outbound (remote ip) (literal \"/private/var/run/mDNSResponder\")".into());
            add("allow network-inbound (local ip)".into());
        }
        Network::Own => {}
    }
    profile
}

/// The listening ports in what `netstat -an -p tcp` prints, where an address ends in a dot and its port.
pub(super) fn listening_ports(table: &str) -> Vec<u16> {
    let port = |line: &str| line.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok();
    table.lines().filter(|line| line.contains("LISTEN")).filter_map(port).collect()
}

#[cfg(not(target_os = "linux"))]
pub use confiner::Confiner;

#[cfg(not(target_os = "linux"))]
mod confiner {
    use std::io;
    use std::os::fd::OwnedFd;
    use std::process::{Child, Command};

    use crate::sandbox::{Confined, Confinement, Refusal};

    pub struct Confiner(Confinement);

    impl Confiner {
        pub(crate) fn enter(confinement: Confinement, _: &[OwnedFd]) -> io::Result<(Self, Confined, Vec<OwnedFd>)> {
            Ok((Self(confinement), Confined::default(), Vec::new()))
        }

        pub fn command(&self, program: &std::ffi::OsStr) -> io::Result<Command> {
            let table = Command::new("/usr/sbin/netstat").args(["-an", "-p", "tcp"]).output()?.stdout;
            let profile = super::profile(&self.0, &super::listening_ports(&String::from_utf8_lossy(&table)));
            let mut command = Command::new("/usr/bin/sandbox-exec");
            command.args(["-p", &profile, "--"]).arg(program);
            Ok(command)
        }

        pub fn spawn(&mut self, command: &mut Command) -> io::Result<Child> {
            command.spawn()
        }

        /// Seatbelt reports only to the system's log.
        pub fn refusals(&self) -> impl FnOnce() -> Vec<Refusal> + Send + use<> {
            Vec::new
        }
    }
}
