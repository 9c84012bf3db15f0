//! What a command can connect to.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use serde_json::json;

use crate::rig::{FIX, GATE, Project};
use crate::server::Server;
use crate::{SECRET, at_home, both_run, seen};

fn python(code: &str) -> String {
    format!("python3 -c 'import os, socket; {code}'")
}

#[test]
fn a_service_of_this_machine_is_closed_and_named_until_it_is_allowed() {
    let (project, service) = (Project::new(), Server::start());
    let (port, host) = (service.port, format!("localhost:{}", service.port));
    let calls = format!("curl -s 127.0.0.1:{port}; curl -s {host}; curl -sf --noproxy '' {host}");
    let run = both_run(&project, &calls, json!({})).run(&[], 0);
    assert_eq!(
        run["refused"],
        json!([format!("the sandbox refused a connection to {host}; to allow it, add that to `workspace.network`")])
    );
    assert_eq!(service.heard(), [""; 0]);
    for network in [json!([host]), json!("open")] {
        std::fs::write(project.probe.join("seen"), "").unwrap();
        assert_eq!(both_run(&project, &calls, json!({"network": network})).run(&[], 0)["refused"], json!([]));
        assert!(seen(&project).starts_with("hello\nhello\nhello\n"), "{}", seen(&project));
    }
}

#[test]
fn no_datagram_reaches_the_machine() {
    let (project, service) = (Project::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let port = service.local_addr().unwrap().port();
    let send = python(&format!(
        r#"s = socket.socket(type=socket.SOCK_DGRAM); print("made"); s.sendto(b"x", ("127.0.0.1", {port}))"#
    ));
    both_run(&project, &send, json!({})).run(&[], 0);
    service.set_nonblocking(true).unwrap();
    assert!(seen(&project).starts_with("made") && service.recv(&mut [0]).is_err());
}

#[test]
fn the_proxy_lets_through_registries_mirrors_and_named_hosts_by_way_of_the_users_own() {
    let (mut project, proxy) = (Project::new(), Server::start());
    proxy.stand_in_for_all(&mut project);
    project
        .set("PIP_INDEX_URL", format!("http://me:{SECRET}@pip.test/simple"))
        .write(".npmrc", "registry=http://project.test:81/");
    at_home(
        &project,
        ".m2/settings.xml",
        "<settings><mirrors><mirror><url>http://maven.test</url></mirror></mirrors></settings>",
    );
    let allowed = ["pypi.org", "pip.test", "project.test:81", "maven.test", "named.test", "a.b.wild.test"];
    let refused = ["evil.test", "pypi.org.evil.test", "xpypi.org", "wild.test", "pip.test:82", "github.com"];
    let hosts = [allowed, refused].concat().join(" ");
    let calls =
        format!("for host in {hosts}; do curl -sf $host/plain; curl -sfp $host/tunnel; done; env | grep -i proxy");
    let run = both_run(&project, &calls, json!({"network": ["named.test", "*.wild.test"]})).run(&[], 0);
    for host in allowed {
        assert!(
            proxy.count(&format!("GET http://{host}/plain")) > 0 && proxy.count(&format!("CONNECT {host}")) > 0,
            "{host}"
        );
    }
    for host in refused {
        assert_eq!(proxy.count(&format!("//{host}/")) + proxy.count(&format!(" {host}")), 0, "{host}");
        assert!(run["refused"].to_string().contains(&format!("connection to {host};")), "{host}");
    }
    assert!(proxy.heard()[0].contains("Proxy-Authorization: Basic ") && !seen(&project).contains(SECRET));
}

#[test]
fn a_body_gets_through_whole_and_no_second_request_behind_it() {
    let (mut project, proxy) = (Project::new(), Server::start());
    proxy.stand_in_for_all(&mut project);
    let requests = r"POST http://pypi.org/a HTTP/1.1\r\nHost: evil.test\r\nContent-Length: 2\r\n\r\nhiGET http://evil.test/ HTTP/1.1\r\n\r\n";
    let two = format!(
        r#"s = socket.create_connection(os.environ["http_proxy"][7:].split(":")); s.sendall(b"{requests}"); s.recv(1)"#
    );
    both_run(&project, &format!("{}; echo whole | curl -s -T - pypi.org/b -H Expect:", python(&two)), json!({}))
        .run(&[], 0);
    let heard = proxy.heard();
    assert!(heard[0].ends_with("\r\n\r\nhi") && heard[1].ends_with("6\r\nwhole\n\r\n0\r\n\r\n"), "{heard:?}");
    assert!(!heard.concat().contains("evil.test"));
}

#[test]
fn a_unix_socket_is_closed_until_it_is_named() {
    let project = Project::new();
    // Outside /tmp too, where no overlay stands in the way.
    let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let paths = [project.top.join("s"), project.top.join("home/.s"), outside.path().join("s")];
    let name = project.top.file_name().unwrap().to_str().unwrap();
    let mut servers = Vec::from(paths.each_ref().map(|path| UnixListener::bind(path).unwrap()));
    servers.push(UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap());
    servers.iter().for_each(|server| server.set_nonblocking(true).unwrap());
    let names = paths.iter().map(|path| path.display().to_string()).chain([format!("\\0{name}")]);
    let calls: String =
        names.map(|name| python(&format!(r#"socket.socket(socket.AF_UNIX).connect("{name}")"#)) + ";").collect();
    let reached = |workspace| {
        both_run(&project, &calls, workspace).run(&[], 0);
        servers.iter().map(|server| std::iter::from_fn(|| server.accept().ok()).count() > 0).collect::<Vec<_>>()
    };
    assert_eq!(reached(json!({})), [false; 4]);
    assert_eq!(reached(json!({"network": "open"})), [false; 4]);
    assert_eq!(reached(json!({"readable": paths})), [true, true, true, false]);
}

#[test]
fn a_command_reaches_servers_of_its_own_of_every_kind() {
    let project = Project::new();
    let code = r#"
deep = os.path.realpath(os.environ["TMPDIR"]) + "/pytest-of-someone/pytest-10/test_with_a_name_of_thirty_let0"
os.makedirs(deep)
places = [(socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_INET, ("", 0))]
for family, address in places + [(socket.AF_UNIX, name) for name in (deep + "/server.sock", "near", "\0" + os.getcwd()[-60:])]:
    server, client = socket.socket(family), socket.socket(family)
    server.bind(address), server.listen(), client.connect(server.getsockname()), client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"
os.remove("near"), os.openpty()"#;
    let gate = format!("python3 -c 'import os, socket{code}' && {GATE}");
    assert_eq!(
        project.harness(FIX, json!({"blocks": {"gates": {"g2": [{"run": gate}]}}})).run(&[], 0)["refused"],
        json!([])
    );
}

#[test]
fn gates_on_one_fixed_port_never_meet() {
    let (project, port) = (Project::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let hold = python(&format!(r#"import time; s = socket.create_server(("127.0.0.1", {port})); time.sleep(0.5)"#));
    let keys = json!({"stages": {"answer": {"attempts": 1}}, "blocks": {"gates": {"g2": [{"run": format!("{hold} && {GATE}")}]}}});
    project.harness(FIX, keys).tasks(["a", "b", "c"].map(|signal| json!({"signal": signal})));
    project.pipe(&["run", "--tasks", "tasks.jsonl", "-j", "3"]).exits(0);
}

#[test]
fn a_host_that_is_written_wrongly_is_named() {
    let project = Project::new();
    for (network, said) in [
        (json!(["https://example.com"]), "is no host"),
        (json!("example.com"), "[example.com]"),
        (json!(["open"]), "stands alone"),
    ] {
        let err = project.harness(FIX, json!({"workspace": {"network": network}})).pipe(&["check"]).exits(2).err;
        assert!(err.contains(said) && err.contains("workspace.network"), "{err}");
    }
}
