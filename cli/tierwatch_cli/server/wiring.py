"""Builds the parts of a server, and takes them down in the reverse order."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from fastapi import APIRouter, FastAPI
from prometheus_client import REGISTRY, CollectorRegistry

from tierwatch_alerts.api.alerts import alert_routes
from tierwatch_alerts.api.health import health_routes
from tierwatch_alerts.api.life_cycle import life_cycle_routes
from tierwatch_alerts.api.reviews import review_routes
from tierwatch_alerts.api.rules import rule_routes
from tierwatch_alerts.engine.engine import Engine
from tierwatch_alerts.engine.rule import Rule
from tierwatch_alerts.engine.rule_groups import RuleInputs
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_alerts.health import Watchdog
from tierwatch_alerts.notify.dispatcher import Dispatcher
from tierwatch_alerts.notify.links import Addresses
from tierwatch_alerts.review.builder import ReviewBuilder
from tierwatch_alerts.review.decisions import DecisionStore
from tierwatch_alerts.review.signing import Reviews
from tierwatch_alerts.rules import RULES
from tierwatch_cli.server.ownership import owner_token
from tierwatch_cli.server.settings import ServerSettings
from tierwatch_cli.server.store import open_database
from tierwatch_collector.api.activity import activity_routes
from tierwatch_collector.api.app import create_app
from tierwatch_collector.api.approvals import approval_routes
from tierwatch_collector.api.budgets import budget_routes
from tierwatch_collector.api.calls import call_routes
from tierwatch_collector.api.definitions import definition_routes
from tierwatch_collector.api.gate import gate_routes
from tierwatch_collector.api.otlp import otlp_routes
from tierwatch_collector.api.policy import policy_routes
from tierwatch_collector.api.runs import run_routes
from tierwatch_collector.api.sign_in import sign_in_routes
from tierwatch_collector.api.status import status_routes
from tierwatch_collector.api.tokens import token_routes
from tierwatch_collector.api.trail import trail_routes
from tierwatch_collector.approvals.whole_arguments import PrivateFiles
from tierwatch_collector.audit.export import TrailExport
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.auth.access import Access
from tierwatch_collector.auth.caller import Caller
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.auth.token_file import TokenFile
from tierwatch_collector.auth.token_uses import TokenUses
from tierwatch_collector.auth.tokens import Tokens
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.control import Control
from tierwatch_collector.ingest.ingester import Ingester
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.ingest.writer import SpanWriter
from tierwatch_collector.interface import backtest
from tierwatch_collector.recovery import requests
from tierwatch_collector.recovery.backups import drop_copies
from tierwatch_collector.sign_in.service import SignIn
from tierwatch_collector.store.lease import Lease


@dataclass(frozen=True)
class Parts:
    app: FastAPI
    access: Access
    loops: Loops
    # None in a `control` process.
    ingester: Ingester | None
    # Held by whichever process controls a shared database.
    lease: Lease | None

    @property
    def lost_control(self) -> bool:
        return self.lease is not None and self.lease.lost


def wire(settings: ServerSettings, cleanup: ExitStack) -> Parts:
    database, lease = open_database(settings, cleanup)
    policies = PolicySource(settings.policy, database)
    ledger = Ledger(database)
    tokens, token_uses = Tokens(TokenFile(settings.data), ledger), TokenUses(database)
    access = Access(tokens, token_uses, owner_token(settings) if settings.trusts_loopback else None)
    writer = SpanWriter(database)
    loops = Loops()
    cleanup.callback(token_uses.save_if_possible)
    cleanup.callback(loops.stop)
    loops.start("policy", policies.refresh, every=0.25)
    loops.start("tokens", tokens.synchronise if settings.controls else tokens.reload, every=1)
    loops.start("token uses", token_uses.save, every=60)

    def scope_of(caller: Caller) -> Scope:
        return Scope(caller, policies.current.policy.teams, tokens.agents)

    registry = CollectorRegistry()
    registry.register(REGISTRY)
    routers: list[APIRouter] = []
    feed = None
    if settings.controls:
        data = settings.data
        control = Control(database, policies, PrivateFiles(data / "waiting"), ledger)
        writer.listeners += [control.call_builder.traces.remember, control.gate.on_spans_stored]
        control.start(loops)
        rebuild = partial(requests.rebuild, control.rebuilder)
        loops.start("rebuild", partial(requests.answer, data, "rebuild", rebuild), every=0.5)
        if not settings.clickhouse:
            drop_copies(database)
            back_up = partial(requests.back_up, database, control.paused)
            loops.start("backup", partial(requests.answer, data, "backup", back_up), every=0.5)
        feed = control.call_builder
        sign_in = None
        if settings.sign_in:
            sign_in = SignIn(
                settings.sign_in, control.ledger, tokens, PrivateFiles(data / "sessions")
            )
            sign_in.start(loops)
            access.people = sign_in.sessions
        routers.append(sign_in_routes(sign_in))
        routers += _collector_routes(control, settings, tokens, token_uses)
        routers += _alert_routes(control, settings, loops, registry, access, sign_in)

    ingester = None
    if settings.ingests:
        ingester = Ingester(database, writer, policies, tokens)
        cleanup.callback(ingester.close)
        routers.insert(0, otlp_routes(ingester, access, settings.max_body_mib))
    return Parts(
        create_app(database, access, scope_of, feed, routers, registry, settings.max_body_mib),
        access,
        loops,
        ingester,
        lease,
    )


def _addresses(control: Control, settings: ServerSettings) -> Addresses:
    return Addresses(control.policies, settings.url(settings.port), settings.dashboard_url)


def _collector_routes(
    control: Control, settings: ServerSettings, tokens: Tokens, token_uses: TokenUses
) -> list[APIRouter]:
    database, policies, ledger = control.database, control.policies, control.ledger
    return [
        gate_routes(control.gate, policies, _addresses(control, settings).approval),
        call_routes(policies),
        activity_routes(policies, control.definitions),
        run_routes(),
        budget_routes(policies),
        approval_routes(control.approvals, control.definitions, policies),
        definition_routes(control.definitions, policies),
        status_routes(
            database, policies, control.damage, tokens.file, settings.data, demo=settings.demo
        ),
        token_routes(tokens, token_uses),
        policy_routes(ledger, policies),
        trail_routes(
            TrailExport(database, ledger, control.audit_writer, control.call_builder), tokens
        ),
    ]


def _alert_routes(
    control: Control,
    settings: ServerSettings,
    loops: Loops,
    registry: CollectorRegistry,
    access: Access,
    sign_in: SignIn | None,
) -> list[APIRouter]:
    database, policies, ledger = control.database, control.policies, control.ledger
    engine = build_engine(control, RULES)
    control.definitions.listeners.append(engine.on_definitions_changed)
    engine.start(loops)
    addresses = _addresses(control, settings)
    dispatcher = Dispatcher(
        engine, database, policies, control.approvals, addresses, access.decider
    )
    dispatcher.start(loops)
    watchdog = Watchdog(database, policies, control.damage, engine, dispatcher)
    if sign_in:
        watchdog.other_problems = sign_in.problems
    registry.register(watchdog)
    loops.start("heartbeat", watchdog.beat, every=0.5)
    decisions = DecisionStore(ledger, policies)
    reviews = build_reviews(control, engine, decisions)
    run_backtest = partial(backtest, database, ledger, policies)
    return [
        alert_routes(engine, dispatcher.outbox, addresses),
        life_cycle_routes(engine.store, policies, addresses),
        rule_routes(engine, policies),
        health_routes(watchdog, dispatcher),
        review_routes(reviews, decisions, policies, control.call_builder, run_backtest, addresses),
    ]


def build_engine(control: Control, rules: Sequence[Rule]) -> Engine:
    inputs = RuleInputs(control.database, control.call_builder, control.policies, control.damage)
    return Engine(rules, inputs, AlertStore(control.database, control.ledger))


def build_reviews(control: Control, engine: Engine, decisions: DecisionStore) -> Reviews:
    builder = ReviewBuilder(
        engine=engine,
        database=control.database,
        calls=control.call_builder,
        policies=control.policies,
        ledger=control.ledger,
        approvals=control.approvals,
        retention=control.retention,
        chain=control.chain,
        decisions=decisions,
    )
    return Reviews(builder, control.database, control.ledger, control.policies)
