"""One model reply in each provider's wire format: as a whole body, and as the events of a stream.

Every reply bills 100 fresh, 800 cache-read (and on Anthropic 50 cache-write) and 20 output tokens.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Encoded = tuple[Json, list[Json]]


@dataclass(frozen=True)
class Reply:
    """Text and, where `tool` is set, a call of it. Arguments that are a string go to a free-form tool."""

    model: str
    number: int
    text: str
    tool: str | None = None
    arguments: Any = None
    out_of_tokens: bool = False


Wire = Callable[[Reply], Encoded]


def anthropic(reply: Reply) -> Encoded:
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 800,
        "cache_creation_input_tokens": 50,
        "output_tokens": 20,
    }
    block: Json
    if reply.tool:
        block = {"type": "tool_use", "id": f"toolu_{reply.number}", "name": reply.tool, "input": reply.arguments}
        opened = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block = {"type": "text", "text": reply.text}
        opened = {**block, "text": ""}
        delta = {"type": "text_delta", "text": reply.text}
    stop = "max_tokens" if reply.out_of_tokens else "tool_use" if reply.tool else "end_turn"
    head = {"id": f"msg_{reply.number}", "type": "message", "role": "assistant", "model": reply.model}
    start: Json = dict(head, content=[], stop_reason=None, usage={**usage, "output_tokens": 1})
    return dict(head, content=[block], stop_reason=stop, usage=usage), [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": opened},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


def responses(reply: Reply) -> Encoded:
    number = reply.number
    call = {"call_id": f"call_{number}", "name": reply.tool}
    item: Json
    if not reply.tool:
        content = [{"type": "output_text", "text": reply.text}]
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
    elif isinstance(reply.arguments, str):
        item = dict(call, type="custom_tool_call", id=f"ctc_{number}", input=reply.arguments)
    else:
        item = dict(call, type="function_call", id=f"fc_{number}", arguments=json.dumps(reply.arguments))
    usage = {
        "input_tokens": 900,
        "input_tokens_details": {"cached_tokens": 800},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 5},
        "total_tokens": 920,
    }
    status = "incomplete" if reply.out_of_tokens else "completed"
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": f"sealed-{number}"}
    whole = {"id": f"resp_{number}", "model": reply.model, "status": status, "output": [thought, item], "usage": usage}
    text: list[Json] = [
        {"type": "response.output_item.added", "output_index": 1, "item": {**item, "content": []}},
        {"type": "response.output_text.delta", "output_index": 1, "delta": reply.text},
    ]
    return whole, [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "output_index": 0, "item": thought},
        *([] if reply.tool else text),
        {"type": "response.output_item.done", "output_index": 1, "item": item},
        {"type": f"response.{status}", "response": whole},
    ]


def chat(reply: Reply) -> Encoded:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        message["tool_calls"] = [{"index": 0, "id": f"call_{reply.number}", "type": "function", "function": function}]
    stop = "length" if reply.out_of_tokens else "tool_calls" if reply.tool else "stop"
    head: Json = {"id": f"chat_{reply.number}", "created": 1, "model": reply.model}
    usage = {
        "prompt_tokens": 900,
        "completion_tokens": 20,
        "total_tokens": 920,
        "prompt_tokens_details": {"cached_tokens": 800},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    choice = {"index": 0, "message": message, "finish_reason": stop}
    return dict(head, object="chat.completion", choices=[choice], usage=usage), [
        dict(head, choices=[{"index": 0, "delta": message}]),
        dict(head, choices=[{"index": 0, "delta": {}, "finish_reason": stop}], usage=usage),
    ]


def gemini(reply: Reply) -> Encoded:
    part = {"functionCall": {"name": reply.tool, "args": reply.arguments}} if reply.tool else {"text": reply.text}
    usage = {
        "promptTokenCount": 900,
        "cachedContentTokenCount": 800,
        "candidatesTokenCount": 15,
        "thoughtsTokenCount": 5,
        "totalTokenCount": 920,
    }
    content = {"role": "model", "parts": [part]}
    stop = "MAX_TOKENS" if reply.out_of_tokens else "STOP"
    closing = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": stop}
    return {"candidates": [{"content": content, "finishReason": stop}], "usageMetadata": usage}, [
        {"candidates": [{"content": content}]},
        {"candidates": [closing], "usageMetadata": usage},
    ]


def wire_for(path: str) -> Wire:
    marks = {"/messages": anthropic, "/responses": responses, "/chat/": chat}
    return next((wire for mark, wire in marks.items() if mark in path), gemini)


# The status, then the type and message that Anthropic, OpenAI and Gemini give it.
ERRORS = {
    "401": (
        401,
        ("authentication_error", "invalid x-api-key"),
        ("invalid_api_key", "Incorrect API key provided"),
        ("UNAUTHENTICATED", "Request had invalid authentication credentials."),
    ),
    "429": (
        429,
        ("rate_limit_error", "Rate limit exceeded"),
        ("rate_limit_exceeded", "Rate limit reached"),
        ("RESOURCE_EXHAUSTED", "Resource has been exhausted"),
    ),
    "500": (
        500,
        ("api_error", "Internal server error"),
        ("server_error", "Internal server error"),
        ("INTERNAL", "Internal error encountered."),
    ),
    "overflow": (
        400,
        ("invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"),
        ("context_length_exceeded", "Your input exceeds the context window of this model."),
        ("INVALID_ARGUMENT", "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
    ),
}
NO_QUOTA = "You exceeded your current quota."
# These read the same on every wire.
for fault, code, kind, message in [
    ("unheard-of", 400, "invalid_request_error", "Your team's plan does not cover this."),
    ("too-large", 429, "rate_limit_exceeded", "Request too large for m on tokens per min (TPM): Limit 30000."),
    ("no-quota", 429, "RESOURCE_EXHAUSTED", f"{NO_QUOTA} Metric: requests, limit: 0. Please retry in 1s."),
    ("daily", 429, "GenerateRequestsPerDayPerProject", f"{NO_QUOTA} Please retry in 1s."),
]:
    ERRORS[fault] = (code, (kind, message), (kind, message), (kind, message))
FAILED_RESPONSE = {
    "type": "response.failed",
    "response": {
        "id": "r",
        "model": "m",
        "status": "failed",
        "error": {"code": "insufficient_quota", "message": NO_QUOTA},
    },
}


def error(wire: Wire, name: str) -> tuple[int, Json]:
    status, of_anthropic, of_openai, of_gemini = ERRORS[name]
    if wire is anthropic:
        return status, {"type": "error", "error": {"type": of_anthropic[0], "message": of_anthropic[1]}}
    if wire is gemini:
        return status, {"error": {"code": status, "status": of_gemini[0], "message": of_gemini[1]}}
    kind = "invalid_request_error" if status in (400, 401) else of_openai[0]
    return status, {"error": {"type": kind, "code": of_openai[0], "message": of_openai[1]}}
