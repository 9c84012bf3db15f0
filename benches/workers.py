"""How much faster four workers finish a study than one, with an agent that only waits.

    python3 benches/workers.py

PIPE_BIN names a pipe that was built with `--features temporal`. Temporal's CLI is the one that
`sh .ci/workers.sh install` installs, or TEMPORAL_BIN. Exits 1 when four workers are under 3.2 times as fast.
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

PIPE = str(Path(os.environ.get("PIPE_BIN", "target/release/pipe")).resolve())
TEMPORAL = str(Path(os.environ.get("TEMPORAL_BIN", "target/ci-tools/workers/bin/temporal")).resolve())
WAIT_S, TRIALS, PAIRS, BAR = 2, 16, 8, 3.2
# One setting is cheaper, so that the study has a challenger to confirm.
AGENT = f"""sleep {WAIT_S}; echo "{{\\"cost_usd\\": $PIPE_VAR_COST}}" > "$PIPE_USAGE_FILE"; echo ok"""


def environment(home: Path) -> dict[str, str]:
    home.mkdir(parents=True, exist_ok=True)
    return {"PATH": os.environ["PATH"], "HOME": str(home), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}


@contextmanager
def running(command: list[str], home: Path, ready: str) -> Iterator[None]:
    """Starts a program in a home of its own, and waits until it has printed `ready`."""
    env, log, deadline = environment(home), home / "log", time.monotonic() + 60
    with log.open("w") as output, subprocess.Popen(command, cwd=home, env=env, stdout=output, stderr=output) as process:
        try:
            while ready not in log.read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def seconds(top: Path, address: str, workers: int) -> float:
    """The whole `pipe evolve`, with workers that are idle and have seen nothing of the project."""
    place = {"temporal": address, "queue": f"queue-{workers}", "store": str(top / "store")}
    harness = {
        "agent": {"kind": "command", "run": AGENT},
        "vars": {"cost": 0.02},
        "workspace": {"from": "none"},
        "blocks": {"gates": {"g2": [{"matches": "ok"}]}},
        "evolve": {"tasks": "tasks.jsonl", "objective": "cost", "settings": {"vars.cost": [0.02, 0.01]}},
        "workers": place,
    }
    tasks = [{"signal": f"{split} {n}", "split": split} for split in ("search", "holdout") for n in range(PAIRS)]
    project = top / "project"
    project.mkdir(parents=True)
    (project / "harness.yaml").write_text(json.dumps(harness))
    (project / "tasks.jsonl").write_text("".join(f"{json.dumps(task)}\n" for task in tasks))
    with ExitStack() as fleet:
        for number in range(workers):
            flags = [f"--{key}={value}" for key, value in place.items()]
            fleet.enter_context(running([PIPE, "worker", "--json", *flags], top / f"worker-{number}", '"worker"'))
        study = [PIPE, "evolve", f"--trials={TRIALS}", f"--confirm={PAIRS}", f"-j{workers}", "--rng-seed=1", "--json"]
        began = time.perf_counter()
        done = subprocess.run(study, cwd=project, env=environment(top / "home"), check=True, capture_output=True)
        took = time.perf_counter() - began
    found = json.loads(done.stdout)
    if (found["trials"], found["holdout"]["pairs"]) != (TRIALS, PAIRS):
        raise RuntimeError(f"the study did not run every trial: {found}")
    return took


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = [TEMPORAL, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
    with tempfile.TemporaryDirectory() as folder, running(server, Path(folder, "temporal"), "Temporal Server:"):
        one, four = (seconds(Path(folder, str(workers)), f"127.0.0.1:{port}", workers) for workers in (1, 4))
    runs = TRIALS + 2 * PAIRS
    print(f"{runs} runs of {WAIT_S} s: one worker {one:.1f} s, four {four:.1f} s, {one / four:.2f} times as fast")
    sys.exit(one / four < BAR)
