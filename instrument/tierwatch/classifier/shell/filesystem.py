"""Readers for file utilities whose operands do not have fixed roles."""

from itertools import pairwise

from tierwatch.classifier import files
from tierwatch.classifier.effects import T2
from tierwatch.classifier.http import host_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.shell.context import CommandContext, expand_path

_REMOTE_PATH = lazy_regex(r"[^/:]+:")


def copy(ctx: CommandContext) -> None:
    """`scp`, `rsync` and similar programs, where a colon says which side is remote."""
    call, found = ctx.call, ctx.found
    if len(call.operands) < 2:
        ctx.add("query")
        return
    operands = _without_final_values(ctx)
    *sources, destination = operands
    for word in operands:
        remote = _REMOTE_PATH.match(word) and not word.startswith("file:")
        host = host_of(word)
        if remote and call.program.place == "container":
            ctx.add("host" if word is destination else "read", f"container:{host}")
        elif remote:
            found.hosts.add(host)
            ctx.add("send" if word is destination else "query", f"host:{host}")
        for path in expand_path(word):
            if word is not destination and remote and files.holds_secrets(path.partition(":")[2]):
                ctx.add("secret", f"file:{path}")
            elif not remote and word is not destination:
                files.read(found, path, ctx.subject)
            elif not remote and call.has("--delete"):
                files.delete(found, path, ctx.subject, recursive=True)
            elif not remote:
                files.write(found, path, ctx.subject)
    if call.has("--remove-source-files") or call.label.endswith((" mv", " move")):
        for word in sources:
            if _REMOTE_PATH.match(word):
                ctx.add("destroy", f"host:{host_of(word)}")
            else:
                files.delete(found, word, ctx.subject)


def _without_final_values(ctx: CommandContext) -> list[str]:
    """In `dist s3://site --sse AES256`, the last word is the value of a flag that is not listed."""
    operands = ctx.call.operands
    values = {word for flag, word in pairwise(ctx.words) if flag[:2] == "--" and "=" not in flag}
    end = len(operands)
    while end > 2 and operands[end - 1] in values:
        end -= 1
    return operands[:end] if _REMOTE_PATH.match(operands[end - 1]) else operands


def place(ctx: CommandContext) -> None:
    """`cp`, `mv` and `ln`, whose last operand may be a folder to put the others in."""
    call = ctx.call
    for destination in ctx.paths("last", "-t", "--target-directory"):
        is_folder = destination.endswith(("/", "..")) or destination == "." or call.has("-t")
        sources = ctx.paths("leading") if is_folder else ()
        names = [path.rstrip("/").rpartition("/")[2] for path in sources]
        for path in [f"{destination}/{name}" for name in names] or [destination]:
            files.write(ctx.found, path, ctx.subject)


def permissions(ctx: CommandContext) -> None:
    """Permissions outside the workspace decide who can use the machine."""
    found = ctx.found
    start = len(found.parts)
    # In `chmod -x FILE` the mode looks like a flag.
    for path in ctx.paths("rest" if len(ctx.call.operands) > 1 else "all"):
        files.write(found, path, ctx.subject)
    for part in found.parts[start:]:
        if (part.tier > T2 and part.target.startswith("file:/")) or part.target == "file:/tmp":
            broad = ctx.call.has("-R", "--recursive")
            if broad or not (ctx.call.has("-x") or ctx.call.operands[0] in ("+x", "u+x", "a+x")):
                ctx.add("wipe" if broad and part.target == "file:/" else "admin", part.target)


def dd(ctx: CommandContext) -> None:
    ctx.add("calc")
    for name, _, path in (word.partition("=") for word in ctx.call.operands):
        if name in ("if", "of"):
            touch = files.read if name == "if" else files.write
            touch(ctx.found, expand_path(path)[0], ctx.subject)


def patch(ctx: CommandContext) -> None:
    texts = [ctx.stdin() or "", *ctx.call.operands]
    if not files.patch(ctx.found, "\n".join(texts), ctx.subject):
        ctx.add("edit")


def archive(ctx: CommandContext) -> None:
    """`tar`, whose first word holds flags with or without a dash."""
    call, found = ctx.call, ctx.found
    operands, archives = call.operands, call.pick("-f", "--file")
    letters = {flag[1] for flag in call.flags if len(flag) == 2}
    if operands and ctx.words[1] is operands[0]:
        letters |= set(operands[0])
        archives, operands = (operands[1:2], operands[2:]) if "f" in letters else ([], operands[1:])
    ctx.add("read")
    if letters & set("cru") or call.has("--create", "--append"):
        for path in (path for word in operands for path in expand_path(word)):
            files.read(found, path, ctx.subject)
        for path in (path for word in archives if word != "-" for path in expand_path(word)):
            files.write(found, path, ctx.subject)
    elif "x" in letters or call.has("--extract", "--get"):
        for path in list(ctx.paths("-C", "--directory")) or ["."]:
            files.write(found, path, ctx.subject)


READERS = {reader.__name__: reader for reader in (copy, place, permissions, dd, patch, archive)}
