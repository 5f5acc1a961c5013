# What you expect of the policy beside this file. Run `tierwatch policy test` in CI.
# Nothing here is ever run.
tests:
  - {tool: get_order, tier: T0, decision: allow}
  - {tool: refund, arguments: {amount: 20}, tier: T3, decision: needs_approval}
  - {tool: refund, arguments: {amount: 500}, tier: T4, decision: needs_approval}
  - {tool: update_ticket, environment: staging, decision: allow}
  - {tool: update_ticket, environment: production, decision: needs_approval}
  - {tool: a_new_tool, environment: production, decision: deny}
