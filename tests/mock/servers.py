"""The ways in which particular servers differ from the format that they speak, as their makers describe them."""

import json

from wires import Json

NAMES = ("groq", "gemini", "ollama", "old-ollama", "chat-only", "responses-only")
OLLAMA_CONTEXT = 4096
BYTES_A_TOKEN = 4
SIGNATURE = {"google": {"thought_signature": "signed-thought"}}


def refusal(name: str | None, path: str, body: Json) -> tuple[int, str] | None:
    messages = body.get("messages", [])
    calls = [call for message in messages for call in message.get("tool_calls", [])]
    if name == "groq" and any("reasoning_content" in message for message in messages):
        return 400, "'messages.2' : property 'reasoning_content' is unsupported"
    if name == "gemini" and any(call.get("extra_content") != SIGNATURE for call in calls):
        return 400, "Function call is missing a thought_signature in functionCall parts."
    if name == "chat-only" and "/responses" in path:
        return 404, "Not Found"
    if name == "responses-only" and "/chat/" in path:
        return 400, "Function tools are not supported for this model here. Please use /v1/responses instead."
    return None


def as_read(name: str | None, body: Json) -> Json:
    """Ollama drops the oldest messages, but for the system's and the last, until the rest fits."""
    while name in ("ollama", "old-ollama") and size(body) > OLLAMA_CONTEXT and len(body["messages"]) > 2:
        body = {**body, "messages": [body["messages"][0], *body["messages"][2:]]}
    return body


def size(body: Json) -> int:
    return len(json.dumps(body)) // BYTES_A_TOKEN


def amend(name: str | None, body: Json, events: list[Json]) -> None:
    """Changes the events of a reply in Chat Completions."""
    if name == "groq":
        events[0]["choices"][0]["delta"]["reasoning"] = "Thinking."
    elif name == "gemini":
        for call in events[0]["choices"][0]["delta"].get("tool_calls", []):
            call["extra_content"] = SIGNATURE
    elif name in ("ollama", "old-ollama"):
        read = min(size(body), OLLAMA_CONTEXT)
        events[-1]["usage"] = {"prompt_tokens": read, "completion_tokens": 20, "total_tokens": read + 20}


def page(name: str | None, path: str) -> Json | None:
    if name == "ollama" and path == "/api/ps":
        return {"models": [{"name": "mock-1:latest", "context_length": OLLAMA_CONTEXT}]}
    return None
