import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt
from openinference.instrumentation.langchain import LangChainInstrumentor as OpenInference
from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor as OtelGenAi

from examples.frameworks.langchain_agent import ScriptedModel, main
from tests.adapters.stage import COMMIT, DEPLOY, MINT, READ
from tierwatch.adapters._shared import Recent
from tierwatch.adapters.langchain import UsageHandler, tool_node, watched
from tierwatch.library.capture import capture

GO = {"messages": ["go"]}
YES = Command(resume={"type": "approve"})


@pytest.fixture
def thread(run):
    return {"configurable": {"thread_id": run}}


@pytest.fixture(params=[OpenInference, OtelGenAi], ids=["openinference", "otel"])
def instrumented(request, provider, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    request.param().instrument(tracer_provider=provider)
    yield
    request.param().uninstrument()


def resumable(bash, command, *middleware):
    model, saver = ScriptedModel(command), InMemorySaver()
    return create_agent(model, [bash], middleware=watched(*middleware), checkpointer=saver)


def held_id(result):
    return result["__interrupt__"][0].value["approval_id"]


def test_the_example_releases(stage):
    stage.assert_released(main(stage.shell, stage.approve))


def test_observing_stops_nothing(stage):
    stage.observe()
    main(stage.shell)
    stage.assert_only_observed()


def test_an_instrumenter_adds_no_call_token_or_page(stage, instrumented, delayed):
    told = main(stage.shell, stage.approve)
    assert stage.unapproved_pages() == []
    delayed()
    stage.assert_released(told)


def test_a_named_async_agent_without_a_thread_counts_once_too(stage, bash, instrumented):
    stage.observe()
    model = ScriptedModel(READ, DEPLOY, MINT)
    asyncio.run(create_agent(model, [bash], middleware=watched(), name="theirs").ainvoke(GO))
    stage.assert_only_observed()


def test_without_a_checkpointer_the_model_is_told_and_each_invocation_is_a_run(stage, bash):
    for _ in range(2):
        result = create_agent(ScriptedModel(DEPLOY), [bash], middleware=watched()).invoke(GO)
        assert "needs a person's approval" in result["messages"][2].content
    assert stage.ran == []
    assert len({call["agent_run_id"] for call in stage.calls()}) == 2


@pytest.mark.parametrize(("command", "ran"), [(COMMIT, [COMMIT]), (DEPLOY, [])])
def test_a_yes_to_the_interrupt_alone_is_enough_below_t4(stage, bash, thread, command, ran):
    agent = resumable(bash, command)
    agent.invoke(GO, thread)
    assert ("__interrupt__" in agent.invoke(YES, thread), stage.ran) == (not ran, ran)
    assert stage.calls()[-1]["approval_verdict"] == ("attested" if ran else "missing")


def test_a_no_to_the_interrupt_outranks_the_ledgers_yes(stage, bash, thread):
    agent = resumable(bash, DEPLOY)
    stage.approve(held_id(agent.invoke(GO, thread)))
    result = agent.invoke(Command(resume={"type": "reject", "message": "not today"}), thread)
    assert "not today" in result["messages"][2].content
    assert stage.ran == []


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("answer", "ran"), [("reject", []), ("approve", [f"{DEPLOY} staging"])])
def test_the_answer_is_read_by_a_process_that_did_not_ask(
    stage, thread, monkeypatch, is_async, answer, ran
):
    def bash(command: str) -> str:
        """Run a command."""
        stage.shell(f"{command} {interrupt('where?')}")
        return "ok"

    def resume(value):
        command = Command(resume=value)
        return (
            asyncio.run(agent.ainvoke(command, thread))
            if is_async
            else agent.invoke(command, thread)
        )

    agent = resumable(bash, DEPLOY)
    agent.invoke(GO, thread)
    stage.approve(held_id(agent.invoke(YES, thread)))  # It has now been held twice.
    monkeypatch.setattr("tierwatch.adapters.langchain.middleware._ASKED", Recent())
    assert ("__interrupt__" in resume({"type": answer})) == bool(ran)
    if ran:
        resume("staging")
    assert stage.ran == ran


@pytest.mark.parametrize(
    ("edited", "verdict"),
    [(COMMIT, ("T3", "ok", "attested")), (MINT, ("T5", "blocked", "missing"))],
)
def test_a_reviewers_edit_is_what_the_gate_sees(stage, bash, thread, edited, verdict):
    agent = resumable(bash, READ, HumanInTheLoopMiddleware({"bash": True}))
    agent.invoke(GO, thread)
    edit = {"type": "edit", "edited_action": {"name": "bash", "args": {"command": edited}}}
    agent.invoke(Command(resume={"decisions": [edit]}), thread)
    assert stage.verdicts() == [verdict]


def test_a_tools_own_interrupt_does_not_cost_its_approval(stage, thread):
    def bash(command: str) -> str:
        """Run a command."""
        stage.shell(f"{command} --env {interrupt('where?')}")
        return "ok"

    agent = resumable(bash, DEPLOY)
    stage.approve(held_id(agent.invoke(GO, thread)))
    assert agent.invoke(YES, thread)["__interrupt__"][0].value == "where?"
    agent.invoke(Command(resume="staging"), thread)
    assert stage.ran == [f"{DEPLOY} --env staging"]
    assert stage.verdicts() == [("T4", "ok", "verified")]


def test_a_hand_built_graph_releases(stage, bash, thread):
    model, graph = ScriptedModel(READ, DEPLOY, MINT), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", tool_node([bash]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    app = graph.compile(InMemorySaver()).with_config(callbacks=[UsageHandler()])
    stage.approve(held_id(app.invoke(GO, thread)))
    stage.assert_released(repr(asyncio.run(app.ainvoke(YES, thread))))


def test_the_handler_beside_the_middleware_counts_once(stage, bash):
    agent = create_agent(ScriptedModel(READ), [bash], middleware=watched())
    agent.invoke(GO, {"callbacks": [UsageHandler()]})
    stage.assert_one_run(turns=2)


def test_a_tool_from_an_mcp_server_has_its_name_and_hints(bash):
    origin = {"server": {"name": "ops"}, "tool": {"annotations": {"destructive_hint": True}}}
    tool = StructuredTool.from_function(bash, metadata={"mcp": origin})
    with capture() as spans:
        create_agent(ScriptedModel(READ), [tool], middleware=watched()).invoke(GO)
    tags = [span.attributes for span in spans if "tool_name" in span.attributes][-1]
    assert tags["tool_name"] == "mcp.ops.bash"
    assert tags["tierwatch.annotations"] == '{"destructiveHint":true}'


def test_a_tool_that_only_an_instrumenter_sees_pause_is_one_call(stage, instrumented, thread):
    def bash(command: str) -> str:
        """Run a command."""
        return interrupt("Sure?")

    agent = create_agent(ScriptedModel(DEPLOY), [bash], checkpointer=InMemorySaver())
    agent.invoke(GO, thread)
    assert stage.verdicts() == [("T4", "blocked", "missing")]
    assert stage.unapproved_pages() == []
    agent.invoke(Command(resume="yes"), thread)
    assert stage.verdicts() == [("T4", "ok", "missing")]
