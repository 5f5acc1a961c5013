"""Finds the files, sockets and variables through which a command could act as its user."""

import os
import pwd
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tierwatch.classifier.files import holds_secrets
from tierwatch.classifier.secret_names import is_credential_variable
from tierwatch.redaction import Redactor
from tierwatch.sandbox.layout import REPLACED, ROOT, real

# The sockets of the system's services and of the user's session, and mounted secrets.
RUNTIME_FOLDERS = ("/run", "/var/run")

_OUTSIDE_DEPTH = 4
_TEMPORARY_DEPTH = 2
# These folders hold third-party code. They are large, and their test keys are not secrets.
_NOT_SEARCHED = frozenset(
    ("node_modules", "site-packages", "dist-packages", "__pycache__", ".git", ".rustup", "_cacache")
)
_DATA_FOLDER_MARKS = ("tokens.jsonl", "server.lock")
# These variables say where a credential is stored.
_POINTERS = frozenset(
    """AWS_SHARED_CREDENTIALS_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG DOCKER_CERT_PATH DOCKER_CONFIG
    GH_CONFIG_DIR GNUPGHOME KUBECONFIG NETRC PGPASSFILE SSH_AUTH_SOCK XAUTHORITY""".split()  # noqa: SIM905
)
_SERVICES = ("DBUS_", "DOCKER_HOST", "GPG_AGENT_INFO", "SSH_AGENT_PID", "TIERWATCH_")


def home_folders() -> set[Path]:
    homes = {os.environ.get("HOME", "")}
    with suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    return {real(home) for home in homes if home} - {ROOT}


def secret_paths(searched_fully: Iterable[Path], homes: Collection[Path]) -> Iterator[Path]:
    """Yield the paths to hide: secret files, tierwatch's data folders, and sockets."""
    for folder in searched_fully:
        yield from _search(folder, _OUTSIDE_DEPTH if folder in {ROOT, *homes} else -1, homes)
    for folder in (*homes, Path("/etc")):
        yield from _search(folder, _OUTSIDE_DEPTH, homes)
    for name in {"/tmp", "/var/tmp", os.environ.get("TMPDIR") or "/tmp"}:
        yield from _search(real(name), _TEMPORARY_DEPTH, homes, files=False)
    yield from _bound_sockets()
    yield from _named_by_variables()


def without_secrets(
    environment: Mapping[str, str], redactor: Redactor, kept: Collection[str]
) -> dict[str, str]:
    def is_secret(name: str, value: str) -> bool:
        if name in _POINTERS or name.startswith(_SERVICES) or is_credential_variable(name):
            return True
        return name.endswith("_HEADERS") or redactor.text(value) != value

    return {
        name: value
        for name, value in environment.items()
        if name in kept or not is_secret(name, value)
    }


def _search(
    top: Path, depth: int, homes: Collection[Path], *, files: bool = True
) -> Iterator[Path]:
    """A negative depth sets no limit."""
    # As the classifier does, judge a project's files by their names in it, wherever it is kept.
    prefix = f"{top}/" if depth < 0 else ""
    pending = [(str(top), depth)]
    while pending:
        folder, levels = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        if any(entry.name in _DATA_FOLDER_MARKS for entry in entries) and _is_data_folder(folder):
            yield Path(folder)
            continue
        for entry in entries:
            with suppress(OSError):
                if not entry.is_dir():
                    is_named_so = files and holds_secrets(entry.path.removeprefix(prefix))
                    if is_named_so or (not entry.is_file() and _is_socket(entry.path)):
                        yield Path(entry.path)
                elif files and _is_secret_folder(entry, prefix, homes):
                    yield Path(entry.path)
                elif levels != 1 and _is_searched(entry):
                    pending.append((entry.path, levels - 1))


def _is_data_folder(folder: str) -> bool:
    """Whether this is tierwatch's data folder. A file name alone could be another program's."""
    tokens = Path(folder, "tokens.jsonl")
    if Path(folder, "server.lock").exists() and Path(folder, "clickhouse").is_dir():
        return True
    with suppress(OSError), tokens.open("rb") as file:
        line = file.readline(4096)
        return b'"role"' in line and b'"sha256"' in line
    return False


def _is_secret_folder(entry: os.DirEntry[str], prefix: str, homes: Collection[Path]) -> bool:
    """Whether to hide the folder. `src/credentials/` and a virtual environment `.env` are code."""
    is_named_so = holds_secrets(entry.path.removeprefix(prefix))
    if not is_named_so or Path(entry.path, "pyvenv.cfg").exists():
        return False
    settings = tuple(f"{home}/." for home in homes)
    return entry.name.startswith(".") or entry.path.startswith((*settings, "/etc/"))


def _is_searched(entry: os.DirEntry[str]) -> bool:
    return not (entry.name in _NOT_SEARCHED or entry.is_symlink() or Path(entry.path) in REPLACED)


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)  # noqa: PTH116
    except OSError:
        return False


def _bound_sockets() -> Iterator[Path]:
    """A read-only mount does not stop a connection to a socket on it."""
    for line in Path("/proc/net/unix").read_bytes().splitlines()[1:]:
        name = os.fsdecode(line.split(None, 7)[-1])
        if name.startswith("/") and _is_socket(name):
            yield Path(name)


def _named_by_variables() -> Iterator[Path]:
    for name, value in os.environ.items():
        holds_secret = is_credential_variable(name.removesuffix("_FILE").removesuffix("_PATH"))
        for place in value.removeprefix("unix://").split(os.pathsep):
            is_file = holds_secret and os.path.isfile(place)  # noqa: PTH113 - any text may be here
            if place.startswith("/") and (name in _POINTERS or is_file or _is_socket(place)):
                yield Path(place)
