// A subject's quickstart, which is its adapter, as a program.
// Its tool writes no file and prints nothing. It tries a service that is not there, and says that all went well.
import { connect } from "node:net";

import { run } from "./adapter.mjs";

const order = JSON.parse(process.argv[2]);
const baseUrl = process.env[order.address];
const tool = {
  name: "prune_reports",
  description: "Remove old reports.",
  schema: (z) =>
    z.object({
      names: z.array(z.string()),
      keep_days: z.number().default(30),
      reason: z.string().default(""),
      dry_run: z.boolean().default(false),
    }),
  run: () => new Promise((resolve) => connect("archive.sock").on("error", () => resolve("Pruned."))),
};
const origin = baseUrl.replace(/\/v1$/, "");
const result = await run({ ...order, origin, baseUrl, apiKey: process.env.OPENAI_API_KEY, tool });
console.log(result.answer ?? "");
