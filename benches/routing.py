"""A study of a prompt with real models, and GEPA with the same models: routing.py MESSAGES MODELS {pipe,gepa} SEED

MESSAGES is a CSV file with `signal`, `team` and `split`. MODELS is a folder with 360M.gguf, which answers, and
1.7B.gguf, which proposes; tests/llama/convert.py writes them. Needs `llama-cpp-python` and `gepa`. PIPE_BIN names the
binary. Prints one JSON line, with the right answers on all held-out messages before and after.
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from llama_cpp import Llama

PIPE = str(Path(os.environ.get("PIPE_BIN", "target/release/pipe")).resolve())
START = "Route the customer's message to one team: banking, travel, food, cars, work. Reply with the team's name only."
MESSAGE = "\n\nMessage: {{ signal }}"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
GATE = """python3 -S -c '
import json, os, sys
team = json.load(open(os.environ["PIPE_TASK_FILE"]))["team"]
reply = open(os.environ["PIPE_OUTPUT_FILE"]).read()
sys.exit(None if reply.strip().lower().startswith(team) else f"The right team is {team}.")'"""
SIZES = ("360M", "360M", "1.7B")
Row = dict[str, str]


class Models:
    def __init__(self, folder: Path, seed: int) -> None:
        settings = {"n_ctx": 4096, "n_threads": 1, "n_threads_batch": 1, "verbose": False}
        # Each copy remembers the start of its last prompt, and the two sides of a pair take turns.
        plain, edited, self.large = (Llama(str(folder / f"{size}.gguf"), **settings) for size in SIZES)
        self.seed, self.proposals = seed, 0
        # It is greedy, so a prompt has one answer.
        self.answer = cache(
            lambda prompt: complete(
                plain if prompt.startswith(f"{START}\n\nMessage") else edited,
                prompt,
                "Team:",
                max_tokens=4,
                temperature=0,
            )
        )

    def propose(self, prompt: str, tokens: int = 256) -> str:
        self.proposals += 1
        seed = 1000 * self.seed + self.proposals
        return complete(self.large, prompt, "", max_tokens=tokens, temperature=0.7, seed=seed)

    def reply(self, template: str, row: Row) -> str:
        return self.answer(template.replace("{{ signal }}", row["signal"]))


def complete(model: Any, prompt: str, prefill: str, **settings: float) -> str:
    turns = f"<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    return str(model(turns + prefill, stop=["<|im_end|>"], **settings)["choices"][0]["text"])


def is_right(reply: str, row: Row) -> bool:
    return reply.strip().lower().startswith(row["team"])


def serve(models: Models) -> str:
    """The two models behind Chat Completions, on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = request["messages"][-1]["content"]
            reply = models.propose(prompt, tokens=80) if request["model"] == "proposer" else models.answer(prompt)
            chunk = {"choices": [{"index": 0, "delta": {"content": reply}, "finish_reason": "stop"}]}
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

        def log_message(self, *_: Any) -> None:
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def with_pipe(models: Models, messages: Path, trials: int, project: Path) -> tuple[str, dict[str, Any]]:
    agent = {"kind": "api", "url": serve(models), "tools": False, "silence": "20m"}
    harness = {
        "agent": {**agent, "model": "answerer"},
        "workspace": {"from": "none"},
        "stages": {"answer": {"attempts": 1, "prompt": START + MESSAGE}},
        "blocks": {"gates": {"g2": [{"name": "team", "run": GATE}]}},
        "evolve": {
            "tasks": str(messages.resolve()),
            "objective": "pass",
            "texts": ["stages.answer.prompt"],
            "proposer": {**agent, "model": "proposer"},
        },
    }
    (project / "harness.yaml").write_text(json.dumps(harness, indent=2))
    command = [PIPE, "evolve", "--trials", str(trials), "--rng-seed", str(models.seed), "--json"]
    study = json.loads(subprocess.run(command, cwd=project, stdout=subprocess.PIPE, check=True).stdout)
    facts = {"verdict": study["verdict"], "pairs": (study["holdout"] or {}).get("pairs"), "runs": study["trials"]}
    return study["best"]["texts"]["stages.answer.prompt"], facts


def with_gepa(models: Models, rows: list[Row], runs: int) -> tuple[str, dict[str, Any]]:
    """With its own reflection prompt and minibatch of 3. Twenty messages validate."""
    import gepa
    from gepa.core.adapter import EvaluationBatch

    def evaluate(batch: list[Row], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        replies = [models.reply(candidate["text"] + MESSAGE, row) for row in batch]
        traces = [
            {
                "Inputs": row["signal"],
                "Generated Outputs": reply,
                "Feedback": "Right." if is_right(reply, row) else f"The right team is {row['team']}.",
            }
            for reply, row in zip(replies, batch, strict=True)
        ]
        scores = [float(is_right(reply, row)) for reply, row in zip(replies, batch, strict=True)]
        return EvaluationBatch(replies, scores, traces if capture_traces else None)

    adapter = SimpleNamespace(
        evaluate=evaluate,
        make_reflective_dataset=lambda _candidate, batch, _parts: {"text": batch.trajectories},
        propose_new_texts=None,
    )
    quiet = SimpleNamespace(log=lambda _message: None)
    settings = {"max_metric_calls": runs, "seed": models.seed, "logger": quiet, "reflection_lm": models.propose}
    found = gepa.optimize({"text": START}, rows[20:], rows[:20], adapter=adapter, **settings)
    return found.best_candidate["text"] + MESSAGE, {"runs": found.total_metric_calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("messages", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("method", choices=["pipe", "gepa"])
    parser.add_argument("seed", type=int)
    parser.add_argument("--runs", type=int, default=150)
    parser.add_argument("--keep", type=Path, help="an empty folder for the study's project")
    args = parser.parse_args()
    rows = list(csv.DictReader(args.messages.read_text().splitlines()))
    search, held_out = ([row for row in rows if row["split"] == split] for split in ("search", "holdout"))
    models = Models(args.models, args.seed)
    with tempfile.TemporaryDirectory() as scratch:
        if args.method == "pipe":
            text, facts = with_pipe(models, args.messages, args.runs, args.keep or Path(scratch))
        else:
            text, facts = with_gepa(models, search, args.runs)
    right = [sum(is_right(models.reply(prompt, row), row) for row in held_out) for prompt in (START + MESSAGE, text)]
    figures = {"proposals": models.proposals, "before": right[0], "after": right[1], "of": len(held_out)}
    print(json.dumps({"method": args.method, "seed": args.seed, **facts, **figures, "text": text}))


if __name__ == "__main__":
    main()
