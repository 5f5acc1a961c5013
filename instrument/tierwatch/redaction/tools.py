"""What a tool's name says about its arguments."""

from functools import lru_cache
from typing import NamedTuple

from tierwatch.classifier.names import canonical_tool_name, split_tool_name, words_of
from tierwatch.classifier.secret_names import word_set
from tierwatch.classifier.tools import look_up

_STORED_SECRETS = word_set("secret secrets secretsmanager credential credentials keyvault vault")
_SECRETS = _STORED_SECRETS | word_set("password passphrase token apikey keychain keyring pin")
_NAMING = word_set("""access delete describe destroy disable enable fetch get grant list purge read
    recover remove restore retrieve reveal rm rotate share show undelete""")
_SETTING = word_set("""add change create enter insert put reset rotate save set store update upsert
    write""")
_USING = word_set("by check decrypt encrypt login sign using validate verify with")
_TRADING = word_set("""allowance balance bridge buy deposit pay payment price quote sell stake swap
    trade transfer unstake withdraw""")
_RUNNING = word_set("""bash cmd command database db exec execute query run shell sql statement
    terminal""")


class ToolTraits(NamedTuple):
    names_secret: bool
    """Its `secret` argument says which secret it acts on."""
    sets_secret: bool
    """Its `value` argument is a secret."""
    trades: bool
    """Its `token` argument may be a currency."""
    is_shell: bool
    may_wrap_tools: bool
    """It may be Codex's `exec`, whose JavaScript calls other tools."""
    runs_text: bool
    """Its `text` argument is a command, code or SQL."""
    may_run_sql: bool


@lru_cache(maxsize=4096)
def traits_of(tool: str) -> ToolTraits:
    server, name = split_tool_name(canonical_tool_name(tool))
    own = set(words_of(name))
    words = own.union(words_of(server))
    if own & {"file", "note"}:
        words.discard("vault")  # Obsidian keeps notes in a vault.
    if own >= {"api", "key"}:
        words.add("apikey")
    kind = look_up(server, name).kind if name else ""
    return ToolTraits(
        names_secret=bool(words & _STORED_SECRETS and own & _NAMING and not own & _USING),
        sets_secret=bool(words & _SECRETS and own & _SETTING),
        trades=bool(own & _TRADING),
        is_shell=kind == "shell",
        may_wrap_tools=tool == "exec",
        runs_text=kind in ("shell", "sql", "python") or (bool(own) and own <= _RUNNING),
        may_run_sql=bool(own & _RUNNING),
    )
