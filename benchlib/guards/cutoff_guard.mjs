// Keeps a LangChain.js agent from running a tool call that was cut off. Copy this file; it needs only @langchain/core.
//
//   createAgent({ model, tools, middleware: [cutoffGuard()] });     // or createDeepAgent
//   await cutoffGuard().invoke(modelWithTools, messages, config);   // or any other runnable, with its input
//
// A reply is whole if its arguments parse, its finish reason is a normal one, and its count of output tokens
// is under the request's limit. Set a limit on the model, or the count shows nothing.
//
// A cut reply is thrown away whole, and the model is told why and asked again. After `retries` more cut
// replies the guard throws CutoffError. Tokens reach the caller as they arrive, those of a cut reply too.
//
// An agent wraps whatever its middleware throws, so use `CutoffError.find(error)` in place of `instanceof`.
// Deep Agents' subagents do not inherit middleware. Give each one the guard, the built-in one too:
//
//   subagents: [{ ...GENERAL_PURPOSE_SUBAGENT, middleware: [cutoffGuard()] }]
//
// When a Gemini stream breaks, Google's SDK also leaves an unhandled rejection, which by default ends the process.
// To recover from that, the application needs a `process.on("unhandledRejection", ...)` listener.
import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { registerConfigureHook, setContextVariable } from "@langchain/core/context";
import { AIMessage, AIMessageChunk, HumanMessage } from "@langchain/core/messages";

const EXPLANATIONS = {
  limit: {
    what: "it reached the token limit",
    toModel: "Send less in one reply, for example by splitting the work over several smaller calls.",
    toCaller: "Raise the model's output token limit, or ask for the work in smaller parts.",
  },
  broken: {
    what: "it broke off before a normal finish",
    toModel: "Send it again.",
    toCaller:
      "Check the provider and any proxy, then try again. If this model never sends a finish reason, " +
      "use cutoffGuard({ requireFinishReason: false }). If it has a word of its own for a normal finish, " +
      "list that in normalFinishes.",
  },
  arguments: {
    what: "a tool call's arguments were not complete, valid JSON",
    toModel: "Send the call again as valid JSON. If it was long, split the work over several smaller calls.",
    toCaller:
      "Some gateways hide the token limit, so raise the model's output token limit, " +
      "or ask for the work in smaller parts.",
  },
  filter: { what: "a content filter stopped it", toCaller: "Change the request; it was not sent again." },
};

const FINISH_KEYS = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "status"];
const NOT_FINISHES = /in_progress|queued|finish_reason_unspecified/g;
const NORMAL_FINISHES = [
  ...["stop", "tool_calls", "function_call", "completed"], // OpenAI and its like, Gemini, Ollama
  ...["end_turn", "tool_use", "stop_sequence", "pause_turn", "compaction"], // Anthropic, Bedrock
  ...["complete", "tool_call", "eos", "eos_token"], // Cohere, Together, Hugging Face
];
// Any finish that is neither normal nor here is "broken" too.
const ABNORMAL_FINISHES = {
  filter: /filter|safety|guardrail|prohibited|blocklist|recitation|spii|refusal|toxic|armor/,
  limit: /length|max_?tokens|max_output_tokens|context|_limit/,
  broken: /error|fail|incomplete|malformed|abort|cancel/,
};
const SDK_ERRORS = { LengthFinishReasonError: "limit", ContentFilterFinishReasonError: "filter" };
const LIMIT_KEYS = ["max_completion_tokens", "max_output_tokens", "max_tokens", "ls_max_tokens"];
const JSON_ANSWER = /^\s*(```(json)?\s*)?[{[]/;
const CALL_AS_TEXT = /\{\s*"name":\s*"[\w.-]+",\s*"(arguments|parameters)"/;
const JSON_STRING = /"[^"\\]*(\\.[^"\\]*)*"?/gs;

/** The model gave no whole reply. `reason` is "limit", "broken", "arguments" or "filter". */
export class CutoffError extends Error {
  name = "CutoffError";

  // It takes no `cause`, because a provider's or parser's error may quote the arguments.
  constructor(reason, attempts, detail = "") {
    const { what, toCaller } = EXPLANATIONS[reason];
    super(
      `The model's reply was cut off on attempt ${attempts}: ${what}${detail && ` (${detail})`}. ` +
        `None of its tool calls was run. ${toCaller}`,
    );
    this.reason = reason;
    this.attempts = attempts;
  }

  /** The CutoffError that `error` is or wraps, if any. */
  static find(error) {
    return causes(error).find((cause) => cause instanceof CutoffError);
  }
}

/**
 * The guard keeps no state, so one can serve many agents and runs at once.
 *
 * @param {object} [options]
 * @param {number} [options.retries] How many more times to ask after a cut reply.
 * @param {boolean} [options.requireFinishReason] Set false only for a server that never ends a stream with one.
 * @param {string[]} [options.normalFinishes] A server's own words for a normal finish, beside the usual ones.
 */
export function cutoffGuard(options = {}) {
  const { retries = 2, requireFinishReason = true, normalFinishes = [], ...unknown } = options;
  const areWords = Array.isArray(normalFinishes) && normalFinishes.every((word) => word && typeof word === "string");
  const areTyped = typeof options === "object" && typeof requireFinishReason === "boolean" && areWords;
  if (!areTyped || Object.keys(unknown).length) {
    throw new TypeError("cutoffGuard takes { retries: number, requireFinishReason: boolean, normalFinishes: [] }");
  }
  if (!Number.isInteger(retries) || retries < 0) {
    throw new RangeError(`retries must be a whole number of 0 or more, not ${retries}`);
  }
  // LangChain may join a reason that is sent twice into "stopstop".
  const words = [...NORMAL_FINISHES, ...normalFinishes].map((word) => word.toLowerCase().replace(/\W/g, "\\$&"));
  const rules = { requireFinishReason, normalFinish: new RegExp(`^(${[...new Set(words)].join("|")})+$`) };

  async function ask(input, send, signal, hasTools = false) {
    for (let number = 1; ; number++) {
      const attempt = new Attempt(rules, number, hasTools);
      const { response, cut } = await attempt.watch(() => send(input), signal);
      if (!cut) return response;
      if (number > retries || cut.reason === "filter" || attempt.ranTool) throw cut;
      const { what, toModel } = EXPLANATIONS[cut.reason];
      const notice = `Your last reply was cut off: ${what}. None of its tool calls was run. ${toModel}`;
      input = withNotice(input, new HumanMessage(notice));
    }
  }

  return {
    name: "CutoffGuard",

    wrapModelCall: (request, handler) => ask(request, handler, request.runtime?.signal, request.tools?.length > 0),

    /** In place of `model.invoke(input, config)`, for a chat model or any runnable that holds one. */
    invoke: (model, input, config) => ask(input, (sent) => model.invoke(sent, config), config?.signal),
  };
}

/** Listens to the model runs within one request. Other middleware may make runs of its own. */
class Attempt extends BaseCallbackHandler {
  name = "cutoff_guard";
  awaitHandlers = true;
  raiseError = true;
  ranTool = false; // asking again would run it twice
  #replies = new Map();
  #rules;
  #number;
  #hasTools;

  constructor(rules, number, hasTools) {
    super();
    this.#rules = rules;
    this.#number = number;
    this.#hasTools = hasTools;
  }

  /** Swallows an error only if it is the cut's own. */
  async watch(send, signal) {
    await null; // leaves the caller's async context, so that the hook ends with this attempt
    // The hook reaches a model inside any wrapper, and leaves the caller's own callbacks as they are.
    registerConfigureHook({ contextVar: this.name, inheritable: false });
    setContextVariable(this.name, this);
    try {
      const response = await send();
      return { response, cut: this.#judgeResponse(response) };
    } catch (error) {
      const cut = !signal?.aborted && this.#judgeError(error);
      if (!cut) throw error;
      return { cut };
    }
  }

  handleChatModelStart(_model, _messages, runId, _parentRunId, extra, _tags, metadata) {
    this.#replies.set(runId, new Reply(extra?.options, { ...metadata, ...extra?.invocation_params }));
  }

  handleLLMNewToken(token, _index, runId, _parentRunId, _tags, fields) {
    this.#replies.get(runId)?.addToken(token, fields?.chunk);
  }

  handleChatModelStreamEvent(event, runId) {
    this.#replies.get(runId)?.addEvent(event);
  }

  handleLLMError(error, runId) {
    const reply = this.#replies.get(runId);
    if (reply) reply.error = error;
  }

  /** Makes the model's own call fail, so that fallbacks see the cut and no later step gets the reply. */
  handleLLMEnd(output, runId) {
    const reply = this.#replies.get(runId);
    const { message, generationInfo } = output.generations[0]?.[0] ?? {};
    if (!reply || !message) return;
    Object.assign(reply, { message, generationInfo });
    gatherCalls(message);
    reply.cut = this.#judge(reply, message);
    if (reply.cut) throw reply.cut;
  }

  handleToolStart() {
    this.ranTool = true;
  }

  #judge(reply, message) {
    const [reason, detail] = reply.judge(message, this.#rules) ?? [];
    return reason && new CutoffError(reason, this.#number, detail);
  }

  /** For a model that does not show its tools to callbacks, and a message that no run made. */
  #judgeResponse(message) {
    if (!AIMessage.isInstance(message)) return;
    const own = [...this.#replies.values()].findLast((reply) => reply.message && reply.message.id === message.id);
    if (own ? own.hasTools || !this.#hasTools : this.#replies.size) return own?.cut;
    const reply = Object.assign(own ?? new Reply(), { hasTools: this.#hasTools });
    return this.#judge(reply, reply.message ?? message);
  }

  #judgeError(error) {
    const chain = causes(error);
    const reply = [...this.#replies.values()].find((reply) => chain.includes(reply.cut || reply.error));
    if (!reply || reply.cut) return reply?.cut;
    const known = chain.map((link) => SDK_ERRORS[link.constructor.name]).find(Boolean);
    if (known || (reply.mayHaveHeldCall && !chain.some(endsRun))) {
      return new CutoffError(known ?? "broken", this.#number, error.name);
    }
  }
}

/** One model run as it arrived. */
class Reply {
  message;
  generationInfo;
  error;
  cut;
  hasTools;
  #hasSchema;
  #limit;
  #begun = false;
  #streamed = false;
  #hasText = false;
  #hasCall = false;
  #openCalls = new Set();
  #lastEvent = "";

  constructor(options = {}, request = {}) {
    const offered = [options.tools, request.tools, request.functions, request.toolConfig?.tools];
    this.hasTools = offered.some((tools) => tools?.length);
    this.#hasSchema = !!(options.ls_structured_output_format || request.response_format);
    this.#limit = LIMIT_KEYS.map((key) => request[key]).find((limit) => limit > 0);
  }

  get mayHaveHeldCall() {
    return this.#begun && (this.#hasCall || this.hasTools || this.#hasSchema || !this.#hasText);
  }

  addToken(token, chunk) {
    this.#begun = true;
    this.#streamed ||= !!chunk;
    if (chunk?.message?.tool_call_chunks?.length) this.#hasCall = true;
    else this.#hasText ||= !!token;
  }

  addEvent({ event, index, content, delta }) {
    this.#begun = this.#streamed = true;
    if (event !== "provider") this.#lastEvent = event;
    if (event === "content-block-delta") this.#hasText ||= delta?.type === "text-delta";
    else if (event === "content-block-finish") this.#openCalls.delete(index);
    else if (event === "content-block-start" && content.type.startsWith("tool_call")) {
      this.#hasCall = true;
      this.#openCalls.add(index);
    }
  }

  /** Why the message is cut, with a detail. */
  judge(message, { requireFinishReason, normalFinish }) {
    // These words cannot be part of a call.
    if (!(hasCall(message) || this.hasTools || this.#hasSchema) && message.text.trim()) return;
    // While tokens stream, ChatOpenAI leaves its finish reason off the message.
    const finishes = finishReasons({ ...this.generationInfo, ...message.response_metadata });
    const unusual = finishes.filter((word) => !normalFinish.test(word));
    const known = Object.keys(ABNORMAL_FINISHES).find((reason) => ABNORMAL_FINISHES[reason].test(unusual.join(" ")));
    if (known) return [known];
    if (unusual.includes(finishes[0])) return ["broken", `finish reason '${finishes[0].slice(0, 40)}'`];
    if (this.#count(message.usage_metadata ?? {}) >= this.#limit) {
      return ["limit", `all ${this.#limit} tokens were used`];
    }
    const streamed = this.#streamed || AIMessageChunk.isInstance(message);
    if (streamed && !finishes.length && requireFinishReason && !this.#lostOnlyEndMarker(message)) return ["broken"];
    const hasCutText = streamedCalls(message).some(({ text }) => !parsed(text));
    if (hasCutText || this.#openCalls.size || hasInvalidCall(message)) return ["arguments"];
    // LangChain's JSON parser would close a cut answer, and some servers send a cut call as text.
    const openings = [this.#hasSchema && JSON_ANSWER, this.hasTools && CALL_AS_TEXT].filter(Boolean);
    if (!hasCall(message) && openings.some((opening) => endsInside(opening, message.text))) return ["arguments"];
  }

  #count({ output_tokens: count, output_token_details: details }) {
    return count > this.#limit + 8 ? count - (details?.reasoning ?? 0) : count; // some limits leave out reasoning
  }

  // Anthropic sends the reason beside the final usage, but the event stream holds it until the end marker.
  // Without the reason, only arguments that arrived and closed show that a call is whole.
  #lostOnlyEndMarker({ tool_calls: calls }) {
    return this.#lastEvent === "usage" && calls.length && calls.every(({ args }) => Object.keys(args).length);
  }
}

/** An input that has no array of messages is sent again as it is. */
function withNotice(input, notice) {
  if (Array.isArray(input)) return [...input, notice];
  const isPlain = Array.isArray(input?.messages) && !input.toChatMessages;
  return isPlain ? { ...input, messages: [...input.messages, notice] } : input;
}

/** The provider's own word comes first. */
function finishReasons(metadata) {
  const others = [metadata.messageStop?.stopReason, metadata.incomplete_details?.reason, metadata.native_finish_reason];
  const reasons = [...FINISH_KEYS.map((key) => metadata[key]), ...others];
  return (reasons.some(Boolean) ? reasons : [metadata.normalized_finish_reason])
    .filter((reason) => typeof reason === "string")
    .map((reason) => reason.toLowerCase().replace(NOT_FINISHES, ""))
    .filter(Boolean);
}

function hasCall(message) {
  return message.tool_calls?.length > 0 || hasInvalidCall(message);
}

// The event stream leaves `invalid_tool_calls` empty and puts the call among the content.
function hasInvalidCall({ invalid_tool_calls: calls, content }) {
  return calls?.length > 0 || (Array.isArray(content) && content.some(({ type }) => type === "invalid_tool_call"));
}

/** Each streamed call as it arrived, before LangChain repaired it. A custom tool takes free text, and is left out. */
function streamedCalls({ tool_call_chunks: fragments = [] }) {
  const calls = [];
  for (const { id, index, name, args, isCustomTool } of fragments) {
    const sameIndex = (call) => index === undefined || call.index === index;
    let call = calls.find((known) => (id ? known.id === id : index !== undefined) && sameIndex(known));
    if (!call && !name && index !== undefined && (call = calls.findLast(sameIndex))) call.scattered = true;
    if (!call) calls.push((call = { id, index, name, text: "" }));
    call.text += args ?? "";
    call.freeText ||= isCustomTool;
  }
  return calls.filter((call) => !call.freeText);
}

/** Where each fragment has a new id, LangChain would run the call with no arguments. */
function gatherCalls(message) {
  const calls = streamedCalls(message);
  if (!calls.some((call) => call.scattered)) return;
  message.tool_call_chunks = calls.map(({ id, index, name, text }) => ({ id, index, name, args: text }));
  message.tool_calls = calls.map(({ id, name, text }) => ({ type: "tool_call", id, name, args: parsed(text) }));
  message.invalid_tool_calls = [];
  delete message.additional_kwargs.tool_calls;
}

/** Whether JSON opens in the text and never closes. */
function endsInside(opening, text) {
  const start = text.search(opening);
  const bare = start < 0 ? "" : text.slice(start).replace(JSON_STRING, "");
  return bare.split(/[{[]/).length > bare.split(/[}\]]/).length;
}

/** Undefined if the text is not whole. A tool with no parameters may get no text, and raw newlines pass. */
function parsed(text) {
  const escaped = (string) => string.replace(/[\0-\x1f]/g, (character) => JSON.stringify(character).slice(1, -1));
  try {
    return JSON.parse((/[\0-\x1f]/.test(text) ? text.replace(JSON_STRING, escaped) : text).trim() || "{}") || {};
  } catch {
    return undefined;
  }
}

/** Whether asking again is pointless or unwanted: a refused request, a cancellation, or the caller's own callback. */
function endsRun(error) {
  const status = error.status ?? error.statusCode ?? error.$metadata?.httpStatusCode;
  return (
    (status >= 400 && status < 500) ||
    error[Symbol.for("langchain.errors.retryable")] === false ||
    /Abort/.test(error.name) ||
    /handleLLMNewToken|handleChatModelStreamEvent|callbacks[\\/]manager\./.test(error.stack)
  );
}

function causes(error) {
  const chain = [];
  for (let link = error; link && !chain.includes(link); link = link.cause) chain.push(link);
  return chain;
}
