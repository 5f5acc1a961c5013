"""SQL, judged by the keywords that are left once sqlglot has set strings and comments aside.

Tokens serve better here than a parse tree. They read the same in every dialect, and a vendor's
own syntax in one clause cannot hide a write in the next. For example, `DELETE FROM t WHERE a='x'`
becomes `delete from t where a = ''`, which `data/sql.toml` matches as a write.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from tierwatch.classifier.findings import Findings, LimitError, fingerprint
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import word_lists

MAX_SQL_CHARS = 100_000
_MAX_CACHED_CHARS = 2000

# BigQuery quotes a whole name in backticks, and allows dashes in the project's part of it.
_TABLE = lazy_regex(
    r"(?:\b(?:from|join|into|update|table|view)|^(?:delete|truncate|insert|merge))"
    r"(?! (?:from|into|table)\b)(?: if(?: not)? exists| only)?"
    r' (?:[`\[] )?"?([\w$]+(?:(?: \])? [.:-] (?:\[ )?"?[\w$]+)*)'
)
_NAME_PUNCTUATION = lazy_regex(r'[ "\[\]]')
_CLIENT_COMMAND = lazy_regex(r"^[ \t]*([\\.][a-zA-Z!?].*|\\!.*)$", re.MULTILINE)
_READ_DIFFERENTLY = lazy_regex(r"[\\#`$]")
_VERSIONED_COMMENT = lazy_regex(r"/\*!\d*(.*?)(?:\*/|$)", re.DOTALL)
_SCHEMA = lazy_regex(
    r'\b(?:database|schema|use) (?:if (?:not )?exists )?(?:` )?"?(\w+(?: [.-] \w+)*)'
)
_VERB = lazy_regex(
    r'(?<![".\w])(?:insert|update|delete|merge|upsert|truncate|rename|drop|^replace'
    r"|(?:create|alter) (?:or replace |unique |temp\w* )*(?:table|index|view|schema|database))\b"
)
_RUNS_CODE = lazy_regex(r"(?:source|call|do|exec|execute)\b|[\\.]")
# In text without these marks, each `'` opens or closes a string in every dialect.
_HIDES_QUOTES = lazy_regex(r'["\\#`$]|--|/\*|^[ \t]*\.', re.MULTILINE)
_STRING = lazy_regex(r"'[^']*'")
_NUMBER = lazy_regex(r"(?<=[ =(,<>])[0-9]+(?![^\s,);])")


class Statement(NamedTuple):
    kind: str
    tables: list[str]
    # In `prod.users` or `DROP DATABASE prod`, the statement itself names the place.
    schemas: list[str]
    # The database that later statements run on, after `USE`.
    uses: str
    # What the statement does, such as `INSERT` or `CREATE INDEX`.
    verbs: str


def looks_like_sql(text: str) -> bool:
    return _rules("opening")[0][1].match(text[:2000].lstrip(" \t\r\n(").lower()) is not None


def is_surely_sql(text: str) -> bool:
    """Stricter than `looks_like_sql`, for text that may also be prose such as "drop the idea"."""
    return _rules("sure_opening")[0][1].match(text[:2000].lstrip(" \t\r\n(").lower()) is not None


def judge(found: Findings, text: str, database: str, subject: str, places: Sequence[str]) -> None:
    if len(text) > MAX_SQL_CHARS:
        # The ends are still read, so that padding cannot make a forbidden write approvable.
        ends = text.strip()
        for end in (ends[:2000], ends[-2000:].partition("\n")[2], ends[-2000:].partition(";")[2]):
            judge(found, end, database, subject, places)
        raise LimitError
    found.spend(20 + len(text) // 20)
    target = f"db:{database}"
    short = len(text) <= _MAX_CACHED_CHARS
    statements = _read_cached(_without_literals(text)) if short else _read(text)
    if not statements:
        found.unknown(target, subject, "has SQL that cannot be read", fingerprint(text.strip()))
    for kind, tables, schemas, uses, verbs in statements:
        scope = "".join([f" table:{table}" for table in tables])
        if kind in ("", "unknown"):
            why = "has a statement whose effect is not known"
            found.unknown(target, subject, why, fingerprint(text.strip()))
        elif kind == "query":
            found.add(kind, target + scope, subject)
        else:
            detail = verbs or fingerprint(text.strip())
            found.add(kind, target, subject, places=[*places, *schemas], detail=detail, scope=scope)
        if uses:
            places = [*places, uses]


def _without_literals(text: str) -> str:
    """Agents repeat a statement with new values, and values do not change what it does."""
    if _HIDES_QUOTES.search(text):
        return text
    return _NUMBER.sub("0", _STRING.sub("''", text))


def _read(text: str) -> list[Statement]:
    return [_describe(statement) for statement in _statements(text)]


_read_cached = lru_cache(maxsize=1024)(_read)


def _describe(statement: str) -> Statement:
    kind = next((kind for kind, rule in _rules("statements") if rule.search(statement)), "")
    tables = [_NAME_PUNCTUATION.sub("", name) for name in _TABLE.findall(statement)]
    schemas = [table.rpartition(".")[0] for table in tables] + _SCHEMA.findall(statement)
    uses = statement[4:].strip('" ') if statement.startswith("use ") else ""
    # A statement such as `CALL` or `.read` has no verb that says what it changes.
    verbs = dict.fromkeys(_VERB.findall(statement)) if not _RUNS_CODE.match(statement) else ()
    return Statement(kind, list(dict.fromkeys(tables)), schemas, uses, " and ".join(verbs).upper())


def _statements(text: str) -> list[str]:
    """Each statement in lower case, with its tokens spaced and its strings emptied."""
    commands = [line.lower() for line in _CLIENT_COMMAND.findall(text)]
    text = _VERSIONED_COMMENT.sub(r" \1 ", _CLIENT_COMMAND.sub(";", text))
    # Where dialects disagree on what is quoted, every reading counts.
    dialects = ("postgres", "mysql") if _READ_DIFFERENTLY.search(text) else ("postgres",)
    readings = [statement for dialect in dialects for statement in _read_as(dialect, text)]
    return list(dict.fromkeys(commands + readings))


def _read_as(dialect: str, text: str) -> Iterator[str]:
    from sqlglot import Dialect, TokenError, TokenType

    tokenizer = Dialect.get_or_raise(dialect).tokenizer()
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:
        # The statements before the error still run. The "?" makes the rest unknown.
        tokens = tokenizer.tokens
        yield "?"
    words: list[str] = []
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            if words:
                yield " ".join(words)
            words = []
        elif token.token_type is TokenType.IDENTIFIER:
            words.append('"' + re.sub(r"\W", "_", token.text.lower()))
        elif not token.token_type.name.endswith("STRING"):
            words.append(token.text.lower())
        elif len(words) == 1 and words[0] in ("explain", "show", "replace", "rename"):
            # sqlglot hands over the rest of these statements as one string.
            words.append(
                re.sub(r"'[^']*'|\s+", " ", re.sub("[()]", r" \g<0> ", token.text)).lower()
            )
        else:
            words.append("''")
    if words:
        yield " ".join(words)


@cache
def _rules(group: str) -> list[tuple[str, re.Pattern[str]]]:
    rules = word_lists("sql.toml")[group]
    return [(rule["kind"], re.compile(rule["regex"], re.VERBOSE)) for rule in rules]
