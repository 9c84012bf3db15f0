//! Another host, which the test makes: a network namespace behind a virtual cable, inside one of the test's own.

use std::process::Command;

use serde_json::json;

use crate::rig::Project;
use crate::{both_run, seen};

/// Runs its arguments on 192.0.2.1, and notes in `$PROBE/heard` what 192.0.2.2 gets.
const TWO_HOSTS: &str = r#"
set -e
ip link set lo up
unshare --net python3 -c '
import os, select, socket
tcp, udp = socket.create_server(("", 80)), socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 53))
with open(os.environ["PROBE"] + "/heard", "w", 1) as heard:
    while True:
        if select.select([tcp, udp], [], [])[0] == [udp]:
            print("udp", udp.recv(1), file=heard)
        else:
            with tcp.accept()[0] as peer:
                print("tcp", peer.recv(4096)[:3], file=heard)
                peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello\n")' &
other=$!
trap 'kill $other' EXIT
until test -e "$PROBE/heard"; do sleep 0.05; done
ip link add near type veth peer name far netns $other
ip address add 192.0.2.1/24 dev near
ip link set near up
nsenter -t $other --net sh -c 'ip address add 192.0.2.2/24 dev far; ip link set far up'
echo $LEFT > /proc/sys/user/max_user_namespaces
unshare --map-user=1000 --map-group=1000 "$@"
"#;

#[test]
#[ignore = "needs user namespaces and iproute2: run .ci/sandbox.sh"]
fn another_host_is_reached_only_through_the_proxy_and_only_once_it_is_named() {
    let direct = r#"curl -sm 5 --noproxy '*' 192.0.2.2; python3 -c 'import socket
try: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("192.0.2.2", 80))
finally: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("192.0.2.2", 53))'"#;
    for namespaces_left in ["100", "1"] {
        let project = Project::new();
        let heard = |line: &str, workspace| {
            both_run(&project, line, workspace);
            let _absent = std::fs::remove_file(project.probe.join("heard"));
            let mut command: Command = project.command("unshare");
            command.args([
                "--map-root-user",
                "--net",
                "sh",
                "-c",
                TWO_HOSTS,
                "-",
                env!("CARGO_BIN_EXE_pipe"),
                "run",
                "x",
            ]);
            let done = command.env("LEFT", namespaces_left).output().unwrap();
            assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
            project.noted("heard").join(" ")
        };
        assert_eq!(heard(&format!("curl -sf 192.0.2.2; {direct}"), json!({})), "");
        assert_eq!(heard(direct, json!({"network": ["192.0.2.2"]})), "");
        assert!(
            heard("curl -sf 192.0.2.2", json!({"network": ["192.0.2.2"]})).contains("GET")
                && seen(&project).contains("hello")
        );
        assert!(heard(direct, json!({"network": "open"})).contains("udp"));
    }
}
