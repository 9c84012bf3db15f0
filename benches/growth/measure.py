"""What the three parts of the benchmark share."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PIPE = str(Path(os.environ.get("PIPE_BIN", "target/release/pipe")).resolve())


@dataclass
class Ratio:
    """Two medians in seconds, of which the second may be `most` times the first."""

    name: str
    reference: float
    measured: float
    most: float

    @property
    def holds(self) -> bool:
        return self.measured <= self.most * self.reference

    def __str__(self) -> str:
        times = f"{self.reference * 1000:9.1f} ms {self.measured * 1000:9.1f} ms"
        verdict = "" if self.holds else "  MISSED"
        return f"  {self.name:34} {times} {self.measured / self.reference:6.2f}x (at most {self.most:g}){verdict}"


class Project:
    """A folder with a harness, and a home of its own beside it, so that no setting of the user's counts."""

    def __init__(self, top: Path, harness: dict[str, Any]) -> None:
        self.dir, home = top / "project", top / "home"
        self.dir.mkdir(parents=True, exist_ok=True)
        home.mkdir(exist_ok=True)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1"}
        (self.dir / "harness.yaml").write_text(json.dumps(harness))

    def call(self, *command: str, codes: Iterable[int] = (0,)) -> str:
        done = subprocess.run(command, cwd=self.dir, env=self.env, capture_output=True, text=True, check=False)
        if done.returncode not in codes:
            raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def pipe(self, *words: str, codes: Iterable[int] = (0,)) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.call(PIPE, "--json", *words, codes=codes).splitlines()]

    def batch(self, signals: Iterable[str], codes: Iterable[int] = (0,)) -> list[dict[str, Any]]:
        (self.dir / "tasks.jsonl").write_text("".join(json.dumps({"signal": signal}) + "\n" for signal in signals))
        return self.pipe("run", "--tasks", "tasks.jsonl", codes=codes)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(rounds: int, *timers: Callable[[], float]) -> list[float]:
    """The timers take turns, so that the machine's load falls on all alike."""
    return [statistics.median(times) for times in zip(*([timer() for timer in timers] for _ in range(rounds)))]
