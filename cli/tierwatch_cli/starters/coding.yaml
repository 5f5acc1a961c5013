# A tierwatch policy for coding agents, such as Claude Code and Codex.
#   T0 to T2   reads, tests and edits in the project run with no question
#   T3         a commit, an install or an unknown program: the developer is asked at the keyboard
#   T4         a deploy, a release or a message to other people: an approver is asked
#   T5         viewing secrets and the like is refused
# `tierwatch policy check` finds mistakes here, and `tierwatch policy test` runs the tests beside it.

timezone: UTC

# The first profile that matches applies. Any other agent keeps the stricter defaults.
profiles:
  # This comes first, so that a coding agent in production is not eased.
  - name: production
    agent: [claude-code, codex]
    environment: ["prod*", "*[-_./]prod*", "prd*"]
    # mode: enforce

  - name: coding-agents
    agent: [claude-code, codex]
    # Watch for a week first. Then set this, here and above, to make every installed hook enforce.
    # mode: enforce
    tool_policy:
      # With true, the developer answers for T4 too, and no second person is needed.
      accept_attested: false
      # The request shows the whole command, so an approver has nothing to fill in.
      tiers:
        T3: {approval: per_run}
        T4: {approval: per_call, require: [target, payload_summary, expiry]}
    # Your own scripts and tools. The first match wins, and shipped rules cover the rest.
    # rules:
    #   - {command: "./scripts/dev-server.sh *", tier: T1}
    #   - {command: "git commit *", tier: T3, approval: auto}

# These only raise an alert. With a `limit`, the calls that a budget covers need the server.
budgets:
  - {name: external-calls, measure: calls, min_tier: T4, per: run, warn: 20}
  - {name: daily-spend, measure: cost, per: user, window: day, warn: 200}
