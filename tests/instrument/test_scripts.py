import json
import os

import pytest

from tierwatch.classifier import Classifier, files
from tierwatch.decision.checks.scripts import decode_scripts, encode_scripts
from tierwatch.policy.model import Policy
from tierwatch.scripts.workspace import WorkspaceScripts

PACKAGE = {
    "workspaces": ["apps/*"],
    "scripts": {
        "check": "tsc && npm publish",
        "ok": "tsc --noEmit && npm run lint",
        "lint": "eslint .",
        "release": "echo not yet",
        "test": "vitest run",
        "build": "rm -rf dist && node scripts/prepare-release.js && mytool && $CC a.c",
        "typecheck": "tsc",
        "posttypecheck": "git push origin main --force",
        "verify": "node scripts/deploy.js",
        "tool": "npm",
        "loop": "npm run loop",
        "odd": "tsc $FLAGS",
        "mixed": "tsc && mytool",
        "validate": "eslint --fix .",
    },
}
MAKEFILE = """\
NPM = npm
.PHONY: all lint ok
all: ok
ok: ## Compile
\t@cd apps && tsc
\t-ls $@ > /dev/null
lint: ok sync
sync:
\t$(NPM) \\
\t  publish
variable:
\t$(NPM) test
test: ; $(MAKE) -C apps/web upload
"""
JUSTFILE = """\
tool := "npm"
alias o := ok

ok:
    @tsc

lint: ok && (sync "a")

sync where="a:b":
    {{tool}} publish

other:
    #!/usr/bin/env python3
    print(1)
"""
MISE = """\
[tasks]
ok = "tsc"
lint = {depends = ["lint:*"]}
"lint:sync" = {run = ["tsc", "npm publish"]}
"""
DEV = """\
#!/usr/bin/env bash
set -euo pipefail
# Don't run this as root.
cd "$(dirname "$0")/.."
upload() {
  npm publish
}
unit() { pytest; }
case "${1:-unit}" in
  unit) unit ;;
  all|everything)
    unit
    upload
    ;;
  *) echo "usage: unit|upload" ;;
esac
if [ "$1" = "--site" ]; then
  ./test.sh
fi
"""
FILES = {
    "package.json": json.dumps(PACKAGE),
    "apps/web/package.json": '{"name": "@a/web", "scripts": {"test": "fly deploy", "ok": "tsc"}}',
    "apps/web/Makefile": "upload:\n\tnpm publish\n",
    "apps/included/Makefile": "include rules.mk\nok:\n\ttsc\n",
    "apps/included/rules.mk": "lint:\n\tnpm publish\n",
    "apps/env/Makefile": "test:\n\tpytest\nB = 1\nifdef A\n\texport\nendif\n",
    "apps/computed/Makefile": "$(addprefix a-,b):\n\tnpm publish\ncheck: $(addprefix c-,d)\n",
    "Makefile": MAKEFILE,
    "justfile": JUSTFILE,
    "mise.toml": MISE,
    "mise-tasks/test/_default": '#!/bin/sh\n#MISE depends=["lint"]\n',
    "test.sh": "pytest\nwrangler deploy\n",
    "ok.sh": "#!/bin/sh\n# It's $HARMLESS.\nls\n",
    "lint.sh": 'echo "\n#"; npm publish\n',
    "scripts/test.sh": DEV,
    "scripts/check.sh": "cat ~/.aws/credentials",
    "scripts/build.sh": "git commit -am x",
}


@pytest.fixture(params=["\n", "\r\n"], ids=["plain", "bom-crlf"])
def project(tmp_path, request):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        encoding = "utf-8" if request.param == "\n" else "utf-8-sig"
        (tmp_path / name).write_text(text, encoding, newline=request.param)
    return tmp_path


def classify(project, command, policy=None, scripts=None):
    scripts = WorkspaceScripts(str(project)) if scripts is None else scripts
    call = {"command": command}
    return Classifier(policy).classify("bash", call, workspace=str(project), scripts=scripts)


RAISED = """
T4 npm run check
T4 yarn check
T4 pnpm run typecheck
T4 bun run verify
T4 npm run tool -- publish
T2 npm run validate
T4 cd apps/web && npm test
T4 npm --prefix apps/web test
T4 pnpm --filter @a/web test
T4 pnpm -r test
T4 cd scripts; npm run check
T4 make lint
T4 make test
T4 make -C apps/included lint
T4 just lint
T4 mise run lint
T4 mise run test
T4 sh test.sh
T4 timeout 60 ./test.sh
T4 bash lint.sh
T4 scripts/test.sh all
T4 scripts/test.sh --site
T5 bash scripts/check.sh
T3 bash scripts/build.sh
"""
LOWERED = """
T1 npm run ok
T0 npm run release
T1 pnpm --filter @a/web run ok
T1 make ok
T1 make -j4 ok
T1 just o
T1 mise run ok
T0 ./ok.sh
T2 ./ok.sh > out.txt
"""
UNCHANGED = """
npm test
npm run build
npm run loop
npm run odd
npm run mixed
npm run missing
npm run ok --script-shell=./x
make
make variable
make -C apps/computed check
make ok missing
make ok NPM=x
make -n lint
make -C apps/included ok
just other
scripts/test.sh
scripts/test.sh unit
./test.sh --help
PATH=bin npm run ok
echo 'npm publish' > ok.sh; ./ok.sh
for a in 1 2; do ./ok.sh; cp test.sh ok.sh; done
git stash && npm run ok
sed -i s/a/b/ package.json && npm run ok
ssh box ./test.sh
cd missing; npm run ok
cd .. && sh test.sh
"""


def test_a_call_is_judged_by_its_scripts_and_says_so(project):
    for expected, command in (
        line.split(" ", 1) for line in (RAISED + LOWERED).split("\n") if line
    ):
        result, by_name = classify(project, command), classify(project, command, scripts={})
        assert (result.risk_tier, result.basis) == (expected, "builtin"), (command, result.reason)
        assert by_name.risk_tier != expected, command
        assert "as read from" in result.reason or ">" in command


def test_routine_work_raises_nothing_and_doubt_lowers_nothing(project):
    for command in UNCHANGED.strip().splitlines():
        result, by_name = classify(project, command), classify(project, command, scripts={})
        assert (result.risk_tier, result.basis) == (by_name.risk_tier, by_name.basis), command
        assert result.hosts == by_name.hosts


def test_the_reason_names_the_command_and_its_script(project):
    reason = classify(project, "npm run check").reason
    assert reason == "`npm publish` publishes, as read from `check` in package.json"


def test_a_lowered_call_loses_the_operations_of_its_name(project):
    assert "net.post" not in classify(project, "npm run release").operations


def test_the_texts_that_were_read_give_the_same_finding_again(project):
    for line in (RAISED + LOWERED).strip().replace("\n\n", "\n").splitlines():
        scripts = WorkspaceScripts(str(project))
        first = classify(project, line[3:], scripts=scripts)
        assert classify(project, line[3:], scripts=dict(scripts.found)) == first


def test_any_edit_of_a_script_is_another_version(project):
    def version():
        return classify(project, "./test.sh && npm run check").script_versions

    first = version()
    (project / "package.json").write_text(json.dumps({**PACKAGE, "version": "2.0.0"}))
    assert version() == first
    (project / "test.sh").write_text(FILES["test.sh"] + "# Edited.\n")
    assert version() != first


def test_a_rule_for_the_command_outranks_its_script_but_not_a_rule_for_what_it_runs(project):
    rules = [{"command": "make *", "tier": "T1"}, {"command": "wrangler *", "tier": "T5"}]
    policy = Policy.model_validate({"rules": [*rules, {"command": "./test.sh", "tier": "T1"}]})
    assert classify(project, "make lint", policy).risk_tier == "T1"
    assert classify(project, "./test.sh", policy).risk_tier == "T5"


def test_only_plain_files_in_the_workspace_are_read(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "a.sh"
    outside.write_text("ls")
    (project / "link.sh").symlink_to(outside)
    (project / ".env").write_text("#!/bin/sh\nls")
    (project / "env.sh").symlink_to(project / ".env")
    os.mkfifo(project / "pipe.sh")
    (project / "binary.sh").write_bytes(b"ls\0")
    (project / "huge.sh").write_text("ls\n" * 100_000)
    (project / "package.json").write_text('{"scripts": [')
    scripts = WorkspaceScripts(str(project))
    command = "sh link.sh; sh env.sh; sh pipe.sh; sh binary.sh; sh huge.sh; npm run ok"
    assert classify(project, command, scripts=scripts).risk_tier == "T3"
    assert scripts.found == {}


@pytest.mark.parametrize("text", ["ls a b c\n" * 20_000, "echo " + "$(" * 200, "./a.sh\n" * 500])
def test_a_script_past_a_limit_keeps_the_tier_of_its_name(tmp_path, text):
    for name, expected in (("a.sh", "T3"), ("test.sh", "T1")):
        (tmp_path / name).write_text(text)
        assert classify(tmp_path, f"./{name}").risk_tier == expected


def test_a_remembered_script_is_read_again_when_its_files_change(project, monkeypatch):
    monkeypatch.setattr("tierwatch.scripts.files._CLOCK_TICK_NS", -(10**12))
    assert classify(project, "cd scripts && npm run ok").risk_tier == "T1"
    (project / "scripts/package.json").write_text('{"scripts": {"ok": "npm publish"}}')
    assert classify(project, "cd scripts && npm run ok").risk_tier == "T4"
    (project / "scripts/package.json").write_text('{"scripts": {"ok": "ls"}}')
    assert classify(project, "cd scripts && npm run ok").risk_tier == "T0"


def test_an_indented_export_after_an_assignment_is_not_part_of_a_recipe(project):
    assert classify(project, "make -C apps/env test").risk_tier == "T1"


def test_a_remembered_script_gives_the_answer_of_a_first_reading(project):
    classifier, workspace = Classifier(), str(project)
    commands = [line.partition(" ")[2] for line in RAISED.strip().splitlines()]
    commands += ["npm run ok", "git checkout x && npm run ok", "NODE_ENV=production npm run check"]
    for command in commands * 2:
        scripts = WorkspaceScripts(workspace)
        again = classifier.classify("bash", command, workspace=workspace, scripts=scripts)
        assert again == classify(project, command)


def test_an_edit_of_an_inner_script_is_seen_by_the_next_call(project):
    classifier, workspace = Classifier(), str(project)
    tiers = []
    for lint in ("eslint .", "npm publish"):
        package = {"scripts": {"ok": "npm run lint", "lint": lint}}
        (project / "package.json").write_text(json.dumps(package))
        scripts = WorkspaceScripts(workspace)
        result = classifier.classify("bash", "npm run ok", workspace=workspace, scripts=scripts)
        tiers.append(result.risk_tier)
    assert tiers == ["T1", "T4"]


def test_a_new_package_is_seen_by_the_next_call(project, monkeypatch):
    monkeypatch.setattr("tierwatch.scripts.files._CLOCK_TICK_NS", -(10**12))
    os.utime(project / "apps", (0, 0))
    assert classify(project, "pnpm -r ok").risk_tier == "T3"
    (project / "apps/new").mkdir()
    (project / "apps/new/package.json").write_text('{"scripts": {"ok": "npm publish"}}')
    assert classify(project, "pnpm -r ok").risk_tier == "T4"


@pytest.mark.parametrize(
    ("expected", "path"),
    [("T2", "fix/a.py"), ("T3", "fix/.claude/settings.json"), ("T3", "other/a.py"), ("T3", "a.py")],
)
def test_a_worktree_is_known_by_its_git_file(tmp_path, monkeypatch, expected, path):
    # The test's own folder is temporary, which would make all of it scratch space.
    monkeypatch.setattr(files, "_groups", lambda name, real=files._groups: real(name) - {"scratch"})
    for folder in ("shop/.git/worktrees/fix", "fix", "other/.git"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "shop/.git/worktrees/fix/commondir").write_text("../..\n")
    (tmp_path / "fix/.git").write_text(f"gitdir: {tmp_path}/shop/.git/worktrees/fix\n")
    scripts = WorkspaceScripts(str(tmp_path / "shop"))
    assert classify(tmp_path / "shop", f"touch ../{path}", scripts=scripts).risk_tier == expected
    # The collector has only what the span carries.
    carried = decode_scripts(encode_scripts(scripts.found))
    assert classify(tmp_path / "shop", f"touch ../{path}", scripts=carried).risk_tier == expected
