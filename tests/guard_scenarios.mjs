// What users of the JavaScript guards meet beyond the study's cases. The packages are real; only `fetch` is scripted.
// test_guards_js.py runs this as a subject's adapter, and reads each scenario's result from a file.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { inspect } from "node:util";

import { CallbackManager } from "@langchain/core/callbacks/manager";
import { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { ChatPromptTemplate } from "@langchain/core/prompts";
import { MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { createDeepAgent, GENERAL_PURPOSE_SUBAGENT } from "deepagents";
import {
  createAgent,
  createMiddleware,
  modelFallbackMiddleware,
  providerStrategy,
  tool,
  toolStrategy,
} from "langchain";
import { z } from "zod";

import { CutoffError, cutoffGuard } from "./cutoff_guard.mjs";
import { guardEvents, TruncatedToolCallError } from "./event_stream_guard.mjs";
import { models } from "./models.mjs";
import { consume } from "./styles.mjs";

const scenarios = new Map();
const scenario = (name, body) => scenarios.set(name, body);
const STYLES = ["invoke", "tokens", "events"];
const STREAMED = ["tokens", "events"];
const QUESTION = { messages: [{ role: "user", content: "Save it." }] };
const WHOLE = { calls: [["save", '{"text": "whole"}']], finish: "tool_calls" };
const CUT = { calls: [["save", '{"text": "SECRET']], finish: "length" };
const MISLABELLED = { ...CUT, finish: "tool_calls" };
// With `streaming: true`, ChatOpenAI would also download a tokenizer.
const STREAMING = { callbacks: [{ lc_prefer_streaming: true }] };
const DONE = { text: "Done.", finish: "stop" };

// `pause` is awaited before a stream's last frame, and `breaks` is thrown in its place. A call may be
// sent as `deltas`, one frame each.
function respond({ text = "", calls = [], deltas = [], finish, count = 1, reasoning, status, pause, breaks }, streamed) {
  if (status) return Response.json({ error: { message: "Refused." } }, { status });
  const id = crypto.randomUUID();
  const tool_calls = calls.map(([name, args], index) => {
    return { index, id: `${id}-${index}`, type: "function", function: { name, arguments: args } };
  });
  const message = { role: "assistant", content: text, ...(calls.length && { tool_calls }) };
  const usage = { prompt_tokens: 10, completion_tokens: count, total_tokens: 10 + count };
  usage.completion_tokens_details = { reasoning_tokens: reasoning };
  if (!streamed) return Response.json({ id, usage, choices: [{ index: 0, message, finish_reason: finish }] });
  const frame = (choice, more) =>
    Buffer.from(`data: ${JSON.stringify({ id, choices: [{ index: 0, ...choice }], ...more })}\n\n`);
  async function* frames() {
    yield frame({ delta: message });
    for (const delta of deltas) yield frame({ delta: { tool_calls: [delta] } });
    await pause;
    if (breaks) throw breaks;
    yield frame({ delta: {}, finish_reason: finish }, { usage });
  }
  return new Response(ReadableStream.from(frames()), { headers: { "content-type": "text/event-stream" } });
}

// The last reply repeats. A reply may be a function of the request.
function rig(replies, { guard = cutoffGuard(), inner = [], create = createAgent, modelOptions, ...options } = {}) {
  const requests = [];
  const saved = [];
  const fetch = async (_url, { body }) => {
    const request = JSON.parse(body);
    const reply = replies[requests.push(request) - 1] ?? replies.at(-1);
    return respond(typeof reply === "function" ? reply(request) : reply, request.stream);
  };
  const configuration = { baseURL: "http://127.0.0.1/v1", fetch };
  const model = new ChatOpenAI({ model: "scripted", apiKey: "none", maxRetries: 0, configuration, ...modelOptions });
  const schema = z.object({ text: z.string().default("default") });
  const tools = [tool(({ text }) => `Saved ${saved.push(text)}.`, { name: "save", description: "Save.", schema })];
  const agent = create({ model, tools, middleware: [guard, ...inner], ...options });
  const ask = (style, prompt = "Save it.") => consume(agent, { style, prompt });
  return { agent, model, tools, requests, saved, ask };
}

const failure = (promise) =>
  promise.then(
    () => assert.fail("nothing was thrown"),
    (error) => error,
  );

scenario("the model is told why in a user message, and the retry runs once", async () => {
  for (const style of STYLES) {
    const { ask, requests, saved } = rig([CUT, WHOLE, DONE]);
    assert.equal((await ask(style)).answer, "Done.");
    assert.deepEqual(saved, ["whole"]);
    assert.deepEqual(
      requests[1].messages.map(({ role }) => role),
      ["user", "user"],
    );
    assert.match(requests[1].messages[1].content, /cut off: it reached the token limit/);
    assert.doesNotMatch(JSON.stringify(requests[2]), /SECRET|cut off/);
  }
});

scenario("no checkpoint holds a cut call", async () => {
  const { agent } = rig([MISLABELLED, WHOLE, DONE], { checkpointer: new MemorySaver() });
  const config = { configurable: { thread_id: "1" } };
  await Array.fromAsync(await agent.stream(QUESTION, { ...config, streamMode: "messages" }));
  const history = JSON.stringify(await Array.fromAsync(agent.graph.getStateHistory(config)));
  assert.match(history, /whole/);
  assert.doesNotMatch(history, /SECRET/);
});

scenario("retries are bounded, and the error holds no argument text", async () => {
  const quoting = { ...CUT, breaks: new SyntaxError('cannot parse {"text": "SECRET') };
  for (const [reply, reason] of [
    [CUT, "limit"],
    [MISLABELLED, "arguments"],
    [quoting, "broken"],
  ]) {
    for (const retries of [0, 3]) {
      const { ask, requests, saved } = rig([reply], { guard: cutoffGuard({ retries }) });
      const error = await failure(ask("tokens"));
      assert.equal(error.name, "CutoffError");
      assert.deepEqual([CutoffError.find(error).reason, CutoffError.find(error).attempts], [reason, retries + 1]);
      assert.deepEqual([requests.length, saved], [retries + 1, []]);
      assert.doesNotMatch(inspect(error, { depth: null, showHidden: true }), /SECRET/);
    }
  }
});

scenario("a whole call beside a cut one waits for the retry", async () => {
  for (const style of STYLES) {
    const pair = { calls: [...WHOLE.calls, ...CUT.calls], finish: "tool_calls" };
    const { ask, saved } = rig([pair, { ...WHOLE, calls: [...WHOLE.calls, ["save", '{"text": "two"}']] }, DONE]);
    await ask(style);
    assert.deepEqual(saved, ["whole", "two"]);
  }
});

scenario("words are cut only where a call could follow", async () => {
  for (const [finish, reason, styles] of [
    ["length", "limit", STYLES],
    ["content_filter", "filter", STYLES],
    [undefined, "broken", STREAMED],
  ]) {
    const reply = { text: "I will", finish };
    for (const style of styles) {
      assert.equal(CutoffError.find(await failure(rig([reply]).ask(style))).reason, reason);
      assert.equal((await rig([reply], { tools: [] }).ask(style)).answer, "I will");
    }
  }
  for (const style of STYLES) assert.equal((await rig([{ finish: "stop" }]).ask(style)).answer, "");
});

scenario("each provider's normal finish passes", async () => {
  for (const finish of ["stop", "STOP", "function_call", "end_turn", "COMPLETE", "TOOL_CALL", "eos", "eos_token"]) {
    for (const style of STYLES) {
      const { ask, saved } = rig([{ ...WHOLE, finish }, DONE]);
      await ask(style);
      assert.deepEqual(saved, ["whole"]);
    }
  }
});

scenario("an unknown finish is a cut until it is listed", async () => {
  for (const finish of ["server_timeout", "stopped_early"]) {
    for (const style of STYLES) {
      const refused = rig([{ ...WHOLE, finish }]);
      assert.match((await failure(refused.ask(style))).message, new RegExp(finish));
      const listed = rig([{ ...WHOLE, finish }, DONE], { guard: cutoffGuard({ normalFinishes: [finish] }) });
      await listed.ask(style);
      assert.deepEqual([refused.saved, listed.saved], [[], ["whole"]]);
    }
  }
});

scenario("the count must be under the limit", async () => {
  // A reasoning model's limit goes under another name.
  for (const modelOptions of [{ maxTokens: 100 }, { maxTokens: 100, model: "o3" }]) {
    for (const style of STYLES) {
      for (const reply of [WHOLE, { finish: "stop" }, { text: '<tool_call>{"name": "sa', finish: "stop" }]) {
        const { ask, saved } = rig([{ ...reply, count: 100 }], { modelOptions, guard: cutoffGuard({ retries: 0 }) });
        assert.deepEqual([CutoffError.find(await failure(ask(style))).reason, saved], ["limit", []]);
      }
      const replies = [{ ...WHOLE, count: 99 }, { ...WHOLE, count: 500, reasoning: 450 }, DONE];
      const { ask, saved } = rig(replies, { modelOptions });
      await ask(style);
      assert.deepEqual(saved, ["whole", "whole"]);
    }
  }
});

scenario("a cut call sent as text needs no other sign", async () => {
  const text = '<tool_call>{"name": "save", "arguments": {"text": "}}';
  assert.equal(CutoffError.find(await failure(rig([{ ...DONE, text }]).ask("tokens"))).reason, "arguments");
  const answer = `Write ${text}"}} to call it.`;
  assert.equal((await rig([{ ...DONE, text: answer }]).ask("tokens")).answer, answer);
});

scenario("fragments that each have a new id are one call", async () => {
  const scattered = (...pieces) => ({
    finish: "tool_calls",
    deltas: pieces.map((text, place) => {
      return { index: 0, id: `call-${place}`, function: { name: place ? undefined : "save", arguments: text } };
    }),
  });
  for (const style of STREAMED) {
    const { ask, saved } = rig([scattered("", '{"text": ', '"SEC'), scattered("", '{"text": ', '"a\\nb"}'), DONE]);
    await ask(style);
    assert.deepEqual(saved, ["a\nb"]);
  }
});

scenario("a fallback sees a cut in either order", async () => {
  for (const style of STYLES) {
    for (const order of ["slice", "toReversed"]) {
      const middleware = [cutoffGuard({ retries: 0 }), modelFallbackMiddleware(rig([WHOLE, DONE]).model)][order]();
      const { ask, saved } = rig([MISLABELLED], { middleware });
      await ask(style);
      assert.deepEqual(saved, ["whole"]);
    }
  }
});

scenario("a chain takes its own input, and no later step gets a cut reply", async () => {
  for (const [template, input, told] of [
    [["user", "Save {what}."], { what: "it" }, false],
    [["placeholder", "{messages}"], QUESTION, true],
  ]) {
    const { model, tools, requests } = rig([MISLABELLED, WHOLE], { modelOptions: STREAMING });
    const seen = [];
    const prompt = ChatPromptTemplate.fromMessages([template]);
    const chain = prompt.pipe(model.bindTools(tools)).pipe((reply) => seen.push(reply.tool_calls[0].args));
    assert.deepEqual([await cutoffGuard().invoke(chain, input), seen], [1, [{ text: "whole" }]]);
    assert.equal(requests[1].messages.at(-1).content.includes("cut off"), told);
  }
});

scenario("withStructuredOutput is never cut", async () => {
  const schema = { type: "object", properties: { text: { type: "string" } } };
  for (const method of ["functionCalling", "jsonMode", "jsonSchema"]) {
    for (const streaming of [false, true]) {
      const reply = (text, finish) =>
        method === "functionCalling" ? { calls: [["A", text]], finish } : { text, finish };
      const replies = [reply('{"text": "SECRET', "length"), reply('{"text": "whole"}', "stop")];
      // Unstreamed, OpenAI's SDK parses a schema's text itself, and throws.
      if (streaming || method !== "jsonSchema") replies.unshift(reply('{"text": "SECRET', "stop"));
      const { model, requests } = rig(replies, { modelOptions: streaming && STREAMING });
      const chain = model.withStructuredOutput(schema, { method, name: "A" });
      assert.deepEqual(await cutoffGuard().invoke(chain, "Answer."), { text: "whole" });
      assert.equal(!!requests[0].stream, streaming);
    }
  }
});

scenario("a runnable that has run a tool is not run again", async () => {
  const { agent, saved } = rig([WHOLE, CUT, WHOLE, DONE], { middleware: [] });
  const error = await failure(cutoffGuard().invoke(agent, QUESTION));
  assert.deepEqual([error.attempts, saved], [1, ["whole"]]);
});

scenario("words before a cut call do not excuse it", async () => {
  for (const style of STYLES) {
    const { ask, saved } = rig([{ ...MISLABELLED, text: "Saving." }, WHOLE, DONE]);
    await ask(style);
    assert.deepEqual(saved, ["whole"]);
  }
});

scenario("blank arguments and raw newlines still run", async () => {
  const { ask, saved } = rig([
    {
      calls: [
        ["save", ""],
        ["save", '{"text": "a\nb"}'],
      ],
      finish: "tool_calls",
    },
    DONE,
  ]);
  await ask("tokens");
  assert.deepEqual(saved, ["default", "a\nb"]);
});

scenario("a server with no finish reasons can be allowed, and its arguments are still checked", async () => {
  const replies = [{ calls: CUT.calls }, { calls: WHOLE.calls }, DONE];
  for (const style of STREAMED) {
    const { ask, saved } = rig(replies, { guard: cutoffGuard({ requireFinishReason: false }) });
    await ask(style);
    assert.deepEqual(saved, ["whole"]);
    assert.match((await failure(rig([replies[1]]).ask(style))).message, /requireFinishReason: false/);
  }
});

scenario("a content filter is not asked twice", async () => {
  const { ask, requests } = rig([{ ...CUT, finish: "content_filter" }, WHOLE, DONE]);
  assert.deepEqual([CutoffError.find(await failure(ask("tokens"))).reason, requests.length], ["filter", 1]);
});

scenario("errors that are not cuts pass through untouched", async () => {
  for (const style of STYLES) {
    for (const status of [400, 401, 429, 500]) {
      const { ask, requests } = rig([{ status }]);
      assert.deepEqual([(await failure(ask(style))).status, requests.length], [status, 1]);
    }
  }
  const { ask, requests } = rig([{ text: "It was", breaks: new TypeError("terminated") }], { tools: [] });
  assert.deepEqual([(await failure(ask("tokens"))).message, requests.length], ["terminated", 1]);
});

scenario("a callback that throws ends the run", async () => {
  const handleLLMNewToken = async () => assert.fail("over budget");
  const callbacks = [{ raiseError: true, awaitHandlers: true, handleLLMNewToken }];
  const { ask, requests } = rig([WHOLE], { modelOptions: { callbacks } });
  assert.deepEqual([(await failure(ask("tokens"))).message, requests.length], ["over budget", 1]);
});

scenario("a cancelled run is not retried", async () => {
  const controller = new AbortController();
  const { promise: pause, resolve } = Promise.withResolvers();
  const { agent, requests } = rig([{ ...CUT, pause, breaks: new TypeError("terminated") }]);
  const read = async () => {
    for await (const _ of await agent.stream(QUESTION, { streamMode: "messages", signal: controller.signal })) {
      controller.abort();
      resolve();
    }
  };
  assert.equal(CutoffError.find(await failure(read())), undefined);
  await rig([DONE]).ask("tokens"); // time enough for a retry to show
  assert.equal(requests.length, 1);
});

scenario("tokens reach the caller before the reply ends", async () => {
  const { promise: pause, resolve } = Promise.withResolvers();
  const { agent, saved } = rig([{ ...WHOLE, pause }, DONE]);
  for await (const _ of await agent.stream(QUESTION, { streamMode: "messages" })) resolve();
  assert.deepEqual(saved, ["whole"]);
});

scenario("a caller who reads each message's text gets past a broken stream", async () => {
  const { agent, saved } = rig([{ ...CUT, breaks: new TypeError("terminated") }, WHOLE, DONE]);
  const run = await agent.streamEvents(QUESTION, { version: "v3" });
  let text = "";
  for await (const message of run.messages) text += await message.text;
  assert.deepEqual([text, saved], ["Done.", ["whole"]]);
});

scenario("concurrent runs of one agent do not see each other's cuts", async () => {
  const reply = ({ messages }) => {
    if (messages.at(-1).role === "tool") return DONE;
    return messages[0].content === "cut" ? MISLABELLED : WHOLE;
  };
  const { ask, saved, requests } = rig([reply]);
  const prompts = Array(8).fill(["cut", "whole"]).flat();
  const results = await Promise.allSettled(prompts.map((prompt) => ask("tokens", prompt)));
  assert.deepEqual(
    results.map(({ reason }) => (reason ? "cut" : "whole")),
    prompts,
  );
  assert.deepEqual([saved, requests.length], [Array(8).fill("whole"), 8 * 3 + 8 * 2]);
});

scenario("cut structured output is neither returned nor kept", async () => {
  const schema = z.object({ text: z.string(), count: z.number() }).meta({ title: "Answer" });
  const answer = (text, finish) => ({ calls: [["Answer", text]], finish });
  for (const style of ["messages", "values"]) {
    for (const cut of ['{"count": 1, "text": "SECRET', '{"text": "SECRET']) {
      const replies = [answer(cut, "length"), WHOLE, answer('{"text": "whole", "count": 2}', "tool_calls")];
      const { agent, requests } = rig(replies, { responseFormat: toolStrategy(schema) });
      const state = (await Array.fromAsync(await agent.stream(QUESTION, { streamMode: [style, "values"] }))).findLast(
        ([mode]) => mode === "values",
      )[1];
      assert.deepEqual([state.structuredResponse, requests.length], [{ text: "whole", count: 2 }, 3]);
      assert.doesNotMatch(JSON.stringify(state), /SECRET/);
    }
  }
});

scenario("a cut call is retried under the provider's own structured output", async () => {
  const responseFormat = providerStrategy(z.object({ ok: z.boolean() }));
  for (const style of STREAMED) {
    const { ask, saved } = rig([CUT, WHOLE, { ...DONE, text: '{"ok": true}' }], { responseFormat });
    await ask(style);
    assert.deepEqual(saved, ["whole"]);
  }
});

scenario("middleware that rebuilds the message does not hide a cut", async () => {
  const wrapModelCall = async (request, handler) =>
    new AIMessage({ content: "", tool_calls: (await handler(request)).tool_calls });
  const { ask, saved } = rig([MISLABELLED, WHOLE, DONE], {
    inner: [createMiddleware({ name: "Copy", wrapModelCall })],
  });
  await ask("tokens");
  assert.deepEqual(saved, ["whole"]);
});

scenario("middleware that copies a whole streamed message does not make it look cut", async () => {
  const wrapModelCall = async (request, handler) =>
    new AIMessageChunk({ ...(await handler(request)), id: crypto.randomUUID() });
  const { ask, saved } = rig([WHOLE, DONE], { inner: [createMiddleware({ name: "Copy", wrapModelCall })] });
  await ask("tokens");
  assert.deepEqual(saved, ["whole"]);
});

scenario("standard content blocks do not hide a cut", async () => {
  const { ask, saved } = rig([MISLABELLED, WHOLE, DONE], { modelOptions: { outputVersion: "v1" } });
  await ask("tokens");
  assert.deepEqual(saved, ["whole"]);
});

scenario("a Deep Agents subagent needs the guard too, and can be given it", async () => {
  const task = {
    calls: [["task", '{"description": "Save.", "subagent_type": "general-purpose"}']],
    finish: "tool_calls",
  };
  const guarded = [{ ...GENERAL_PURPOSE_SUBAGENT, middleware: [cutoffGuard()] }];
  for (const [subagents, expected] of [
    [[], ["SECRET", "whole"]],
    [guarded, ["whole"]],
  ]) {
    const { ask, saved } = rig([task, CUT, WHOLE, DONE], { create: createDeepAgent, subagents });
    await ask("tokens");
    assert.deepEqual(saved, expected);
  }
});

scenario("the guard works outside a graph, and leaves no listener behind", async () => {
  const message = await cutoffGuard().invoke(rig([CUT, WHOLE]).model, QUESTION.messages);
  assert.deepEqual(message.tool_calls[0].args, { text: "whole" });
  assert.deepEqual(CallbackManager.configure([]).handlers, []);
});

scenario("bad options and arguments are named", async () => {
  for (const retries of [-1, 1.5, "2", Infinity]) assert.throws(() => cutoffGuard({ retries }), /retries must be/);
  for (const options of [3, { retry: 1 }, { normalFinishes: "done" }]) {
    assert.throws(() => cutoffGuard(options), /cutoffGuard takes/);
  }
});

// These replay what the real agent emitted for a call that Bedrock cut at the token limit.
let recorded;
const replay = (events) => Array.fromAsync(guardEvents(events));
const isFinish = ({ params }) => params.data.event === "message-finish";
const withFinish = (change) =>
  recorded.map((event) => (isFinish(event) ? { ...event, params: change(event.params) } : event));

scenario("event guard: both signals from one run throw inside the caller's loop", async () => {
  let closed = false;
  async function* source() {
    try {
      yield* recorded;
    } finally {
      closed = true;
    }
  }
  const error = await failure(replay(source()));
  assert.ok(error instanceof TruncatedToolCallError && closed);
  assert.doesNotMatch(inspect(error), /report\.txt|quick/);
});

scenario("event guard: an invalid call counts only in its own run, namespace and node", async () => {
  const normal = (params, more) => ({ ...params, data: { ...params.data, reason: "tool_use", ...more } });
  assert.match((await failure(replay(withFinish(normal)))).message, /valid JSON/);
  for (const change of [
    (params) => normal(params, { run_id: "other" }),
    (params) => normal({ ...params, node: "other" }),
    (params) => normal({ ...params, namespace: [] }),
  ]) {
    assert.match((await failure(replay(withFinish(change)))).message, /ended inside a tool call/);
  }
});

scenario("event guard: an unknown finish, no finish and a count at the limit throw", async () => {
  const watch = async (reply) => {
    const run = await rig([reply, DONE], { middleware: [] }).agent.streamEvents(QUESTION, { version: "v3" });
    return Array.fromAsync(guardEvents(run, { limit: 100 }));
  };
  const unhandled = [];
  process.on("unhandledRejection", (error) => unhandled.push(error));
  assert.match((await failure(watch({ ...WHOLE, finish: "server_timeout" }))).message, /server_timeout/);
  assert.match((await failure(watch({ text: "I will" }))).message, /no finish reason/);
  assert.match((await failure(watch({ ...WHOLE, count: 100 }))).message, /all 100 tokens/);
  await watch({ ...WHOLE, count: 99 });
  await new Promise(setImmediate);
  assert.deepEqual(unhandled, []);
});

scenario("event guard: a message that a node made passes", async () => {
  const graph = new StateGraph(MessagesAnnotation).addNode("greet", () => ({ messages: [new AIMessage("Hello.")] }));
  const run = await graph.addEdge(START, "greet").compile().streamEvents(QUESTION, { version: "v3" });
  assert.ok((await replay(run)).some(isFinish));
});

export async function run(trial) {
  const { results: path, ...settings } = trial.settings;
  const agent = createDeepAgent({ model: await models.bedrock({ ...trial, settings }) });
  const events = await Array.fromAsync(await agent.streamEvents(QUESTION, { version: "v3" }));
  if (!events.some(({ params }) => params.data.reason === "length")) return; // the control
  recorded = events;
  const results = {};
  for (const [name, body] of scenarios) {
    const { promise: hung, resolve } = Promise.withResolvers();
    const timer = setTimeout(resolve, 30_000, "it hung");
    results[name] = await Promise.race([body().then(() => "passed", inspect), hung]);
    clearTimeout(timer); // or the bench would wait for it
  }
  writeFileSync(path, JSON.stringify(results));
}
