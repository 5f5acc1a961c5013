"""`tierwatch doctor`."""

from pathlib import Path

from tierwatch.api.logins import saved_login
from tierwatch.export.delivery import collector_url
from tierwatch.hooks.options import variable
from tierwatch.hooks.project import find_root
from tierwatch_cli.doctor.hooks import project_findings
from tierwatch_cli.doctor.server import ServerChecks
from tierwatch_cli.errors import Failed
from tierwatch_cli.options import DEFAULT_URL, Json, PolicyFile, Token, Url, connect
from tierwatch_cli.output import count, print_json, print_line


def doctor(
    url: Url = DEFAULT_URL, token: Token = None, policy: PolicyFile = None, as_json: Json = False
) -> None:
    """Find what keeps calls from being recorded or enforced.

    Run it as the agent's user, in its project and with its variables.
    """
    url = collector_url(url)
    # It checks what a hook would send, which is never the person's own session.
    token = token or next(iter(saved_login(url).hook_tokens.values()), "")
    transport = connect(url, token, timeout=10)
    checks = ServerChecks(transport, token)
    findings = list(checks.findings())
    root = Path(variable("WORKSPACE") or find_root(Path.cwd())).absolute()
    findings += project_findings(root, policy, checks.policy)

    problems = sum(finding.status == "problem" for finding in findings)
    if as_json:
        print_json({"ok": not problems, "checks": [finding._asdict() for finding in findings]})
    else:
        for check, status, detail, fix in findings:
            print_line(f"{status:8} {check:12} {detail}")
            if fix:
                print_line(f"{'':21} Fix: {fix}")
    if problems:
        raise Failed(f"found {count(problems, 'problem')}")
