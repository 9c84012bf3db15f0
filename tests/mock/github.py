"""As much of GitHub's GraphQL API as `gh pr list` and `gh pr create` need, on loopback: github.py LOG

It prints its address, serves until its standard input is closed, and adds each new pull request to LOG as a line.
`gh` reaches it as the proxy for the host github.localhost.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

LOG = Path(sys.argv[1])
TOKEN = "token-for-the-mock"


def pull_requests() -> list[dict[str, Any]]:
    return [json.loads(line) for line in LOG.read_text().splitlines()] if LOG.exists() else []


def answer(query: str, variables: dict[str, Any]) -> dict[str, Any]:
    if "createPullRequest" in query:
        url = f"http://github.localhost/owner/project/pull/{len(pull_requests()) + 1}"
        with LOG.open("a") as log:
            print(json.dumps({**variables["input"], "url": url, "state": "OPEN"}), file=log)
        return {"createPullRequest": {"pullRequest": {"id": "PR", "url": url}}}
    if "pullRequests(" in query:
        head = variables.get("headBranch") or variables.get("headRefName")
        nodes = [request for request in pull_requests() if request["headRefName"] == head]
        return {"repository": {"pullRequests": {"nodes": nodes, "totalCount": len(nodes)}}}
    repository = {"id": "R", "name": "project", "owner": {"login": "owner"}, "defaultBranchRef": {"name": "main"}}
    return {"repository": {**repository, "viewerPermission": "WRITE"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_known = TOKEN in self.headers.get("Authorization", "")
        data = answer(request["query"], request.get("variables", {})) if is_known else None
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data} if is_known else {"message": "Bad credentials"}).encode())

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
