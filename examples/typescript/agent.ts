// An agent that asks for a T0, a T4 and a T5 command, and only prints them.
// docs/frameworks.md says how to run it.

import { randomUUID } from "node:crypto";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { AlwaysOnSampler, BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

import { Gate, Refused } from "./gate.js";

const COMMANDS = ["git status", "wrangler deploy", "aws iam create-access-key --user-name ci"];

const endpoint = (process.env.TIERWATCH_ENDPOINT || "http://127.0.0.1:4318").replace(/\/$/, "");
const agent = process.env.TIERWATCH_AGENT || "release-bot";
const token = process.env.TIERWATCH_TOKEN;
const headers: Record<string, string> = token ? { Authorization: `Bearer ${token}` } : {};

const exporter = new OTLPTraceExporter({ url: `${endpoint}/v1/traces`, headers });
const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": agent }),
  sampler: new AlwaysOnSampler(),
  spanProcessors: [new BatchSpanProcessor(exporter)],
});
provider.register();

const tracer = provider.getTracer("release-agent");
const gate = new Gate({ endpoint, headers, tracer, agent, runId: randomUUID() });
const bash = gate.guard("bash", async ({ command }: { command: string }) => `ran: ${command}`);

async function attempt(command: string): Promise<string> {
  try {
    return await bash({ command });
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    if (error.approvalId) {
      console.log(`waiting: ${error.approvalId}`);
      if (await gate.waitForApproval(error.approvalId)) return attempt(command);
    }
    return `refused: ${command}: ${error.message}`;
  }
}

try {
  for (const command of COMMANDS) console.log(await attempt(command));
} finally {
  await provider.shutdown().catch((error) => console.warn(`Spans were lost: ${error}`));
}
