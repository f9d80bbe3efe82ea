"""A model that follows a script, so that a real editor calls the tools that a test wants.

    with ScriptedModel(call("whoami"), call("whoami", before=revoke), say("Done.")) as model:
        run_session(editor, machine, model, allow=[("notes", "whoami")])

It speaks the four APIs that the editors use: Anthropic Messages, OpenAI Responses, OpenAI Chat
Completions and Gemini.
"""

import json
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pytest

from authsync.demo.server.web import Reply, WebServer, json_reply


@dataclass(frozen=True)
class Turn:
    text: str = ""
    tool: str | None = None
    arguments: dict = field(default_factory=dict)
    before: Callable[[], object] | None = None
    # Known only when the turn is played.
    namespace: str | None = None
    id: str = "aside"


def call(tool, arguments=None, *, before=None):
    """Run `before`, then call the first tool on offer whose full name contains `tool`."""
    return Turn(tool=tool, arguments=arguments or {}, before=before)


def say(text, *, before=None):
    """Run `before`, then answer in words, which ends the editor's turn."""
    return Turn(text=text, before=before)


class ScriptedModel(WebServer):
    """When the script is over, or the next tool is not on offer, it just says "Done."."""

    def __init__(self, *script):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.script = deque(script)  # the turns still to play; extend it for another session
        self.requests = []  # the JSON body of each request for an answer
        self.offered = set()  # the name of every tool that the editor ever offered
        self.failures = []  # what the `before` callbacks raised
        self._results = {}
        self._lock = threading.Lock()

    @property
    def results(self):
        """What the editor reported back for each tool call, as text, in order."""
        return list(self._results.values())

    def saw(self, text):
        """Whether this text was anywhere in what the editor sent."""
        return json.dumps(text)[1:-1] in json.dumps(self.requests)

    def handle(self, request):
        body, path = request.json, request.path
        if path.endswith(("/count_tokens", ":countTokens")):
            return json_reply({"input_tokens": 1, "totalTokens": 1})
        answer = next((api for ending, api in APIS.items() if path.endswith(ending)), None)
        if answer is None:
            return json_reply({"data": [], "models": []}, 200 if "models" in path else 404)
        with self._lock:
            self.requests.append(body)
            self._results.update(_tool_results(body))
            turn = self._play(list(_tools(body.get("tools") or [])))
        return answer(turn, body.get("model"), body.get("stream") or ":stream" in path)

    def _play(self, tools):
        self.offered.update(name for _, name in tools)
        # Requests without tools are asides, such as asking for a title for the session.
        if not tools or not self.script:
            return say("Done.")
        turn = replace(self.script[0], id=f"call_{len(self.requests)}")
        if turn.tool:
            found = [(ns, name) for ns, name in tools if turn.tool in f"{ns or ''}__{name}"]
            if not found:
                return say("Done.")
            turn = replace(turn, namespace=found[0][0], tool=found[0][1])
        try:
            if turn.before:
                turn.before()
        except (Exception, pytest.fail.Exception) as failure:  # noqa: BLE001
            self.failures.append(failure)
            return say("Done.")
        self.script.popleft()
        return turn


def _tools(definitions, namespace=None):
    """Each (namespace, name) in a request's `tools`. Only Responses has namespaces."""
    for definition in definitions:
        if "functionDeclarations" in definition:
            yield from _tools(definition["functionDeclarations"])
        elif "tools" in definition:
            yield from _tools(definition["tools"], definition["name"])
        elif name := definition.get("function", definition).get("name"):
            yield namespace, name


def _tool_results(node):
    """Each (call id, text) in a request. Every request repeats the earlier ones."""
    match node:
        case (
            {"type": "tool_result", "tool_use_id": call_id, "content": result}
            | {"type": "function_call_output", "call_id": call_id, "output": result}
            | {"role": "tool", "tool_call_id": call_id, "content": result}
            | {"functionResponse": {"id": call_id, "response": result}}
        ):
            yield call_id, result if isinstance(result, str) else json.dumps(result)
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _tool_results(child)


def _events(*events, last=""):
    text = ""
    for event in events:
        if "type" in event:
            text += f"event: {event['type']}\n"
        text += f"data: {json.dumps(event)}\n\n"
    return Reply(200, {"Content-Type": "text/event-stream"}, (text + last).encode())


def _messages(turn, model, stream):
    if turn.tool:
        block = {"type": "tool_use", "id": turn.id, "name": turn.tool, "input": turn.arguments}
        opening = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn.arguments)}
    else:
        block = {"type": "text", "text": turn.text}
        opening = block | {"text": ""}
        delta = block | {"type": "text_delta"}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"type": "message", "id": f"msg_{turn.id}", "role": "assistant", "model": model}
    ending = {"stop_reason": "tool_use" if turn.tool else "end_turn"}
    if not stream:
        return json_reply(message | ending | {"content": [block], "usage": usage})
    return _events(
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    )


def _responses(turn, model, stream):
    if turn.tool:
        item = {"type": "function_call", "call_id": turn.id, "namespace": turn.namespace}
        item |= _function(turn)
    else:
        content = [{"type": "output_text", "text": turn.text}]
        item = {"type": "message", "role": "assistant", "content": content}
    response = {"id": f"resp_{turn.id}"}
    return _events(
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    )


def _chat_completions(turn, model, stream):
    message = {"role": "assistant", "content": turn.text or None}
    if turn.tool:
        tool_call = {"index": 0, "id": turn.id, "type": "function", "function": _function(turn)}
        message["tool_calls"] = [tool_call]
    choice = {
        "index": 0,
        "delta" if stream else "message": message,
        "finish_reason": "tool_calls" if turn.tool else "stop",
    }
    completion = {
        "id": f"chat_{turn.id}",
        "object": "chat.completion.chunk" if stream else "chat.completion",
        "created": 0,
        "model": model,
        "choices": [choice],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
    return _events(completion, last="data: [DONE]\n\n") if stream else json_reply(completion)


def _gemini(turn, model, stream):
    part = {"text": turn.text}
    if turn.tool:
        part = {"functionCall": {"id": turn.id, "name": turn.tool, "args": turn.arguments}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    answer = {"candidates": [candidate]}
    return _events(answer) if stream else json_reply(answer)


def _function(turn):
    return {"name": turn.tool, "arguments": json.dumps(turn.arguments)}


APIS = {
    "/messages": _messages,
    "/responses": _responses,
    "/chat/completions": _chat_completions,
    ":generateContent": _gemini,
    ":streamGenerateContent": _gemini,
}
