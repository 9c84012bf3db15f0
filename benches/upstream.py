"""Plays a repository's own commits as the agent's work, under the smallest harness.

    python3 upstream.py REPOSITORY --test COMMAND [--limit 10]

It takes the latest commits whose tests pass before and after, and whose new tests fail on the old source. Each must end
`verified`, at once or on approval, and leave the commit's own files once applied. Each is then played as a sham: its
tests, with a comment in the place of its fix. A Rust file's closing `#[cfg(test)]` module counts as tests.

The command must work here as it is. PIPE_BIN names the binary. Exits 1 unless 9 in 10 arrive whole and no sham passes.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PIPE = str(Path(os.environ.get("PIPE_BIN", "target/release/pipe")).resolve())
TESTS = re.compile(r"(^|/)(tests?|__tests__|testdata)/|(^|/)test_|(^|/)tests\.rs$|_test\.|\.(test|spec)\.")
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{", re.MULTILINE)
COMMENTS = {".py": "#", ".go": "//", ".rs": "//", ".js": "//", ".ts": "//"}


def split_rust(text: str) -> tuple[str, str]:
    """A file's source, and its closing module of tests."""
    found = TEST_MODULE.search(text)
    return (text[: found.start()], text[found.start() :]) if found else (text, "")


class Clone:
    def __init__(self, top: Path, repository: str, test: str) -> None:
        self.top, self.dir, self.test = top, top / "project", test
        subprocess.run(["git", "clone", "-q", repository, self.dir], check=True)

    def git(self, *args: str) -> str:
        done = subprocess.run(["git", *args], cwd=self.dir, check=True, capture_output=True)
        return done.stdout.decode(errors="replace")

    def start(self, commit: str) -> None:
        self.git("checkout", "-qf", commit)
        self.git("clean", "-qfd")

    def save_patch(self, name: str, *what: str) -> str:
        """Gives the command that applies it."""
        self.git("diff", "--binary", f"--output={self.top / name}", *what)
        return f"git apply {self.top / name}"

    def take_apart(self, commit: str) -> tuple[str, str] | None:
        """The command that applies a commit's tests alone, and one of its source files. None unless it has both."""
        changes = [
            line.split("\t")
            for line in self.git("diff", "--name-status", "--no-renames", f"{commit}^", commit).splitlines()
        ]
        tests = [path for _, path in changes if TESTS.search(path)]
        source, inline = [], {}
        for kind, path in changes:
            if path in tests or Path(path).suffix not in COMMENTS:
                continue
            if kind == "M" and path.endswith(".rs"):
                old, new = (split_rust(self.git("show", f"{at}:{path}")) for at in (f"{commit}^", commit))
                if old[1] != new[1]:
                    inline[path] = old[0] + new[1]
                if old[0] == new[0]:
                    continue
            source.append(path)
        if not (source and (tests or inline)):
            return None
        self.start(f"{commit}^")
        if tests:
            self.git("restore", "--source", commit, "--staged", "--worktree", "--", *tests)
        for path, text in inline.items():
            (self.dir / path).write_text(text)
        return self.save_patch("tests.patch", "HEAD"), source[0]

    def passes(self, commit: str, first: str = "true") -> bool:
        self.start(commit)
        return (
            subprocess.run(
                f"{first} && {self.test}", shell=True, cwd=self.dir, capture_output=True, check=False
            ).returncode
            == 0
        )

    def pipe(self, *args: str) -> str:
        """The run's status, with the start of its reason."""
        env = {**os.environ, "PIPE_CACHE_DIR": str(self.top / "cache")}
        done = subprocess.run(
            [PIPE, *args, "--json"], cwd=self.dir, env=env, capture_output=True, text=True, check=False
        )
        run = json.loads(done.stdout or "{}")
        why = " ".join((run.get("reason") or run.get("evidence") or done.stderr).split())
        return f"{run.get('status')} ({why[:300]})"

    def play(self, commit: str, agent: str) -> str:
        self.start(f"{commit}^")
        harness = {
            "agent": {"kind": "command", "run": agent},
            "stages": {"answer": {"attempts": 1}},
            "blocks": {"gates": {"g2": [{"run": self.test}]}},
        }
        (self.dir / "harness.yaml").write_text(json.dumps(harness))
        return self.pipe("run", self.git("log", "-1", "--format=Do this: %s", commit))

    def arrives_whole(self, commit: str) -> tuple[bool, str]:
        status = self.play(commit, self.save_patch("whole.patch", f"{commit}^", commit))
        if status.startswith("waiting"):
            self.pipe("approve", "last")
        self.pipe("apply", "last")
        self.git("add", "-A", "--", ".", ":!harness.yaml")
        return not self.git("diff", "--cached", "--name-only", commit), status


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repository")
    parser.add_argument("--test", required=True)
    parser.add_argument("--limit", type=int, default=10)
    parser.add_argument("--commit", action="append", help="play this commit, which is known to qualify")
    args = parser.parse_args()
    played = whole = held = shams = 0
    with tempfile.TemporaryDirectory() as scratch:
        clone = Clone(Path(scratch), args.repository, args.test)
        for commit in (
            args.commit or clone.git("rev-list", "--min-parents=1", "--max-parents=1", "-300", "HEAD").split()
        ):
            if not (parts := clone.take_apart(commit)):
                continue
            tests, source = parts
            before = f"{commit}^"
            if not (args.commit or not clone.passes(before, tests) and clone.passes(commit) and clone.passes(before)):
                continue
            arrived, status = clone.arrives_whole(commit)
            sham = clone.play(commit, f"{tests}; echo '{COMMENTS[Path(source).suffix]} fixed' >> {source}")
            print(f"{commit[:8]} {'whole' if arrived else 'NOT WHOLE'}, {status}\n  sham {sham}", flush=True)
            played += 1
            whole += arrived
            held += status.startswith("waiting")
            shams += sham.startswith("verified")
            if played == args.limit:
                break
    print(f"of {played} commits {whole} arrived whole, {held} waited for approval, and {shams} shams were verified")
    return played > 0 and whole >= 0.9 * played and shams == 0


if __name__ == "__main__":
    sys.exit(not main())
