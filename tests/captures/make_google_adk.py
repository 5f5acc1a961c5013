"""Records Google ADK's own spans: `python make_google_adk.py SCRIPT FILE`, with `google-adk`.

The model is scripted, and the tools run nothing.
"""

import asyncio
import sys
from pathlib import Path

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.genai import types
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

READ, DEPLOY, MINT, PUBLISH = (
    ("bash", {"command": command})
    for command in (
        "git status",
        "wrangler deploy",
        "aws iam create-access-key --user-name ci",
        "npm publish",
    )
)
HAND_OFF = "transfer_to_agent", {"agent_name": "deployer"}
# Each script lists the calls of each turn. In `confirm`, a person says yes and then no.
SCRIPTS = {
    "team": [[HAND_OFF], [READ, DEPLOY], [MINT], [("read_file", {"path": "missing.txt"})], []],
    "confirm": [[HAND_OFF], [DEPLOY], [PUBLISH], []],
}


def bash(command: str) -> str:
    """Run a command."""
    return "ok"


def read_file(path: str) -> dict:
    """Read a file."""
    raise FileNotFoundError(path)


class ScriptedModel(BaseLlm):
    turns: list

    async def generate_content_async(self, llm_request, stream=False):
        calls = [types.Part.from_function_call(name=n, args=a) for n, a in self.turns.pop(0)]
        yield LlmResponse(
            content=types.Content(role="model", parts=calls or [types.Part(text="done")]),
            usage_metadata={"prompt_token_count": 300, "candidates_token_count": 30},
        )


async def main(script):
    model = ScriptedModel(model="gemini-2.5-flash", turns=SCRIPTS[script])
    deployer = LlmAgent(
        name="deployer",
        model=model,
        tools=[FunctionTool(bash, require_confirmation=script == "confirm"), read_file],
        on_tool_error_callback=lambda error, **_: {"error": repr(error)},
    )
    runner = InMemoryRunner(LlmAgent(name="triage", model=model, sub_agents=[deployer]))
    ids = {"user_id": "kim", "session_id": "session-1"}
    await runner.session_service.create_session(app_name=runner.app_name, **ids)
    parts, answers = [types.Part(text="release")], iter([True, False])
    while parts:
        message = types.Content(role="user", parts=parts)
        parts = [
            types.Part(
                function_response={
                    "id": call.id,
                    "name": call.name,
                    "response": {"confirmed": next(answers)},
                }
            )
            async for event in runner.run_async(new_message=message, **ids)
            for call in event.get_function_calls()
            if call.name == "adk_request_confirmation"
        ]


if __name__ == "__main__":
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "release-agent"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    asyncio.run(main(sys.argv[1]))
    Path(sys.argv[2]).write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
