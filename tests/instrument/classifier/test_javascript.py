import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.instrument.classifier.cases import classify, shell, verdict

CASES = r"""
T0 console.log(1 + 1) // rm -rf / and npm publish
T0 const FILE_UPLOAD_LIMIT = 5; console.log(FILE_UPLOAD_LIMIT, "deploy", `npm publish`)
T0 const p = require("./package.json"); console.log(Object.keys(p.scripts).map(k => k.trim()))
T0 const fs = require("fs"); JSON.parse(fs.readFileSync(0, "utf8")).forEach(({a, b: c}) => a + c)
T0 import {readFile} from "node:fs/promises"; const t: string = await readFile("a.txt", "utf8")
T0 interface A { b: string }; const f = <T,>(a: T): T => a; console.log(f(1).constructor.name)
T0 const seen = new Map(); seen.delete("a"); /x/.exec("drop table a"); for (const a of []) a++
T0 console.log(process.env.HOME, !!process.env.API_KEY, Object.keys(process.env))
T0 const r = await fetch("https://example.com", {headers: {a: "b"}}); console.log(await r.json())
T0 require("child_process").execSync("git status", {env: {...process.env, CI: "1"}})
T2 const {join} = require("path"); fs.writeFileSync(join("src", "a.txt"), "x")
T2 await Bun.write("a.txt", await Bun.file("b.txt").text())
T2 await Bun.file("a.txt").delete()
T2 require("fs").promises.unlink("a.txt")
T3 fs.rmSync("out", {recursive: true})
T3 ["a", "b"].forEach(fs.unlinkSync)
T3 let p = "a"; p = other(); fs.writeFileSync(p, "")
T3 import {LIMIT, sendEmail} from "./config"; console.log(LIMIT, sendEmail)
T3 await fetch("http://localhost:3000/a", {method: "POST"})
T3 import Stripe from "stripe"; new Stripe(process.env.STRIPE_API_KEY)
T3? eval(process.argv[1])
T3? require(process.argv[1])
T3? fs["rm" + process.argv[1]]("a")
T3? import("fs").then(m => m.rmSync("/"))
T3? [].constructor.constructor("return 1")()
T3? const a = ["status"]; a.push("x"); child_process.execSync(a.join(" "))
T3? function broken( {
T4 await fetch("https://example.com", {method: "DELETE"})
T4 const options = JSON.parse("{}"); fetch("https://example.com", options)
T4 const {spawnSync: run} = require("node:child_process"); run("npm", ["publish"])
T4 const run = require("util").promisify(require("child_process").exec); await run("npm publish")
T4 import {$} from "bun"; await $`npm publish`
T4 new Deno.Command("npm", {args: ["publish"]}).output()
T4 import axios from "axios"; axios.post("https://example.com", {})
T4 import db from "./db"; await db.query("DROP TABLE users")
T4? await mailer.sendEmail({to: "a@example.com"})
T5 console.log(process.env)
T5 const {API_KEY} = process.env; console.log(API_KEY)
T5 function f(process) {}; console.log(globalThis.process.env.API_KEY)
T5 console.log(fs.readFileSync(`${os.homedir()}/.aws/credentials`, "utf8"))
T5 const name = "\x2eenv"; console.log(await Bun.file(name).text())
T5 require("fs").rmSync("/", {recursive: true, force: true})
"""


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_code_does_what_its_names_say(case):
    expected, code = case.split(" ", 1)
    result = classify("run_javascript", {"code": code})
    assert verdict(result) == expected, result.reason


@pytest.mark.parametrize(
    "form",
    [
        "node -e '{}'",
        "node --input-type module --eval='{}'",
        "node -p -e '{}'",
        "node -pe '{}'",
        "bun -e '{}' test",
        "bun --print '{}' --dry-run",
        "deno eval --ext ts '{}'",
        "npx tsx -e '{}'",
        "node <<'EOF'\n{}\nEOF",
        "node - <<'EOF'\n{}\nEOF",
        "echo '{}' | node",
    ],
)
def test_each_way_to_give_code_is_read(form):
    assert verdict(shell(form.format('console.log("npm publish")'))) == "T0"
    assert verdict(shell(form.format('child_process.execSync("npm publish")'))) == "T4"


def test_a_comment_does_not_lower_code():
    assert shell('bun -e "await db.dropAll() // test"').risk_tier == "T4"


def test_a_code_tool_is_read_in_the_language_that_it_names():
    result = classify("execute_code", {"language": "TypeScript", "code": "fs.unlinkSync('a')"})
    assert (result.risk_tier, result.writes) == ("T2", ("a",))


PATCH = r"*** Begin Patch\n*** Update File: README.md\n@@\n+Run npm publish\n*** End Patch\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('const r = await tools.exec_command({cmd: "git status"}); text(r.output);', "T0"),
        (f'text(await tools.apply_patch("{PATCH}"));', "T2"),
        (f"const patch = `{PATCH}`;\nawait tools.apply_patch(patch)", "T2"),
        ('await Promise.all([tools.exec_command({cmd: "wrangler deploy"})])', "T4"),
        ('await tools.mcp__github__merge_pull_request({repo: "a", pull_number: 1})', "T4"),
        ('await tools.exec_command({cmd: "cat credentials", workdir: "~/.aws"})', "T5"),
        ('await tools.exec_command({cmd: "ls", ...load("more")})', "T3?"),
        ('await tools.apply_patch(load("patch"))', "T3?"),
        ('await tools[load("name")]({})', "T3?"),
        ("npm publish # tools.a()", "T4"),
    ],
)
def test_the_exec_tool_of_codex_is_judged_by_the_calls_in_it(code, expected):
    for arguments in (code, {"input": code}):
        result = classify("exec", arguments)
        assert verdict(result) == expected, result.reason


PIECES = st.sampled_from(sorted(set(CASES.replace("(", " ( ").replace(")", " ) ").split())))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=12).map(" ".join))
def test_no_code_breaks_the_reader(code):
    assert "too odd" not in classify("run_javascript", {"code": code}).reason


def test_the_parser_is_imported_only_for_javascript():
    code = (
        "import sys, tierwatch.classifier as c; c.Classifier().classify('bash', 'node a.js');"
        "print('tree_sitter' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
