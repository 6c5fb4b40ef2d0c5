// A JavaScript worker: loads the adapter once, then runs each trial that arrives on standard input.
import { AsyncLocalStorage } from "node:async_hooks";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";
import { format } from "node:util";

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
    if (slip && raisedIn.includes(new URL(".", import.meta.url).href) && !raisedIn.includes("/node_modules/"))
      return { fault: `the adapter failed: ${text}` };
    return { outcome: "raised", error: text };
  }
}

// Streaming APIs reject side promises that nobody awaits. What the caller's own await sees is the result.
const logged = new AsyncLocalStorage();
process.on("unhandledRejection", (error) => logged.getStore()?.push(`unhandled rejection: ${error}`));
for (const level of ["warn", "error"]) {
  const print = console[level];
  console[level] = (...parts) => {
    logged.getStore()?.push(`log: ${format(...parts).split("\n")[0]}`);
    print(...parts);
  };
}

const adapter = await import("./adapter.mjs");
send({ id: "ready" });
for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  const lines = [];
  logged.run(lines, runTrial, order).then(async (result) => {
    await setImmediate(); // Node reports unhandled rejections only after the current tick
    send({ ...result, ...(!result.fault && { hints: [...(result.hints ?? []), ...lines] }), id: order.id });
  });
}
process.kill(0, "SIGKILL"); // the host has gone
