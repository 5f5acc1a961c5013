"""Readers for HTTP and database clients."""

import re

from tierwatch.classifier import files, http, sql
from tierwatch.classifier.rulebook import Patterns, Rulebook
from tierwatch.classifier.shell.step import Step, expand_path

_METHOD = re.compile("GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE", re.IGNORECASE)
_ATTACHED_FILE = re.compile(r"(?:^|=)[@<]([^;]+)")
_UPLOADS = ("-T", "--upload-file", "--post-file", "--body-file", "--input")
_DATABASE_FLAGS = ("-d", "--dbname", "-D", "--database", "--db")
_MONGO_CALL = re.compile(r"\b(\w+)\s*\(")
_STORES = Rulebook("stores.toml", lambda _, table: Patterns(table))


def request(step: Step) -> None:
    """`curl` and its kin. The `code` flags are those that carry a body."""
    call, found = step.call, step.found
    bodies = call.pick(*call.program.code)
    urls = call.pick("all", "--url", "--uri")
    sends = bool(bodies or call.pick(*_UPLOADS)) and not call.has("-G", "--get")
    methods = call.pick("-X", "--request", "--method", "-Method")
    if call.program.name == "http":
        # HTTPie: `[METHOD] URL [field=value …]`, where `==` is a query and `:` a header.
        methods = [urls.pop(0)] if urls and _METHOD.fullmatch(urls[0]) else []
        urls, bodies = urls[:1], [i for i in urls[1:] if re.match(r"[^:=]*(:=|=(?!=)|@)", i)]
        sends = bool(bodies or step.command.upstream or step.stdin())
        sends |= any(operator == "<" for operator, _ in step.command.redirects)
    if call.program.api:
        urls = [u if "://" in u else f"{call.program.api}/{u.lstrip('/')}" for u in urls[:1]]
    if not urls or (call.program.name == "curl" and call.has("-K", "--config")):
        step.unknown("takes its request from elsewhere")
    method = methods[-1] if methods else "POST" if sends else "GET"
    for url in urls:
        http.request(found, method, url, step.subject, " ".join(bodies))
    attached = [] if call.has("--data-raw") else map(_ATTACHED_FILE.search, bodies)
    for path in [match[1] for match in attached if match] + call.pick(*_UPLOADS):
        if path != "-":
            files.read(found, expand_path(path)[0], step.subject)
    if _saves_under_remote_name(step):
        folder = next(step.paths("-P", "--directory-prefix", "--output-dir"), ".")
        for url in urls:
            name = url.partition("?")[0].partition("//")[2].partition("/")[2].rpartition("/")[2]
            files.write(found, f"{folder}/{name or 'index.html'}", step.subject)


def _saves_under_remote_name(step: Step) -> bool:
    if step.call.program.name == "wget":
        return not step.call.has("-O", "--output-document", "--spider")
    return step.call.has("-O", "--remote-name", "--remote-name-all", "--download")


def sql_client(step: Step) -> None:
    call = step.call
    texts = call.pick(*call.program.code)
    if not texts and (fed := step.stdin()) is not None:
        texts = [fed]
    database = _database(step)
    places = [place for place in step.places() if place not in texts]
    if database == "default":
        places.append(step.found.environment)
    for text in texts:
        sql.judge(step.found, text, database, step.subject, places)
    if not texts or call.has("-f", "--file"):
        _unseen_statements(step, database)


def redis(step: Step) -> None:
    words = step.call.operands
    lines = [words] if words else [line.split() for line in (step.stdin() or "").splitlines()]
    _store_commands(step, "redis", [[word.lower() for word in line] for line in lines if line])


def mongo(step: Step) -> None:
    text = " ".join(step.call.pick(*step.call.program.code)) or step.stdin() or ""
    calls = _MONGO_CALL.findall(text) + re.findall(r"\$out\b|\$merge\b|^\s*show\b", text)
    _store_commands(step, "mongo", [[name.strip()] for name in dict.fromkeys(calls)])


def _store_commands(step: Step, store: str, commands: list[list[str]]) -> None:
    patterns, database = _STORES.get(store), _database(step)
    assert patterns
    for words in commands:
        step.found.spend()
        step.add(patterns.kind(*words) or "unknown", f"db:{database}", detail=words[0])
    if not commands:
        _unseen_statements(step, database)


def _unseen_statements(step: Step, database: str) -> None:
    """A file or a session of statements. On production it must not pass as routine."""
    fed = step.command.upstream or step.command.redirects or step.call.has("-f", "--file")
    code = step.fingerprint()
    if step.found.is_production(step.places()):
        step.add("db_write" if fed else "operate", f"db:{database}", detail=code)
    elif fed:
        step.add("db_write", f"db:{database}", detail=code)
    else:
        step.found.unknown(
            f"db:{database}", step.subject, "runs statements that are not shown", code
        )


def _database(step: Step) -> str:
    """The database as `host/name`, as far as the command line gives it. Notes the host."""
    call = step.call
    positional = [] if call.program.name == "redis-cli" else call.operands[call.consumed :][:1]
    named = [n for n in call.pick(*_DATABASE_FLAGS) + positional if " " not in n]
    name, hosts = next(iter(named), ""), [http.host_of(host) for host in step.hosts()]
    if "://" in name:
        hosts, name = [http.host_of(name)], name.partition("?")[0].rpartition("@")[2]
        name = name.rpartition("//")[2].partition("/")[2]
    step.found.hosts.update(filter(None, hosts))
    return "/".join(filter(None, [*hosts[:1], name])) or "default"


READERS = {"request": request, "sql": sql_client, "redis": redis, "mongo": mongo}
