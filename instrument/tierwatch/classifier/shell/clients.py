"""Readers for HTTP, database and cloud clients."""

import re
from itertools import dropwhile, takewhile

from tierwatch.classifier import files, http, sql
from tierwatch.classifier.inference import may_name_a_secret
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import Patterns, RuleTables
from tierwatch.classifier.shell import clouds
from tierwatch.classifier.shell.context import CommandContext, expand_path

_METHOD = lazy_regex("GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE", re.IGNORECASE)
_ATTACHED_FILE = lazy_regex(r"(?:^|=)[@<]([^;]+)")
_UPLOADS = ("-T", "--upload-file", "--post-file", "--body-file", "--input")
_DATABASE_FLAGS = ("-d", "--dbname", "-D", "--database", "--db")
_SCRIPT_FLAGS = ("-f", "--file", "--filename", "--queries-file", "--input-file")
_MONGO_CALL = lazy_regex(r"\b(\w+)\s*\(")
_STORES = RuleTables("stores.toml", lambda _, table: Patterns(table))


def request(ctx: CommandContext) -> None:
    """`curl` and similar clients. The `code` flags are those that carry a body."""
    call, found = ctx.call, ctx.found
    bodies = call.pick(*call.program.code)
    urls = call.pick("all", "--url", "--uri")
    sends = bool(bodies or call.pick(*_UPLOADS)) and not call.has("-G", "--get")
    methods = call.pick("-X", "--request", "--method", "-Method")
    if call.program.name == "http":
        # HTTPie: `[METHOD] URL [field=value …]`, where `==` is a query and `:` a header.
        methods = [urls.pop(0)] if urls and _METHOD.fullmatch(urls[0]) else []
        urls, bodies = urls[:1], [i for i in urls[1:] if re.match(r"[^:=]*(:=|=(?!=)|@)", i)]
        sends = bool(bodies or ctx.command.upstream or ctx.stdin())
        sends |= any(operator == "<" for operator, _ in ctx.command.redirects)
    if call.program.api:
        urls = [u if "://" in u else f"{call.program.api}/{u.lstrip('/')}" for u in urls[:1]]
    if not urls or (call.program.name == "curl" and call.has("-K", "--config")):
        ctx.unknown("takes its request from elsewhere")
    method = methods[-1] if methods else "POST" if sends else "GET"
    for url in urls:
        http.request(found, method, url, ctx.subject, " ".join(bodies))
    attached = [] if call.has("--data-raw") else map(_ATTACHED_FILE.search, bodies)
    for path in [match[1] for match in attached if match] + call.pick(*_UPLOADS):
        if path != "-":
            files.read(found, expand_path(path)[0], ctx.subject)
    if _saves_under_remote_name(ctx):
        folder = next(ctx.paths("-P", "--directory-prefix", "--output-dir"), ".")
        for url in urls:
            name = url.partition("?")[0].partition("//")[2].partition("/")[2].rpartition("/")[2]
            files.write(found, f"{folder}/{name or 'index.html'}", ctx.subject)


def _saves_under_remote_name(ctx: CommandContext) -> bool:
    if ctx.call.program.name == "wget":
        return not ctx.call.has("-O", "--output-document", "--spider")
    return ctx.call.has("-O", "--remote-name", "--remote-name-all", "--download")


def sql_client(ctx: CommandContext) -> None:
    call = ctx.call
    texts = call.pick(*call.program.code)
    if not texts and (fed := ctx.stdin()) is not None:
        texts = [fed]
    database = _database(ctx)
    places = [place for place in ctx.places() if place not in texts]
    if database == "default":
        places.append(ctx.found.environment)
    for text in texts:
        sql.judge(ctx.found, text, database, ctx.subject, places)
    if not texts or call.has(*_SCRIPT_FLAGS):
        _unseen_statements(ctx, database)


def redis(ctx: CommandContext) -> None:
    words = ctx.call.operands
    lines = [words] if words else [line.split() for line in (ctx.stdin() or "").splitlines()]
    _store_commands(ctx, "redis", [[word.lower() for word in line] for line in lines if line])


def mongo(ctx: CommandContext) -> None:
    text = " ".join(ctx.call.pick(*ctx.call.program.code)) or ctx.stdin() or ""
    calls = _MONGO_CALL.findall(text) + re.findall(r"\$out\b|\$merge\b|^\s*show\b", text)
    _store_commands(ctx, "mongo", [[name.strip()] for name in dict.fromkeys(calls)])


def _store_commands(ctx: CommandContext, store: str, commands: list[list[str]]) -> None:
    patterns, database = _STORES.get(store), _database(ctx)
    assert patterns
    for words in commands:
        ctx.found.spend()
        ctx.add(patterns.kind(*words) or "unknown", f"db:{database}", detail=words[0])
    if not commands:
        _unseen_statements(ctx, database)


def _unseen_statements(ctx: CommandContext, database: str) -> None:
    """Judge statements that come from a file or a prompt. On production they are above T3."""
    fed = ctx.command.upstream or ctx.command.redirects or ctx.call.has(*_SCRIPT_FLAGS)
    code = ctx.fingerprint()
    if ctx.found.is_production(ctx.places()):
        ctx.add("db_write" if fed else "operate", f"db:{database}", detail=code)
    elif fed:
        ctx.add("db_write", f"db:{database}", detail=code)
    else:
        ctx.found.unknown(f"db:{database}", ctx.subject, "runs statements that are not shown", code)


def _database(ctx: CommandContext) -> str:
    """The database as `host/name`, as far as the command line gives it. Notes the host."""
    call = ctx.call
    positional = [] if call.program.name == "redis-cli" else call.operands[call.consumed :][:1]
    named = [n for n in call.pick(*_DATABASE_FLAGS) + positional if " " not in n]
    name, hosts = next(iter(named), ""), [http.host_of(host) for host in ctx.hosts()]
    if "://" in name:
        hosts, name = [http.host_of(name)], name.partition("?")[0].rpartition("@")[2]
        name = name.rpartition("//")[2].partition("/")[2]
    ctx.found.hosts.update(filter(None, hosts))
    return "/".join(filter(None, [*hosts[:1], name])) or "default"


def aws(ctx: CommandContext) -> None:
    _cloud_command(ctx, *clouds.aws_command(ctx.call.operands))


def azure(ctx: CommandContext) -> None:
    # The values of unlisted flags are among the operands, and must not be taken for the verb.
    first = ctx.call.operands[:1]
    words = dropwhile(lambda word: word not in first, ctx.words[1:])
    command = list(takewhile(lambda word: word[:1] != "-", words))
    _cloud_command(ctx, *clouds.azure_command(command))


def google(ctx: CommandContext) -> None:
    # A group with a table of its own, such as `gcloud compute`, is not among the operands.
    groups = ctx.call.label.split()[1:]
    kind, length = clouds.google_command(groups + ctx.call.operands)
    _cloud_command(ctx, kind, length - len(groups))


def _cloud_command(ctx: CommandContext, kind: str, length: int) -> None:
    ctx.call.consumed = length
    ctx.subject = ctx.call.subject()
    ctx.add(kind)


def assume_role(ctx: CommandContext) -> None:
    """`aws-vault exec PROFILE -- COMMAND` and its like, which do what `--profile` does."""
    call = ctx.call
    for profile in call.pick("first", "--profile", "--exec-profile", "-a")[:1]:
        ctx.session.assign([f"AWS_PROFILE={profile}"])
    if call.command:
        ctx.session.run(call.command, ctx.command)
    else:
        ctx.add("login")


def outputs(ctx: CommandContext) -> None:
    """`terraform output NAME` and its like, which print a named value even if it is sensitive."""
    names = ctx.call.pick("all")
    if any(map(may_name_a_secret, names)):
        ctx.add("secret")
    else:
        # With no name, only the form for people hides sensitive values.
        ctx.add("expose" if not names and ctx.call.has("-json", "--json") else "query")


READERS = {"sql": sql_client} | {
    reader.__name__: reader
    for reader in (request, redis, mongo, aws, azure, google, assume_role, outputs)
}
