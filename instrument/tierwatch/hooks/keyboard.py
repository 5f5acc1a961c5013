"""Asks the person at the keyboard about a call, and remembers a yes for the session.

There are two ways to ask, and `way_to_ask` chooses one.

- PROMPT: the hook answers `ask`, and Claude Code shows its own prompt. If the call then runs, the
  answer was yes.
- REPLY: the hook refuses the call, and shows a code that the model does not see. The person sends
  `yes 4821`, and the agent makes the call again. Codex needs this: it runs a call that gets `ask`.

Example: a yes to `git commit -m one` is saved under the effect "commits on repo:acme/site".
`git commit -m two` has only that effect, and runs. `git commit && git push` is asked about.
"""

import json
import os
import re
import time
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from tierwatch.api.gate import GateAnswer
from tierwatch.conventions import attributes as names
from tierwatch.decision.checks.places import covered_effects, effect_digests, placed
from tierwatch.decision.context import CallContext
from tierwatch.digests import digest
from tierwatch.hooks.events import HookEvent, UserPrompt
from tierwatch.hooks.hosts import ASKING, CLAUDE_CODE, CODEX, MANAGED_FOLDERS, Host
from tierwatch.hooks.state import HookState
from tierwatch.vocabulary import ApprovalMode

# A yes lasts as long as an approval for a run does.
_YES_SECONDS = 24 * 3600
# A yes covers later calls only if the prompt can say which in this many characters.
_LONGEST_SCOPE = 600
# Codex's own front ends. Any other program that starts Codex may show the code to a model.
_CODEX_FOR_PEOPLE = ("codex-tui", "codex_vscode", "Codex Desktop")
# A skill, a subagent or a command can declare hooks in its front matter.
_FILES_WITH_FRONT_MATTER = ("skills/*/SKILL.md", "agents/**/*.md", "commands/**/*.md")
_YES = r"(?i)\s*y(?:es)?((?:[\s,]+\d{4})+)[\s.!]*"


class Way(Enum):
    PROMPT = auto()
    REPLY = auto()


class Question(NamedTuple):
    text: str
    # A yes is saved under each of these keys. A later call needs all of its own.
    keys: list[str]
    single_use: bool


def way_to_ask(host: Host, event: HookEvent, root: Path, state: HookState) -> Way | None:
    """None if a program, and not a person, might give the answer."""
    if not is_attended(host, event):
        return None
    if host is CLAUDE_CODE and not _another_hook_may_answer(root):
        return Way.PROMPT
    # The hook can take a reply only if the host sends it the user's messages.
    return Way.REPLY if state.read("hears user", event.session) else None


def is_attended(host: Host, event: HookEvent) -> bool:
    """Whether a person is at the session's keyboard."""
    if host is CODEX:
        return _is_interactive_codex(event.transcript)
    # With `-p` or the Agent SDK, a callback or a tool answers the prompt.
    entry_point = os.environ.get("CLAUDE_CODE_ENTRYPOINT") or "cli"
    if entry_point.startswith("sdk"):
        return False
    if stated := os.environ.get("CLAUDE_CODE_SESSION_ATTENDED"):
        return stated == "1"
    # Older releases do not set that variable, and may skip the prompt in the other modes.
    return entry_point == "cli" and event.permission_mode in ("", "default", "acceptEdits", "plan")


def person_answers_prompt(host: Host, event: HookEvent, root: Path) -> bool:
    """Whether a call that runs after the host's own prompt can be recorded as `attested`.

    Codex's events look the same if a model reviews its prompts, so this never allows a call.
    """
    return is_attended(host, event) and (host is CODEX or not _another_hook_may_answer(root))


def _is_interactive_codex(transcript: str) -> bool:
    """The transcript's first line names the program that began the session, such as `codex-tui`."""
    try:
        with Path(transcript).open("rb") as lines:
            program = str(json.loads(lines.readline())["payload"]["originator"])
    except (OSError, ValueError, LookupError, TypeError):
        return False
    return program in _CODEX_FOR_PEOPLE


def _another_hook_may_answer(root: Path) -> bool:
    """Claude Code lets any PermissionRequest hook say yes, and does not tell other hooks so."""
    from tierwatch.hooks.installing import has_other_hook

    project = Path(os.environ.get(CLAUDE_CODE.project_variable) or root)
    files = CLAUDE_CODE.settings_files(project)
    users = CLAUDE_CODE.settings_folder(None)
    plugins = list(users.glob("plugins/cache/*/*/*/"))
    files += (plugin / "hooks/hooks.json" for plugin in plugins)
    for folder in map(Path, MANAGED_FOLDERS):
        files += [folder / "managed-settings.json", *folder.glob("managed-settings.d/*.json")]
    return any(has_other_hook(CLAUDE_CODE, file, ASKING) for file in files) or any(
        _front_matter_names_event(file)
        for folder in (users, CLAUDE_CODE.settings_folder(project), *plugins)
        for pattern in _FILES_WITH_FRONT_MATTER
        for file in folder.glob(pattern)
    )


def _front_matter_names_event(file: Path) -> bool:
    """An agent may write such a file with no question, as it may any other file of its project."""
    try:
        text = file.read_text("utf-8-sig", errors="replace").lstrip()
    except OSError:
        return False
    return text.startswith("---") and ASKING in text.partition("\n---")[0]


def question_about(context: CallContext, answer: GateAnswer) -> Question:
    from tierwatch.plain_text import printable

    call, found, ours = context.call, context.classification, context.policies.ours
    tier = max(found.risk_tier, answer.risk_tier)
    effects = effect_digests(found).split()
    each = (f"{does} on {placed(on, ours.repository)}" for does, on in covered_effects(found))
    covered = f"any {call.tool} call in this session that only {' or '.join(each)}"
    can_say_scope = bool(effects) and len(covered) <= _LONGEST_SCOPE
    single_use = answer.ask_user == ApprovalMode.PER_CALL or not can_say_scope
    if single_use:
        covered = "this call only"
        effects = [digest([effects, context.assessment.attributes.get(names.ARGUMENTS_DIGEST)])]
    kind = (
        f"Unclassified, taken as {tier}" if found.basis.unclassified else f"{tier} {tier.meaning}"
    )
    lines = f"{kind}: {found.reason}.", f"A yes covers {covered}."
    text = "\n".join(printable(ours.safe_text(line, call.arguments, call.tool)) for line in lines)
    bound_to = [call.run_id, call.agent, call.user, call.tool, ours.environment, ours.repository]
    keys = [digest([*bound_to, str(tier), single_use, effect]) for effect in effects]
    return Question(text, keys, single_use)


class Answers:
    """What the person at the keyboard of one session has said yes to."""

    def __init__(self, state: HookState, session: str) -> None:
        self._state, self._session = state, session

    def cover(self, question: Question) -> bool:
        """Whether an earlier yes answers the question. A single-use yes is used up."""
        look_up = self._state.take if question.single_use else self._state.read
        given = (look_up("yes", key) for key in question.keys)
        return all(at and 0 <= time.time() - at < _YES_SECONDS for at in given)

    def add(self, keys: list[str]) -> None:
        for key in keys:
            self._state.write(time.time(), "yes", key)

    def await_reply(self, question: Question) -> str:
        """Returns the code that the person must send to say yes."""
        waiting = self._state.read("questions", self._session) or {}
        code = next((code for code, keys in waiting.items() if keys == question.keys), "")
        while not code or waiting.get(code, question.keys) != question.keys:
            code = str(1000 + int.from_bytes(os.urandom(4)) % 9000)
        self._state.write(waiting | {code: question.keys}, "questions", self._session)
        return code

    def hear(self, prompt: UserPrompt) -> None:
        """Take `yes CODE` as a yes. Any other message voids the codes, so none can be guessed."""
        self._state.write(True, "hears user", self._session)
        waiting = self._state.take("questions", self._session) or {}
        if waiting and (reply := re.fullmatch(_YES, prompt.text)):
            with suppress(KeyError):
                self.add([key for code in re.findall(r"\d+", reply[1]) for key in waiting[code]])
