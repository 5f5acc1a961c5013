"""The texts of the scripts that a call may run. The caller supplies them, and may read files."""

from typing import NamedTuple, Protocol

# What the scripts of one call may add up to.
MAX_SCRIPTS = 32
MAX_SCRIPT_CHARS = 48_000
# The programs that run named scripts, each with its `ScriptName.runner`.
SCRIPT_RUNNERS = {"make": "make", "gmake": "make", "just": "just", "mise": "mise"}
SCRIPT_RUNNERS |= dict.fromkeys(("npm", "pnpm", "yarn", "bun", "cnpm"), "package")


class ScriptName(NamedTuple):
    """What a command asks to run. `make -C web lint` gives `("make", "web", "lint")`."""

    # One of `file`, `package`, `packages`, `make`, `just` and `mise`. With `worktree`, the question
    # is only whether the path lies in another worktree of the repository, and any answer is a yes.
    runner: str
    # Where the command runs, relative to the workspace.
    folder: str
    # A script, recipe or path. It is empty for the default recipe.
    name: str
    # The file of recipes or the packages, if the command names them.
    chosen: str = ""


class Script(NamedTuple):
    """Shell text that does what a script does. `"$@"` stands for the command's arguments."""

    text: str
    # The file that it came from and the folder that it runs in, relative to the workspace.
    path: str
    runs_in: str
    # False if the script may do more than the text shows.
    is_whole: bool
    # A digest of the script as it was read, before anything was left out or redacted.
    version: str = ""


class ScriptTexts(Protocol):
    """A dictionary will do."""

    def get(self, name: ScriptName, /) -> Script | None: ...
