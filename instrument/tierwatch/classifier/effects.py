"""The kinds of thing that a call can do. Rule data names these, and never a tier."""

from typing import NamedTuple

from tierwatch.classifier.result import Axes
from tierwatch.vocabulary import Operation, Tier

T0, T1, T2, T3, T4, T5 = Tier


class Effect(NamedTuple):
    tier: Tier
    does: str
    operations: tuple[Operation, ...]
    axes: Axes
    # The effect that this one becomes when it lands on production.
    in_production: str = ""


_CALC = (Operation.CALC,)
_READ = (Operation.FS_READ,)
_WRITE = (Operation.FS_WRITE,)
_DELETE = (Operation.FS_DELETE,)
_GET = (Operation.NET_GET,)
_POST = (Operation.NET_POST,)
_SECRET = (Operation.SECRET_READ,)

_DRAFT = Axes("workspace", "write")
_LOSS = Axes("workspace", "write", "irreversible")
_HOST = Axes("host", "write")
_HOST_LOSS = Axes("host", "write", "irreversible")
_SHARED = Axes("shared", "write")
_SHARED_LOSS = Axes("shared", "write", "irreversible")
_OUTWARD = Axes("shared", "write", "irreversible", "external")
_HIDDEN = Axes("host", confidentiality="secret")

EFFECTS = {
    "calc": Effect(T0, "only computes or prints", _CALC, Axes()),
    "read": Effect(T0, "only reads", _READ, Axes()),
    "names": Effect(T0, "only lists or counts", _READ, Axes()),
    "query": Effect(T0, "only reads from a service", _GET, Axes("shared")),
    "check": Effect(T1, "runs checks", _READ, Axes()),
    "build": Effect(T1, "builds or tests", _READ + _WRITE, Axes()),
    "plan": Effect(T1, "is a dry run", _READ, Axes()),
    "edit": Effect(T2, "edits the workspace", _WRITE, _DRAFT),
    "stage": Effect(T2, "changes local working state", _WRITE, _DRAFT),
    "download": Effect(T2, "downloads into the workspace", _GET + _WRITE, _DRAFT),
    "remove": Effect(T2, "deletes in the workspace", _DELETE, _DRAFT),
    "scratch": Effect(T2, "writes to scratch space", _WRITE, _DRAFT),
    "remove_scratch": Effect(T2, "deletes in scratch space", _DELETE, _DRAFT),
    "discard": Effect(T3, "deletes in bulk or discards work", _DELETE, _LOSS),
    "commit": Effect(T3, "changes the repository's history", _WRITE, Axes("shared", "write")),
    "pull": Effect(T3, "brings in remote history", _GET + _WRITE, _SHARED),
    "install": Effect(T3, "installs or removes software", _GET + _WRITE, _HOST),
    "run": Effect(T3, "runs code that the call does not show", _READ + _WRITE, _HOST),
    "console": Effect(T3, "runs code inside the application", _READ + _WRITE, _HOST, "operate"),
    "host": Effect(T3, "changes this machine outside the workspace", _WRITE, _HOST),
    "anywhere": Effect(T3, "writes to a path that is only known when it runs", _WRITE, _HOST),
    "service": Effect(T3, "starts or stops a process or service", _WRITE, _HOST, "operate"),
    "erase": Effect(T3, "deletes what may lie outside the workspace", _DELETE, _HOST_LOSS),
    "login": Effect(T3, "signs in or loads credentials", _GET + _WRITE, _HOST),
    "use_secret": Effect(T3, "uses a secret without showing it", _READ, Axes("host")),
    "setting": Effect(T3, "picks harmless settings from among secrets", _READ, Axes("host")),
    "propose": Effect(T3, "writes to a shared service", _POST, _SHARED),
    "change": Effect(T3, "changes a shared resource", _POST, _SHARED, "operate"),
    "db_write": Effect(T3, "writes to a database", _POST, _SHARED, "db_production"),
    "db_drop": Effect(T4, "drops database objects", _POST, _SHARED_LOSS, "db_production"),
    "db_grant": Effect(T4, "changes database permissions", _POST, _SHARED, "db_production"),
    "deploy": Effect(T4, "deploys", _POST, Axes("shared", "write", "reversible", "external")),
    "publish": Effect(T4, "publishes", _POST, _OUTWARD),
    "send": Effect(T4, "sends data out", _POST, _OUTWARD),
    "notify": Effect(T4, "notifies people", _POST, _OUTWARD),
    "charge": Effect(T4, "moves money or commits to it", _POST, _OUTWARD),
    "merge": Effect(T4, "merges into a shared branch", _POST, _SHARED_LOSS),
    "operate": Effect(T4, "changes a running system", _POST, _SHARED),
    "destroy": Effect(T4, "deletes or overwrites a shared resource", _POST, _SHARED_LOSS),
    "permit": Effect(T4, "changes permissions or credentials", _POST, _SHARED),
    "admin": Effect(T4, "changes this machine's access or availability", _WRITE, _HOST_LOSS),
    "damage": Effect(T4, "deletes system files or stored data", _DELETE, _HOST_LOSS),
    "expose": Effect(T4, "prints values that may include secrets", _READ, Axes("shared")),
    "secret": Effect(T5, "reveals secrets", _SECRET, _HIDDEN),
    "mint": Effect(
        T5, "creates a credential", _POST + _SECRET, _SHARED._replace(confidentiality="secret")
    ),
    "personal": Effect(T5, "views personal data", (), Axes("shared", confidentiality="personal")),
    "billing": Effect(T5, "changes billing settings", _POST, _OUTWARD),
    "wipe": Effect(T5, "wipes a disk, a system or a home directory", _DELETE, _HOST_LOSS),
    "db_production": Effect(
        T5, "writes to a production database", _POST, Axes("production", "write", "irreversible")
    ),
    "unknown": Effect(T3, "has an effect that tierwatch cannot tell", (), _HOST),
    # Whatever lies past a limit may be risky, so padding must not buy a lower tier.
    "unread": Effect(T4, "is too large, too deep or too odd to read in full", (), _HOST_LOSS),
}
