timezone: Asia/Tokyo
tool_policy:
  default: ask
  accept_attested: false
  tiers:
    T0: {approval: auto, logging: summary}
    T1: {approval: auto, constraints: [local_only, no_network_write]}
    T2: {approval: auto, constraints: [branch_or_sandbox_only, no_external_send]}
    T3: {approval: human_per_run, require: [diff_summary, rollback_plan]}
    T4: {approval: human_per_call, require: [target, payload_summary, business_owner, expiry]}
    T5: {approval: forbidden}
catalog:                                    # entries, or paths of files that hold one entry each
  - server_id: tracker
    owner: support-platform
    auth_subject: service-account
    default_scope: tickets:read
    review_cycle: 30d
    tools:
      find_tickets: {tier: T0, approval: auto}
      set_priority: {tier: T3, approval: per_run}
      reply_to_customer: {tier: T4, approval: per_call}
      purge_tickets: {tier: T5, approval: forbidden}
rules:                                      # first match wins; `when` tests arguments or the target
  - {tool: restart_container, environment: staging, tier: T3, approval: auto}
  - {tool: restart_container, tier: T4, target: "container:{id}"}
  - {tool: issue_credit, when: {amount: {gt: 100}}, tier: T4}
  - {tool: "drop_*", when: {target: "db:prod*"}, tier: T5}
  - {command: "./scripts/release.sh *", tier: T4}
agents:
  incident-investigator: {max_tier: T1, operations: [calc, fs.read], network: [status.example.com]}
zones: {permitted_output_paths: [reports/], oracle_paths: [evals/]}     # or `manifest: manifest.json`
sequences:
  - name: look-up-before-refund
    tool: refund
    after: get_order
    within: 5m
    carry: {order_id: result.id}            # refund's argument ← get_order's `result.…` or `arguments.…`
budgets:                                    # per: run | agent | user; window: a duration, day or month;
                                            # `tool` and `min_tier` narrow any budget
  - {name: burst, measure: calls, per: agent, window: 1m, warn: 15, limit: 20}
  - {name: parallel, measure: concurrent_calls, per: user, limit: 2}
  - {name: run-tokens, measure: tokens, per: run, warn: 24000, limit: 30000}
  - {name: daily-spend, measure: cost, per: agent, window: day, limit: 7.00}
  - {name: risky-calls, measure: calls, min_tier: T4, per: run, limit: 3}
  - {name: refunds, measure: sum, tool: refund, argument: amount, per: user, window: day, limit: 500}
