"""A scripted model provider on loopback: Anthropic Messages, OpenAI Responses and Chat, and Gemini.

It prints its base URL on one line, and serves until its standard input is closed.

A script is a JSON list of steps: ["shell", COMMAND], ["write", PATH], ["tool", NAME, ARGUMENTS] or ["text", REPLY].
A request gets the step whose position is the number of tool results that it carries, or else the last one.
"""

import argparse
import json
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import servers
import wires
from logins import HOSTS, Logins
from wires import Json, Reply, Wire

WRITTEN = "hello from mock\n"
TOOL_RESULT_MARKS = ('"type": "tool_result"', '_call_output"', '"role": "tool"', '"functionResponse":')
SHELL_TOOLS = ("Bash", "run_shell_command", "shell_command", "bash", "shell")
WRITE_TOOLS = {"Write": "file_path", "write_file": "file_path", "write": "filePath"}


@dataclass
class Plan:
    script: list[list[Any]]
    fault: str | None
    fault_at: int
    fault_times: int | None
    retry_after: str
    log: Path | None
    logins: Logins | None
    like: str | None
    requests: int = 0
    faults: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def record(self, request: Json) -> int:
        with self.lock:
            self.requests += 1
            if self.log:
                with self.log.open("a") as log:
                    print(json.dumps(dict(request, time=time.time())), file=log)
            return self.requests

    def fault_for(self, position: int) -> str | None:
        with self.lock:
            if position < self.fault_at or self.faults == self.fault_times:
                return None
            self.faults += 1
            return self.fault


def tool_names(tools: list[Json] | None) -> Iterator[str]:
    for tool in tools or []:
        yield from tool_names(tool.get("functionDeclarations") or tool.get("tools"))
        if name := tool.get("name") or tool.get("function", {}).get("name"):
            yield name


def offered_tools(body: Json) -> list[str]:
    in_input = [item for item in body.get("input", []) if isinstance(item, dict) and "tools" in item]
    return [*tool_names(body.get("tools")), *tool_names(in_input)]


def tool_call(step: list[Any], tools: list[str]) -> tuple[str, Any]:
    """The tool and arguments with which the agent that offers `tools` takes a step."""
    kind, argument = step[:2]
    if kind == "tool":
        return argument, step[2]
    if kind == "write":
        for name, key in WRITE_TOOLS.items():
            if name in tools:
                return name, {key: argument, "content": WRITTEN}
        if "apply_patch" in tools:
            return "apply_patch", f"*** Begin Patch\n*** Add File: {argument}\n+{WRITTEN}*** End Patch\n"
        argument = f"echo {WRITTEN.strip()} > {argument}"
    if "exec_command" in tools:
        return "exec_command", {"cmd": argument, "yield_time_ms": 30000}
    return next((name for name in SHELL_TOOLS if name in tools), "bash"), {"command": argument}


class Server(ThreadingHTTPServer):
    def __init__(self, plan: Plan, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.plan = plan

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def send(self, status: int, body: str, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        if status == 429:
            self.send_header("retry-after", self.server.plan.retry_after)
        self.end_headers()
        self.wfile.write(body.encode())

    def record(self, body: Json) -> int:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = {
            "method": self.command,
            "path": self.path,
            "headers": headers,
            "body": body,
            "tools": offered_tools(body),
        }
        return self.server.plan.record(request)

    def do_GET(self) -> None:
        self.record({})
        page = servers.page(self.server.plan.like, self.path)
        self.send(200 if page else 404, json.dumps(page or {}))

    do_HEAD = do_GET

    def do_CONNECT(self) -> None:
        """A tunnel that ends here: nothing is passed on."""
        logins = self.server.plan.logins
        if not logins or self.path.removesuffix(":443") not in HOSTS:
            return self.send(403, "{}")
        self.send(200, "")
        with logins.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            Handler(tunnel, self.client_address, self.server)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))))
        body = servers.as_read(self.server.plan.like, body)
        number = self.record(body)
        if refusal := servers.refusal(self.server.plan.like, self.path, body):
            return self.send(refusal[0], json.dumps({"error": {"message": refusal[1]}}))
        if logins := self.server.plan.logins:
            if self.path.endswith("/oauth/token"):
                status, tokens = logins.renew(body["refresh_token"])
                return self.send(status, json.dumps(tokens))
            if not logins.accepts(self.headers.get("authorization", "")) and "dummy-key" not in str(self.headers):
                return self.send(401, json.dumps(wires.error(wires.wire_for(self.path), "401")[1]))
        if "count" in self.path:
            return self.send(200, json.dumps({"input_tokens": 900, "totalTokens": 900}))
        plan, wire, tools = self.server.plan, wires.wire_for(self.path), offered_tools(body)
        position = sum(map(json.dumps(body).count, TOOL_RESULT_MARKS))
        fault = plan.fault_for(position)
        if fault == "hang":
            return time.sleep(3600)
        if fault == "failed":
            return self.send(200, server_sent(wires.FAILED_RESPONSE), "text/event-stream")
        if fault in wires.ERRORS:
            status, error = wires.error(wire, fault)
            return self.send(status, json.dumps(error))
        # A request that offers no tools is an aside, such as for a title or a summary.
        step = plan.script[min(position, len(plan.script) - 1)] if tools else ["text", "side reply"]
        model = body.get("model", "")
        if fault == "empty":
            reply = Reply(model, number, "")
        elif step[0] == "text":
            reply = Reply(model, number, step[1])
        else:
            reply = Reply(model, number, "Working.", *tool_call(step, tools))
        reply = replace(reply, out_of_tokens=fault == "length")
        self.answer(wire, reply, body, streamed=bool(body.get("stream")) or "stream" in self.path, cut=fault == "cut")

    def answer(self, wire: Wire, reply: Reply, asked: Json, *, streamed: bool, cut: bool) -> None:
        whole, events = wire(reply)
        servers.amend(self.server.plan.like, asked, events)
        if not streamed:
            return self.send(200, json.dumps(whole)[: 40 if cut else None])
        if cut:
            events = events[: 3 if wire is wires.anthropic else -1]
        stream = "".join(map(server_sent, events))
        self.send(200, stream + ("data: [DONE]\n\n" if wire is wires.chat and not cut else ""), "text/event-stream")


def server_sent(event: Json) -> str:
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("script", type=json.loads, help="the steps, as JSON")
    faults = [*wires.ERRORS, "hang", "cut", "empty", "length", "failed"]
    parser.add_argument("--fault", choices=faults, help="answer with this instead")
    parser.add_argument("--fault-at", type=int, default=0, metavar="STEP", help="from this step on, counting from 0")
    parser.add_argument("--fault-times", type=int, metavar="N", help="only so many times")
    parser.add_argument("--retry-after", default="2", help="the header of a 429")
    parser.add_argument("--log", type=Path, help="append each request to this file, as a line of JSON")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--logins", type=Logins, metavar="FOLDER", help="be a proxy that renews logins, and check them")
    parser.add_argument("--like", choices=servers.NAMES, help="behave as this server does")
    given = parser.parse_args()
    plan = Plan(
        given.script,
        given.fault,
        given.fault_at,
        given.fault_times,
        given.retry_after,
        given.log,
        given.logins,
        given.like,
    )
    server = Server(plan, given.port)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
