"""How a server is to run."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from tierwatch_collector.auth.access import is_loopback
from tierwatch_collector.receivers.limits import DEFAULT_BODY_MIB
from tierwatch_collector.sign_in.settings import SignInSettings
from tierwatch_collector.store.address import DEFAULT_DATABASE


class ServerRole(StrEnum):
    ALL = "all"
    INGEST = "ingest"
    CONTROL = "control"


@dataclass(frozen=True)
class ServerSettings:
    data: Path
    policy: Path | None = None
    host: str = "127.0.0.1"
    port: int = 4318
    grpc_port: int = 4317
    # None for no dashboard.
    dashboard_port: int | None = 8501
    clickhouse: str | None = field(default=None, repr=False)
    role: ServerRole = ServerRole.ALL
    require_tokens: bool = False
    sign_in: SignInSettings | None = None
    max_body_mib: int = DEFAULT_BODY_MIB
    demo: bool = False
    # A process can open only one embedded store, so servers that share a process differ in this.
    embedded_database: str = DEFAULT_DATABASE

    @property
    def ingests(self) -> bool:
        return self.role is not ServerRole.CONTROL

    @property
    def controls(self) -> bool:
        return self.role is not ServerRole.INGEST

    @property
    def trusts_loopback(self) -> bool:
        return is_loopback(self.host) and not self.require_tokens

    @property
    def dashboard_url(self) -> str:
        """Where people find the dashboard. It is empty if there is none."""
        if self.sign_in:
            return self.sign_in.dashboard_url
        return self.url(self.dashboard_port) if self.dashboard_port else ""

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def url(self, port: int) -> str:
        """Where a client on this machine finds one of our ports."""
        local = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(self.host)
        return f"http://{local}:{port}" if local else f"http://{self.address(port)}"
