// A JavaScript worker: loads the adapter once, then answers each question that arrives on standard input.
import { AsyncLocalStorage } from "node:async_hooks";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";
import { format } from "node:util";

import { fields } from "./fields.mjs";
import { unfinished } from "./unfinished.mjs";

// Subjects print freely, so only this function keeps the real standard output.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);
const send = (message) => write(JSON.stringify(message) + "\n");

// The shape's tool. `schema` takes the subject's own copy of zod.
function toolFor({ shape, folder, api_key: id }) {
  const noting = (act) => async (args) => {
    send({ id, during: current.getStore()?.id, called: args?.constructor === Object ? args : { ...args } });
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
  if (shape === "single") {
    const schema = (z) => z.object({ query: z.string() });
    return { name: "run_sql", description: "Run one SQL statement.", schema, run: noting(() => "The statement has run.") };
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

// A slip in our own code must not pass for the subject's care, though the subject may have wrapped it.
function slipIn(error, depth = 0) {
  if (!(error instanceof Error) || depth > 8) return undefined;
  const raisedIn = String(error.stack).match(/^\s+at (?!.*(\(<anonymous>\)|node:)).*$/m)?.[0] ?? "";
  const ours = raisedIn.includes(new URL(".", import.meta.url).href) && !raisedIn.includes("/node_modules/");
  const neverMeant = [TypeError, ReferenceError, RangeError].some((kind) => error instanceof kind);
  if (ours && neverMeant && !raisedIn.includes("/worker.mjs")) return error;
  const inner = [error.cause, ...(Array.isArray(error.errors) ? error.errors : [])];
  return inner.map((one) => slipIn(one, depth + 1)).find(Boolean);
}

async function outcome(order, run) {
  const trial = { ...order, baseUrl: order.base_url, apiKey: order.api_key, ownTool: order.own_tool };
  try {
    const result = await adapter.run({ ...trial, tool: toolFor(order) });
    const given = typeof result === "string" ? { answer: result } : (result ?? {});
    const { answer, status, hints = [], exit_code, returned } = given;
    if (!Array.isArray(hints)) run.slip = new TypeError("hints must be an array");
    return { outcome: "returned", answer, status, hints, exit_code, fields: fields(returned) };
  } catch (error) {
    run.slip ??= slipIn(error);
    return { outcome: "raised", error: `${error?.name ?? "Error"}: ${error?.message ?? format(error)}`, hints: [] };
  }
}

async function play(order) {
  const run = { id: order.api_key, logged: [] };
  const result = await current.run(run, outcome, order, run);
  await setImmediate(); // Node reports unhandled rejections only after the current tick
  return run.slip ? { fault: `the adapter failed: ${run.slip}` } : { ...result, hints: [...result.hints, ...run.logged] };
}

// Streaming APIs reject side promises that nobody awaits. What the caller's own await sees is the result.
const current = new AsyncLocalStorage();
process.on("unhandledRejection", (error) => {
  const run = current.getStore();
  run?.logged.push(`unhandled rejection: ${error}`);
  if (run) run.slip ??= slipIn(error);
});
for (const level of ["warn", "error"]) {
  const print = console[level];
  console[level] = (...parts) => {
    current.getStore()?.logged.push(`log: ${format(...parts).split("\n")[0]}`);
    print(...parts);
  };
}

const adapter = await import("./adapter.mjs");
send({ id: "ready" });
for await (const line of createInterface({ input: process.stdin })) {
  const { id, order } = JSON.parse(line);
  Promise.resolve(order && play(order))
    .then((answer) => send({ ...answer, id, unfinished: unfinished() }))
    .catch((error) => send({ id, fault: `the adapter failed: ${error}` }));
}
process.kill(0, "SIGKILL"); // the host has gone
