"""One module for each command. A module is imported only when its command runs."""

# name: ("module:attribute", its line in `tierwatch --help`). The attribute is a function with
# Typer's annotations, or a `typer.Typer` that has subcommands.
COMMANDS = {
    "scan": ("scan:scan", "Show what Claude Code and Codex have done on this machine."),
    "demo": ("demo:demo", "Run everything on made-up data."),
    "serve": ("serve:serve", "Run the collector, the alert rules and the dashboard."),
    "dashboard": ("dashboard:dashboard", "Print the link that signs you in to the dashboard."),
    "login": ("login:login", "Sign in with your company account."),
    "logout": ("login:logout", "Sign out."),
    "token": ("token:app", "Create, list and revoke named tokens."),
    "calls": ("calls:calls", "List tool calls."),
    "alerts": ("alerts:app", "List alerts, and acknowledge, silence or resolve one."),
    "approvals": ("approvals:app", "List requests for approval, and answer one."),
    "classify": ("classify:classify", "Say what tier a call gets, and why."),
    "import": ("import_:import_files", "Send recorded spans, calls or transcripts to a server."),
    "notify": ("notify:app", "Send a test notification."),
    "rules": ("rules:app", "Try your own alert rules on history."),
    "review": ("review:app", "Read, export or sign a month's tier review."),
    "mcp-proxy": ("mcp_proxy:mcp_proxy", "Gate and record the tool calls to an MCP server."),
    "sandbox": ("sandbox:sandbox", "Run a command that can write only where the policy permits."),
    "eval": ("eval_:evaluate", "Check recorded runs against cases."),
    "policy": ("policy:app", "Start, check and test a policy file."),
    "hook": ("hook:app", "Check and record the tool calls of Claude Code or Codex."),
    "verify": ("verify:verify", "Check that the audit trail was not tampered with."),
    "backup": ("backup:backup", "Save the data folder in one file."),
    "restore": ("backup:restore", "Make a new data folder out of a backup."),
    "rebuild": ("rebuild:rebuild", "Derive calls from the spans again, after damage."),
    "doctor": ("doctor:doctor", "Find what keeps calls from being recorded or enforced."),
}
