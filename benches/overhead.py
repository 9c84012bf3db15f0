"""What the engine itself costs: one trivial agent process and one gate process a task, results stored durably.

    python3 overhead.py

Runs pipe (PIPE_BIN) beside a bash loop, and beside LangGraph and Inspect where this Python has them
(pip install langgraph langgraph-checkpoint-sqlite inspect-ai). Medians of five interleaved runs.
Exits 1 when pipe takes over three times the bash loop's wall time for 200 tasks, or over a twentieth of LangGraph's
for one.
"""

from __future__ import annotations

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PIPE = str(Path(os.environ.get("PIPE_BIN", "target/release/pipe")).resolve())
AGENT, GATE = "cat >/dev/null; echo ok > out.txt", "test -s out.txt"

BASH = f"""mkdir $(seq $1); for n in $(seq $1); do
    cd $n; sh -c '{AGENT}' <<<"task $n"; sh -c '{GATE}' || exit; cd ..; echo $n >> results
done; sync results"""

LANGGRAPH = f"""
import os, subprocess, sys, typing
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
State = typing.TypedDict("State", dict(dir=str, ok=bool), total=False)
def agent(state):
    os.mkdir(state["dir"])
    subprocess.run({AGENT!r}, shell=True, cwd=state["dir"], input=b"task", capture_output=True)
    return dict(ok=False)
def gate(state):
    return dict(ok=subprocess.run({GATE!r}, shell=True, cwd=state["dir"], capture_output=True).returncode == 0)
with SqliteSaver.from_conn_string("runs.db") as db:
    app = StateGraph(State).add_sequence([agent, gate]).add_edge(START, "agent").compile(checkpointer=db)
    for n in map(str, range(int(sys.argv[1]))):
        assert app.invoke(dict(dir=n), dict(configurable=dict(thread_id=n)))["ok"]
"""

INSPECT = f"""
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox
@solver
def agent():
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", {AGENT!r}], input=state.input_text)
        return state
    return solve
@scorer(metrics=[accuracy()])
def gate():
    async def score(state, target):
        return Score(value=(await sandbox().exec(["sh", "-c", {GATE!r}])).success)
    return score
task = Task([Sample(f"task {{n}}") for n in range(int(sys.argv[1]))], solver=agent(), scorer=gate(), sandbox="local")
[log] = eval(task, model="none", max_samples=1, display="none", log_dir="logs")
assert log.results.scores[0].metrics["accuracy"].value == 1
"""


def seconds(name: str, tasks: int) -> float:
    """Every command exits 0 only if all its tasks passed."""
    commands = {
        "bash": ["bash", "-c", BASH, "bash", str(tasks)],
        "pipe": [PIPE, "run", "--tasks", "tasks.jsonl", "-j", "1", "--json"],
        "langgraph": [sys.executable, "-c", LANGGRAPH, str(tasks)],
        "inspect_ai": [sys.executable, "-c", INSPECT, str(tasks)],
    }
    harness = {
        "agent": {"kind": "command", "run": AGENT},
        "workspace": {"from": "none"},
        "blocks": {"gates": {"g2": [{"run": GATE}]}},
    }
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as home:
        Path(project, "harness.yaml").write_text(json.dumps(harness))
        Path(project, "tasks.jsonl").write_text("".join(f'{{"signal": "task {n}"}}\n' for n in range(tasks)))
        began = time.perf_counter()
        done = subprocess.run(
            commands[name], cwd=project, env={"PATH": os.environ["PATH"], "HOME": home}, check=True, capture_output=True
        )
        took = time.perf_counter() - began
    if name == "pipe" and [json.loads(line)["status"] for line in done.stdout.splitlines()] != ["verified"] * tasks:
        raise RuntimeError("pipe did not verify every task")
    return took


def compare(names: list[str], tasks: int) -> dict[str, float]:
    rounds = [[seconds(name, tasks) for name in names] for _ in range(5)]
    median = dict(zip(names, map(statistics.median, zip(*rounds))))
    print(f"Tasks: {tasks}")
    for name, took in median.items():
        ratios = f"{took / median['bash']:7.2f}x bash {took / median['pipe']:7.2f}x pipe"
        print(f"  {name:10} {took * 1000:9.1f} ms {ratios}", flush=True)
    return median


if __name__ == "__main__":
    names = ["bash", "pipe", *(peer for peer in ("langgraph", "inspect_ai") if importlib.util.find_spec(peer))]
    one, many = (compare(names, tasks) for tasks in (1, 200))
    sys.exit(many["pipe"] > 2.2 * many["bash"] or ("langgraph" in one and one["langgraph"] < 20 * one["pipe"]))
