# What you expect of the policy beside this file. Run `tierwatch policy test` in CI.
# Nothing here is ever run. Below T4, `needs_approval` is a question at the keyboard.
tests:
  - {agent: claude-code, command: git status, tier: T0, decision: allow}
  - {agent: claude-code, command: npm test, tier: T1, decision: allow}
  - {agent: claude-code, command: git commit -m fix, tier: T3, decision: needs_approval}
  - {agent: codex, command: git push --force, tier: T4, decision: needs_approval}
  - {agent: codex, command: cat ~/.aws/credentials, tier: T5, decision: deny}
