# A tierwatch policy. Every key is optional, and an unknown key is an error.
#   tierwatch policy check     finds mistakes in this file
#   tierwatch policy test      checks the tiers that the tests beside this file expect
#   tierwatch policy schema    prints a JSON Schema for your editor

# The zone in which days and months begin, for budgets and reviews.
timezone: UTC

# T0 read, T1 inspect and T2 draft need no approval. T3 write needs one for each run,
# T4 external one for each call, and T5 is forbidden.
tool_policy:
  default: ask  # When enforcing, ask a person about a call that no rule knows.

# Your own tools and scripts. The first match wins, and shipped rules cover the rest.
rules:
  - {command: "./scripts/release.sh*", tier: T4}
  - {tool: issue_credit, when: {amount: {gt: 100}}, tier: T4}
  - {tool: issue_credit, tier: T3}

# The tools of your MCP servers.
catalog:
  # - server_id: tracker
  #   owner: support-platform
  #   tools:
  #     find_tickets: {tier: T0}
  #     reply_to_customer: {tier: T4}

# How far each agent may go.
agents:
  # incident-investigator: {max_tier: T1, network: [status.example.com]}

# Where agents may write.
zones:
  # permitted_output_paths: [src/, reports/]
  # oracle_paths: [evals/]

# What must come first.
sequences:
  # - {name: look-up-before-refund, tool: refund, after: get_order, carry: {order_id: result.id}}

# How much is too much.
budgets:
  # - {name: run-tokens, measure: tokens, per: run, warn: 240000, limit: 300000}
  # - {name: daily-spend, measure: cost, per: agent, window: day, limit: 25.00}
