"""Runs a command beside the mock provider, in a network namespace that has nothing but loopback.

unshare --map-root-user --net python3 offline.py PROVIDER_ARGUMENT... -- COMMAND...
"""

import fcntl
import socket
import struct
import subprocess
import sys
from pathlib import Path

SIOCSIFFLAGS = 0x8914
IFF_UP = 1
INTERFACE_REQUEST = struct.Struct("16sH22x")


def main() -> int:
    # In a new namespace the table has only its heading.
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("this network has routes: run it under `unshare --net`")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, INTERFACE_REQUEST.pack(b"lo", IFF_UP))
    split = sys.argv.index("--")
    provider = [sys.executable, "-B", str(Path(__file__).with_name("provider.py")), *sys.argv[1:split]]
    with subprocess.Popen(provider, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        if not (server.stdout and server.stdout.readline()):
            sys.exit("the mock provider did not start")
        return subprocess.call(sys.argv[split + 1 :])


if __name__ == "__main__":
    sys.exit(main())
