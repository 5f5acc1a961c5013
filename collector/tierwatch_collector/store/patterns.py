"""The policy's shell-style patterns, as ClickHouse's `match` takes them."""

import fnmatch


def as_re2(globs: tuple[str, ...], *, any_case: bool = True) -> str:
    patterns = "|".join(map(fnmatch.translate, globs)).replace("(?>", "(?:").replace(r"\Z", r"\z")
    return f"{'(?i)' if any_case else ''}^(?:{patterns})"
