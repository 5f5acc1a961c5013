# A tierwatch policy for business agents, which act on orders, tickets, mail and money.
# No developer sits at their keyboard, so T3 and T4 calls go to an approver.
# `tierwatch policy check` finds mistakes here, and `tierwatch policy test` runs the tests beside it.

timezone: UTC

# Replace these examples with your own tools: `tierwatch policy suggest` drafts rules from traffic.
# The first match wins.
rules:
  - {tool: [get_order, search_orders], tier: T0}
  - {tool: draft_reply, tier: T2}
  - {tool: update_ticket, tier: T3}
  - {tool: refund, when: {amount: {gt: 0, lte: 50}}, tier: T3}
  - {tool: [refund, send_email], tier: T4}

# Viewing these targets is T5.
personal_data: ["table:payment_cards"]

sequences:
  - {name: look-up-before-refund, tool: refund, after: get_order, carry: {order_id: result.id}}

budgets:
  - {name: refunds, measure: sum, tool: refund, argument: amount, per: agent, window: day, limit: 2000}
  - {name: external-calls, measure: calls, min_tier: T4, per: run, warn: 5, limit: 10}
  - {name: runaway-loop, measure: calls, per: run, warn: 200}
  - {name: daily-spend, measure: cost, per: agent, window: day, warn: 50}

# The first profile that matches applies. Bind each agent's token to its environment, so that it
# cannot claim another: `tierwatch token create NAME --role agent --environment production`.
profiles:
  - name: production
    environment: [prod, production]
    # Once `tierwatch policy backtest` shows no surprise, this line moves production to enforcing.
    # mode: enforce
    tool_policy:
      default: deny  # A tool gets its tier before it reaches production.

  - name: testing
    environment: [dev, development, test, staging]
    tool_policy:
      user_may_approve: true
      tiers:
        T3: {approval: auto}
