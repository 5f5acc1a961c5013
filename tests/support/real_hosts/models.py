"""Scripted models on loopback, behind Anthropic's Messages API and OpenAI's Responses API."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Step(NamedTuple):
    """A tool call that the model asks for."""

    tool: str
    # Text, for a tool that takes no JSON.
    input: Any
    namespace: str = ""


class ScriptedModel(ThreadingHTTPServer):
    """Answers each prompt with its steps, one a turn, and then says `done`.

    A step may be a function. It is called when its turn comes, and returns a step or None.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self._scripts, self._asked, self._outputs = [], {}, [], {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def prompt_for(self, *steps):
        prompt = f"task-{secrets.token_hex(4)}"
        self._scripts[prompt] = list(steps)
        return prompt

    def go_on(self, prompt, *steps):
        """Adds steps for the next turn of a session whose steps have run out."""
        self._scripts[prompt] += steps

    def told(self, step):
        """What the host told the model about each call of this step."""
        return [self._outputs.get(call_id) for call_id, asked in self._asked if asked == step]

    def answer(self, request):
        self.requests.append(request)
        self._outputs |= self.outputs(request)
        call_id, step = f"call_{secrets.token_hex(8)}", self._next_step(request)
        self._asked.append((call_id, step))
        return self.events(request, call_id, step)

    def _next_step(self, request):
        # A subagent may be shown its parent's prompt, before its own.
        said = json.dumps(self.prompts(request))
        prompt = max(self._scripts, key=said.rfind, default="")
        steps = self._scripts[prompt] if prompt and prompt in said else []
        while steps:
            step = steps.pop(0)
            if step := step() if callable(step) else step:
                return step
        return None


class AnthropicModel(ScriptedModel):
    route = "/v1/messages"

    def __init__(self):
        super().__init__()
        self.usage = {
            "input_tokens": 700,
            "cache_read_input_tokens": 200,
            "cache_creation_input_tokens": 100,
            "cache_creation": {"ephemeral_5m_input_tokens": 60, "ephemeral_1h_input_tokens": 40},
            "output_tokens": 50,
        }

    def prompts(self, request):
        # A request with no tools is the host's own, such as one for the session's title.
        blocks = self._blocks(request) if request.get("tools") else []
        return [block["text"] for block in blocks if block["type"] == "text"]

    def outputs(self, request):
        results = (block for block in self._blocks(request) if block["type"] == "tool_result")
        return {block["tool_use_id"]: json.dumps(block.get("content")) for block in results}

    def _blocks(self, request):
        for message in request["messages"]:
            if message["role"] == "user":
                content = message["content"]
                yield from content if type(content) is list else [{"type": "text", "text": content}]

    def events(self, request, call_id, step):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
        if step:
            block = {"type": "tool_use", "id": call_id, "name": step.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}
        message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "content": []}
        message |= {"model": request["model"], "usage": self.usage | {"output_tokens": 1}}
        stop = {"stop_reason": "tool_use" if step else "end_turn"}
        output = {"output_tokens": self.usage["output_tokens"]}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": output},
            {"type": "message_stop"},
        ]


class OpenAIModel(ScriptedModel):
    route = "/v1/responses"

    def __init__(self):
        super().__init__()
        self.usage = {
            "input_tokens": 1000,
            "input_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 100},
            "output_tokens": 50,
            "output_tokens_details": {"reasoning_tokens": 10},
            "total_tokens": 1050,
        }

    def prompts(self, request):
        return [item for item in request["input"] if "call_id" not in item]

    def outputs(self, request):
        results = (item for item in request["input"] if "output" in item)
        return {item["call_id"]: json.dumps(item["output"]) for item in results}

    def events(self, request, call_id, step):
        text = [{"type": "output_text", "text": "done"}]
        item = {"type": "message", "role": "assistant", "content": text}
        if step:
            item = {"call_id": call_id, "name": step.tool, "namespace": step.namespace or None}
            if isinstance(step.input, str):
                item |= {"type": "custom_tool_call", "input": step.input}
            else:
                item |= {"type": "function_call", "arguments": json.dumps(step.input)}
        response = {"id": f"resp_{call_id}"}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response | {"usage": self.usage}},
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != self.server.route:
            self.send_error(404)
            return
        events = self.server.answer(request)
        body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
