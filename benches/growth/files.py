"""`git status`, and a warm run until its agent has started, in a repository of 50,000 files."""

from __future__ import annotations

import json
import os
import random
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import Project, Ratio, medians, seconds

FILES = 50_000
# The agent's reply is the moment at which it started.
HARNESS = {
    "agent": {"kind": "command", "run": "date +%s%N; echo done > out.txt"},
    "workspace": {"sandbox": "required"},
    "blocks": {"gates": True},
}
# A command in G2 runs on the starting files first, and the workspace is then put right again.
GATES = {False: [{"matches": "[0-9]"}], True: [{"run": "test -s out.txt"}]}


def path_of(number: int) -> str:
    """Twenty files to a folder, and one folder in five of tests."""
    part = number // 20 % 5
    inner = f"part{part}/source_{number}.py" if part else f"tests/test_{number}.py"
    return f"package{number // 1000}/module{number // 100 % 10}/{inner}"


def fill(project: Project, rng: random.Random) -> None:
    functions = [f"def function_{number}(value):\n    return value + {number}\n\n\n" for number in range(5000)]
    for number in range(FILES):
        file = project.dir / path_of(number)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(rng.choices(functions, k=rng.randrange(5, 80))))
    (project.dir / ".gitignore").write_text("__pycache__/\n*.log\n/build\n")
    settings = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    # Straight into one pack, as a clone has them.
    for words in (["init"], ["-c", "core.bigFileThreshold=1", "add", "-A"], [*settings, "commit", "-qm", "Start"]):
        project.call("git", *words)


def set_up(project: Project, rng: random.Random, baseline: bool, edit: bool) -> float:
    if edit:
        with (project.dir / path_of(rng.randrange(FILES))).open("a") as file:
            file.write("# edited\n")
    began = time.time_ns()
    [run] = project.pipe("run", "Write out.txt", "--set", f"blocks.gates.g2={json.dumps(GATES[baseline])}")
    if run["changed"] != ["out.txt"] or (run["failed_before"] is True) != baseline:
        raise RuntimeError(f"the run did not go as planned: {run}")
    return (int(run["output"]) - began) / 1e9


def ratios(scratch: Path) -> Iterator[Ratio]:
    project, rng = Project(scratch, HARNESS), random.Random(1)
    fill(project, rng)
    status = partial(seconds, partial(project.call, "git", "status"))
    # Both tools read again what was written just before they last looked.
    for _ in range(2):
        time.sleep(1)
        status()
        set_up(project, rng, baseline=True, edit=False)
    os.sync()
    for name, baseline, edit in [
        ("the same files", False, False),
        ("the same files, with a baseline", True, False),
        ("one file edited", False, True),
        ("one file edited, with a baseline", True, True),
    ]:
        git, pipe = medians(9, status, partial(set_up, project, rng, baseline, edit))
        yield Ratio(name, git, pipe, most=3)
