// Asks tierwatch's gate before a tool runs, and reports the call as an OpenTelemetry span.

import { randomUUID } from "node:crypto";
import { SpanStatusCode, type Span, type Tracer } from "@opentelemetry/api";

export interface Settings {
  endpoint: string;
  /** Holds `Authorization`, if the server needs a token. */
  headers: Record<string, string>;
  /** Its sampler must record every span, or the calls that it drops have no outcome. */
  tracer: Tracer;
  agent: string;
  runId: string;
}

interface Answer {
  decision: "allow" | "deny" | "needs_approval";
  approval_id?: string;
  code?: string;
  reason?: string;
  report_outcome?: boolean;
}

/** The tool did not run. Give the model the message as the tool's result. */
export class Refused extends Error {
  constructor(
    reason: string,
    /** Set if the call waits for a person. Make the same call again once it is approved. */
    readonly approvalId?: string,
  ) {
    super(reason);
  }
}

const TIMEOUT_SECONDS = 10;
const LONG_POLL_SECONDS = 30;

export class Gate {
  constructor(private readonly settings: Settings) {}

  /** Returns `run` with a check in front of it. The result throws `Refused` if the gate says no. */
  guard<A, R>(tool: string, run: (args: A) => Promise<R>): (args: A) => Promise<R> {
    const { tracer, agent, runId } = this.settings;
    return (given) => {
      // The tool gets the very arguments that the gate judged, even if the caller changes its own.
      const text = JSON.stringify(given);
      const attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": text,
        "gen_ai.agent.name": agent,
        agent_run_id: runId,
      };
      return tracer.startActiveSpan(`execute_tool ${tool}`, { attributes }, (span) =>
        this.call(span, tool, JSON.parse(text), run).finally(() => span.end()),
      );
    };
  }

  /** Waits until a person has answered or the request has expired. True for a yes. */
  async waitForApproval(approvalId: string): Promise<boolean> {
    const path = `approvals/${encodeURIComponent(approvalId)}?wait=${LONG_POLL_SECONDS}`;
    for (;;) {
      const response = await this.request(path, undefined, LONG_POLL_SECONDS + TIMEOUT_SECONDS);
      const { state } = (await response.json()) as { state: string };
      if (state !== "pending") return state === "approved";
    }
  }

  private async call<A, R>(span: Span, tool: string, args: A, run: (args: A) => Promise<R>) {
    const answer = await this.ask(span, tool, args);
    if (answer.approval_id) span.setAttribute("approval_id", answer.approval_id);
    if (answer.decision !== "allow") {
      span.setAttributes({
        "tierwatch.outcome": "blocked",
        "tierwatch.decision": answer.decision,
        "tierwatch.refusal.code": answer.code,
        "tierwatch.refusal.reason": answer.reason,
      });
      const waiting = answer.decision === "needs_approval" ? answer.approval_id : undefined;
      throw new Refused(answer.reason ?? "The gate refused this call.", waiting);
    }
    let outcome = "ok";
    try {
      return await run(args);
    } catch (error) {
      outcome = "error";
      span.setStatus({ code: SpanStatusCode.ERROR, message: String(error) });
      throw error;
    } finally {
      span.setAttribute("tierwatch.outcome", outcome);
      // A sequence or a limit on concurrency needs the outcome before the run's next call.
      if (answer.report_outcome) await this.finish(span, { outcome });
    }
  }

  private async ask(span: Span, tool: string, args: unknown): Promise<Answer> {
    const { agent, runId } = this.settings;
    const receipt = randomUUID();
    const call = { agent, agent_run_id: runId, tool_name: tool, arguments: args, receipt };
    try {
      const response = await this.request("gate/check", { ...idsOf(span), ...call });
      return (await response.json()) as Answer;
    } catch (error) {
      // The gate may have said yes. The receipt gets back the approval and budget that it spent.
      await this.finish(span, { outcome: "blocked", receipt });
      return { decision: "deny", reason: `The gate gave no answer: ${error}` };
    }
  }

  private async finish(span: Span, report: object): Promise<void> {
    await this.request("gate/finish", { ...idsOf(span), ...report }).catch((error) =>
      console.warn(`The gate was not told how a call ended: ${error}`),
    );
  }

  private async request(path: string, body?: object, seconds = TIMEOUT_SECONDS) {
    const response = await fetch(`${this.settings.endpoint}/api/v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { ...this.settings.headers, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(seconds * 1000),
    });
    if (!response.ok) throw new Error(`HTTP ${response.status}: ${await response.text()}`);
    return response;
  }
}

/** The gate's record becomes a child of the span, so the two are stored as one call. */
function idsOf(span: Span) {
  const { traceId, spanId } = span.spanContext();
  return { trace_id: traceId, span_id: spanId };
}
