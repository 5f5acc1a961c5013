"""The scripts that a call would run, as a span or a request to the gate carries them."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

from tierwatch.classifier import Classification
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.script_texts import MAX_SCRIPT_CHARS, MAX_SCRIPTS, Script, ScriptName
from tierwatch.digests import canonical_json
from tierwatch.redaction import Redactor, may_hide_secrets, omitted

Scripts = Mapping[ScriptName, Script]

# Escapes and the marks of redaction make the JSON longer than the texts in it.
_MAX_JSON_CHARS = 8 * MAX_SCRIPT_CHARS
_TYPES = dict.fromkeys((*ScriptName._fields, *Script._fields), str) | {"is_whole": bool}
_WRITTEN_TEXT = lazy_regex(
    r"""(\b(?:cat|tee)\b[^|\n]{0,200}?<<-? ?['"]?(\w+)[^|\n]*+\n)((?:.*+\n){1,2000}?)(?=\t*\2$)""",
    re.MULTILINE,
)


def encode_scripts(scripts: Scripts) -> str:
    """A JSON list with one object for each script, or "" if there is none."""
    if not scripts:
        return ""
    entries = [name._asdict() | script._asdict() for name, script in scripts.items()]
    return canonical_json(entries)


def decode_scripts(text: str | None) -> Scripts:
    """Anything malformed gives no scripts, so the call is judged by their names."""
    if not text or len(text) > _MAX_JSON_CHARS:
        return {}
    try:
        entries = json.loads(text)[:MAX_SCRIPTS]
        if all(isinstance(each[key], kind) for each in entries for key, kind in _TYPES.items()):
            return {
                ScriptName(*map(each.get, ScriptName._fields)): Script(
                    *map(each.get, Script._fields)
                )
                for each in entries
            }
    except (KeyError, RecursionError, TypeError, ValueError):
        pass
    return {}


def without_bodies(script: str) -> str:
    """Omit the here-documents that a script only prints or writes to a file."""
    return _WRITTEN_TEXT.sub(lambda heredoc: f"{heredoc[1]}{omitted(heredoc[3])}\n", script)


def without_script_secrets(
    found: Classification, scripts: Scripts, redactor: Redactor
) -> Classification:
    """Mask what a finding quotes of the scripts' secrets. The call's arguments do not show them."""
    if not found.read_scripts:
        return found
    commands = {"command": "\n".join(script.text for script in scripts.values())}
    if not may_hide_secrets(redactor.arguments(commands, _MAX_JSON_CHARS, "bash")):
        return found

    def safe(text: str) -> str:
        return redactor.derived(text, commands, "bash")

    return replace(
        found,
        target=safe(found.target),
        reason=safe(found.reason),
        hosts=tuple(map(safe, found.hosts)),
        effects=tuple((safe(does), safe(target)) for does, target in found.effects),
    )
