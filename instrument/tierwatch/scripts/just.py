"""The lines that `just RECIPE` runs, with those of the recipes that it depends on."""

import re
import textwrap

from tierwatch.classifier.script_texts import Script, ScriptName
from tierwatch.scripts.files import Files
from tierwatch.scripts.shell import is_shell, one_after_another

_FILE_NAMES = ("justfile", "Justfile", ".justfile", "JUSTFILE")
_MAX_RECIPES = 100
_RECIPE = re.compile(
    r"""^(?P<attributes>(?:\[.*\n){0,8})@?(?P<name>[\w-]++)(?P<parameters>(?:"[^"\n]*"|'[^'\n]*'|[^:\n])*+)"""
    r":(?!=)(?P<needed>.*)\n(?P<body>(?:[ \t].*\n|\n)*+)",
    re.MULTILINE,
)
_ALIAS = re.compile(r"^alias ([\w-]+) *:= *([\w-]+)", re.MULTILINE)
_CONSTANT = re.compile(r"""^(?:export )?([\w-]+) *:= *["']([^"'\n]*)["'] *$""", re.MULTILINE)
_DEPENDENCY = re.compile(r"\(\s*+([\w-]++)[^()]*+\)|([\w-]+)")
_INTERPOLATION = re.compile(r"\{\{([^{}\n]*+)\}\}")
# Outside recipes, these run a command or change how recipes are run.
_SETTING = re.compile(r"^(?:(?:set|import|mod|export)\b|[\w-]+ *:=.*(?:`|shell\())", re.MULTILINE)
_PLAIN_ATTRIBUTES = re.compile(r"(?:\[(?:private|unix|linux|macos|(?:group|doc)\(.*\))\]\n)*")


def read(files: Files, name: ScriptName) -> Script | None:
    nearest = files.find(name.folder, [name.chosen] if name.chosen else _FILE_NAMES, upward=True)
    if nearest is None or (text := files.read(nearest[1])) is None:
        return None
    recipes: dict[str, list[re.Match[str]]] = {}
    for recipe in _RECIPE.finditer(text.replace("\\\n", " ") + "\n"):
        # A recipe may be given once for each operating system.
        recipes.setdefault(recipe["name"], []).append(recipe)
    wanted = dict(_ALIAS.findall(text)).get(name.name, name.name) or next(iter(recipes), "")
    if wanted not in recipes:
        return None
    constants = dict(_CONSTANT.findall(text))
    is_whole = not _SETTING.search(text) and "[default]" not in text and not name.chosen
    pending, commands = [wanted], []
    for each in pending:
        is_whole &= each in recipes and len(pending) <= _MAX_RECIPES
        for recipe in recipes.get(each, ()) if len(pending) <= _MAX_RECIPES else ():
            needed = map("".join, _DEPENDENCY.findall(recipe["needed"].partition("#")[0]))
            pending += [other for other in dict.fromkeys(needed) if other not in pending]
            body = textwrap.dedent(recipe["body"]).strip()
            is_whole &= is_shell(body) and "{{" not in body and not recipe["parameters"].strip()
            is_whole &= bool(_PLAIN_ATTRIBUTES.fullmatch(recipe["attributes"]))
            if is_shell(body) and "[script" not in recipe["attributes"]:
                commands += _commands(body, constants)
    return Script(one_after_another(commands), nearest[1], nearest[0], is_whole)


def _commands(body: str, constants: dict[str, str]) -> list[str]:
    body = _INTERPOLATION.sub(lambda name: constants.get(name[1].strip(), "${VALUE}")[:200], body)
    return [body] if body.startswith("#!") else [line.lstrip("@-") for line in body.split("\n")]
