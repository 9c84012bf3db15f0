"""A batch of 200 tasks, and one of 2,000."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import Project, Ratio, medians, seconds

HARNESS = {
    "agent": {"kind": "command", "run": "cat > out.txt"},
    "workspace": {"from": "none", "sandbox": "required"},
    "blocks": {"gates": {"g2": [{"run": "test -s out.txt"}]}},
}


def batch(scratch: Path, tasks: int) -> float:
    """In a new project each time. The batch exits 0 only if every task was verified."""
    project = Project(Path(tempfile.mkdtemp(dir=scratch)), HARNESS)
    return seconds(lambda: project.batch(f"task {number}" for number in range(tasks)))


def ratios(scratch: Path) -> Iterator[Ratio]:
    few, many = medians(3, partial(batch, scratch, 200), partial(batch, scratch, 2000))
    yield Ratio("run --tasks", few, many, most=12)
