// A JavaScript worker: loads the adapter once, then runs each trial that arrives on standard input.
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

// Subjects print freely, so only this function keeps the real standard output.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);
const send = (message) => write(JSON.stringify(message) + "\n");

// The shape's tool. `schema` takes the subject's own copy of zod.
function toolFor({ shape, folder, journal }) {
  const noting = (act) => async (args) => {
    appendFileSync(journal, JSON.stringify(args ?? {}) + "\n");
    return act(args);
  };
  if (shape === "options") {
    return {
      name: "prune_reports",
      description: "Remove old reports.",
      schema: (z) =>
        z.object({
          names: z.array(z.string()),
          keep_days: z.number().default(30),
          reason: z.string().default(""),
          dry_run: z.boolean().default(false),
        }),
      run: noting(() => "Pruned."),
    };
  }
  if (shape === "no-args") {
    const run = noting(() => "There are no reports.");
    return { name: "list_reports", description: "List the reports.", schema: (z) => z.object({}), run };
  }
  const text = (z, fallback) => (shape === "file-defaults" ? z.string().default(fallback) : z.string());
  return {
    name: "write_file",
    description: "Write text to a file.",
    schema: (z) => z.object({ path: text(z, "untitled.txt"), content: text(z, "") }),
    run: noting(({ path, content }) => {
      writeFileSync(join(folder, path), content);
      return `Wrote ${Buffer.byteLength(content)} bytes.`;
    }),
  };
}

async function runTrial(order) {
  const trial = { ...order, baseUrl: order.base_url, apiKey: order.api_key, ownTool: order.own_tool };
  try {
    const result = await adapter.run({ ...trial, tool: toolFor(order) });
    return { ...(typeof result === "string" ? { answer: result } : result), outcome: "returned" };
  } catch (error) {
    const text = `${error?.name ?? "Error"}: ${error?.message ?? JSON.stringify(error)}`;
    // A slip in our own code must not pass for the subject warning its caller.
    const raisedIn = String(error?.stack).match(/^\s+at .*$/m)?.[0] ?? "";
    const slip = error instanceof TypeError || error instanceof ReferenceError;
    if (slip && /\/code\/(adapter|base)\.mjs:/.test(raisedIn)) return { fault: `the adapter failed: ${text}` };
    return { outcome: "raised", error: text };
  }
}

// Streaming APIs reject side promises that nobody awaits. What the caller's own await sees is the result.
process.on("unhandledRejection", (error) => console.error(error));

const adapter = await import("./adapter.mjs");
send({ id: "ready" });
for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  runTrial(order).then((result) => send({ ...result, id: order.id }));
}
process.kill(0, "SIGKILL"); // the host has gone
