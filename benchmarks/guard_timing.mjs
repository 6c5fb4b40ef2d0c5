// The adapter of the scratch subject that guard_js.py measures. Each style answers [seconds without, seconds added].
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { CallbackManager } from "@langchain/core/callbacks/manager";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { z } from "zod";

import { cutoffGuard } from "./cutoff_guard.mjs";
import { consume } from "./styles.mjs";

const FRAGMENT = 64;
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function compare(stock, guarded, pairs) {
  const times = [];
  for (let pair = 0; pair < 2 * pairs; pair++) {
    const seconds = new Map();
    for (const action of pair % 2 ? [stock, guarded] : [guarded, stock]) {
      const start = process.cpuUsage();
      await action();
      const { user, system } = process.cpuUsage(start);
      seconds.set(action, (user + system) / 1e6);
    }
    if (pair >= pairs) times.push(seconds); // the first half warms up the compiler
  }
  return [
    median(times.map((pair) => pair.get(stock))),
    median(times.map((pair) => pair.get(guarded) - pair.get(stock))),
  ];
}

function wholeRun(style, size, middleware) {
  const [call, closing] = ["call", "closing"].map((name) =>
    readFileSync(`${import.meta.dirname}/${style}-${size}.${name}`),
  );
  const headers = { "content-type": style === "invoke" ? "application/json" : "text/event-stream" };
  const fetch = async () => new Response(written.length ? closing : call, { headers });
  const configuration = { baseURL: "http://127.0.0.1", fetch };
  let written;
  const schema = z.object({ content: z.string() });
  const write = tool(({ content }) => `${written.push(content.length)} written.`, { name: "write_file", schema });
  const model = new ChatOpenAI({ model: "gpt-4o-mini", apiKey: "unused", configuration });
  const agent = createAgent({ model, tools: [write], middleware });
  return async () => {
    written = [];
    const { answer } = await consume(agent, { style, prompt: "Write the report." });
    assert.deepEqual([written, answer], [[size], "Done."]);
  };
}

function replayed(size) {
  const args = JSON.stringify({ content: "the quick brown fox\n".repeat(size).slice(0, size) });
  const messageOf = (args) =>
    new AIMessageChunk({
      id: "reply",
      content: "",
      tool_call_chunks: [{ id: "call", name: "write_file", index: 0, args }],
    });
  const chunks = args.match(new RegExp(`.{1,${FRAGMENT}}`, "g")).map((piece) => ({ message: messageOf(piece) }));
  const message = messageOf(args);
  return {
    async invoke() {
      const [manager] = await CallbackManager.configure([]).handleChatModelStart({ id: [] }, [[]]);
      for (const chunk of chunks)
        await manager.handleLLMNewToken("", undefined, undefined, undefined, undefined, { chunk });
      await manager.handleLLMEnd({ generations: [[{ message, generationInfo: { finish_reason: "tool_calls" } }]] });
      return message;
    },
  };
}

export async function run(trial) {
  const { size, pairs } = trial.settings;
  const [style, variant] = trial.style.split("-");
  const guard =
    variant === "empty" ? { name: "Empty", wrapModelCall: (request, next) => next(request) } : cutoffGuard();
  if (style === "alone") {
    const model = replayed(size);
    return JSON.stringify(await compare(model.invoke, () => guard.invoke(model, []), pairs));
  }
  return JSON.stringify(await compare(wholeRun(style, size, []), wholeRun(style, size, [guard]), pairs));
}
