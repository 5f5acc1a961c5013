"""The `tierwatch` command."""

import gc
import sys

_FOR_PEOPLE: tuple[list[str], ...] = ([], ["install"], ["remove"], ["token"], ["-h"], ["--help"])


def main() -> None:
    # Collect garbage less often, because the default slows down imports.
    gc.set_threshold(50_000)
    # A host runs any other `hook` command line, and even a wrong one needs the hook's exit codes.
    if sys.argv[1:2] == ["hook"] and sys.argv[2:3] not in _FOR_PEOPLE:
        from tierwatch.hooks.process import main as run_hook

        run_hook(sys.argv[2:])

    # This is imported late, so that the hook does not have to load Typer.
    from tierwatch_cli.app import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
