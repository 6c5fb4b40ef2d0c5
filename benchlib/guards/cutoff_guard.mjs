// Keeps a LangChain.js agent from running a tool call that was cut off. Copy this file; it needs only @langchain/core.
//
//   createAgent({ model, tools, middleware: [cutoffGuard()] });     // or createDeepAgent
//   await cutoffGuard().invoke(modelWithTools, messages, config);   // in a node of a plain LangGraph graph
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
      "use cutoffGuard({ requireFinishReason: false }).",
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

const FINISH_KEYS = [
  "finish_reason",
  "normalized_finish_reason",
  "finishReason",
  "stop_reason",
  "stopReason",
  "done_reason",
  "status",
];
// Searched for, not compared: LangChain may join a reason that is sent twice into "lengthlength".
const ABNORMAL_FINISHES = {
  filter: /filter|safety|guardrail|prohibited|blocklist|recitation|spii|refusal/,
  limit: /length|max_tokens|max_output_tokens|context/,
  broken: /error|fail|incomplete|malformed|abort|cancel|unexpected_tool_call/,
};
const NOT_FINISHES = ["", "in_progress", "queued", "finish_reason_unspecified"];

/** The model gave no whole reply. `reason` is "limit", "broken", "arguments" or "filter". */
export class CutoffError extends Error {
  name = "CutoffError";

  // It takes no `cause`, because a provider's or parser's error may quote the arguments.
  constructor(reason, attempts, errorName = "") {
    const { what, toCaller } = EXPLANATIONS[reason];
    super(
      `The model's reply was cut off on attempt ${attempts}: ${what}${errorName && ` (${errorName})`}. ` +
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
 */
export function cutoffGuard(options = {}) {
  const { retries = 2, requireFinishReason = true, ...unknown } = options;
  if (typeof options !== "object" || Object.keys(unknown).length || typeof requireFinishReason !== "boolean") {
    throw new TypeError("cutoffGuard takes { retries: number, requireFinishReason: boolean }");
  }
  if (!Number.isInteger(retries) || retries < 0) {
    throw new RangeError(`retries must be a whole number of 0 or more, not ${retries}`);
  }

  async function ask(messages, send, { signal, structured }) {
    const notices = [];
    for (;;) {
      const attempt = new Attempt(requireFinishReason, structured);
      const { response, cut, errorName } = await attempt.watch(() => send([...messages, ...notices]), signal);
      if (!cut) return response;
      if (notices.length === retries || cut === "filter") throw new CutoffError(cut, notices.length + 1, errorName);
      const { what, toModel } = EXPLANATIONS[cut];
      notices.push(
        new HumanMessage(`Your last reply was cut off: ${what}. None of its tool calls was run. ${toModel}`),
      );
    }
  }

  return {
    name: "CutoffGuard",

    wrapModelCall(request, handler) {
      const send = (messages) => handler({ ...request, messages });
      return ask(request.messages, send, { signal: request.runtime?.signal, structured: !!request.responseFormat });
    },

    /** In place of `model.invoke(messages, config)`. */
    async invoke(model, messages, config) {
      if (!Array.isArray(messages)) throw new TypeError("cutoffGuard().invoke takes a model and an array of messages");
      const response = await ask(messages, (all) => model.invoke(all, config), { signal: config?.signal });
      if (AIMessage.isInstance(response)) return response;
      throw new TypeError("cutoffGuard().invoke needs a chat model that returns an AIMessage; use bindTools()");
    },
  };
}

/** Listens to the model runs within one request. Other middleware may make runs of its own. */
class Attempt extends BaseCallbackHandler {
  name = `cutoff_guard_${crypto.randomUUID()}`; // LangChain keeps one handler of each name
  awaitHandlers = true;
  #replies = new Map();
  #requireFinishReason;
  #structured;

  constructor(requireFinishReason, structured) {
    super();
    this.#requireFinishReason = requireFinishReason;
    this.#structured = structured;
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
      return { cut, errorName: error.name };
    }
  }

  handleChatModelStart(_model, _messages, runId) {
    this.#replies.set(runId, new Reply());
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

  handleLLMEnd(output, runId) {
    const reply = this.#replies.get(runId);
    const { message, generationInfo } = output.generations[0]?.[0] ?? {};
    if (!reply || !message) return;
    reply.message = message;
    reply.cut = reply.judge(message, this.#requireFinishReason, generationInfo);
    // An agent queues a structured-output call that fails its schema for the history, before middleware sees it.
    if (reply.cut && this.#structured) message.tool_calls = [];
  }

  #judgeResponse(response) {
    const message = [response, ...(response?.messages ?? [])].find((item) => AIMessage.isInstance(item));
    if (!message) return "";
    const replies = [...this.#replies.values()].filter((reply) => reply.message);
    const own = replies.findLast((reply) => reply.message.id === message.id);
    if (own) return own.cut;
    // Other middleware made or rebuilt this message, so the last reply stands in for the text of its calls.
    return new Reply().judge(message, this.#requireFinishReason) || (hasCall(message) && replies.at(-1)?.cut);
  }

  #judgeError(error) {
    const chain = causes(error);
    const last = [...this.#replies.values()].at(-1);
    if (chain.includes(last?.error)) return last.mayHaveHeldCall && !chain.some(endsRun) ? "broken" : "";
    return this.#structured && chain.some(isUnparsedOutput) ? last?.cut : "";
  }
}

/** One model run as it arrived. */
class Reply {
  message;
  error;
  cut = "";
  #begun = false;
  #streamed = false;
  #hasText = false;
  #hasCall = false;
  #openCalls = new Set();
  #lastEvent = "";

  get mayHaveHeldCall() {
    return this.#begun && (this.#hasCall || !this.#hasText);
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

  /** Why the message is cut, or "". */
  judge(message, requireFinishReason, generationInfo) {
    // While tokens stream, ChatOpenAI leaves its finish reason off the message.
    const finish = finishReasons({ ...generationInfo, ...message.response_metadata });
    const hasWords = message.text.trim() || message.additional_kwargs?.refusal;
    // An answer in words is not a cut call, even when it is cut.
    if (hasWords && !hasCall(message) && !finish.includes("malformed")) return "";
    const abnormal = Object.keys(ABNORMAL_FINISHES).find((reason) => ABNORMAL_FINISHES[reason].test(finish));
    if (abnormal) return abnormal;
    const streamed = this.#streamed || AIMessageChunk.isInstance(message);
    if (streamed && !finish && requireFinishReason && !this.#lostOnlyEndMarker(message)) return "broken";
    const whole = !this.#openCalls.size && !hasInvalidCall(message) && rawArguments(message).every(isWhole);
    return whole ? "" : "arguments";
  }

  // Anthropic sends the reason beside the final usage, but the event stream holds it until the end marker.
  // Without the reason, only arguments that arrived and closed show that a call is whole.
  #lostOnlyEndMarker({ tool_calls: calls }) {
    return this.#lastEvent === "usage" && calls.length && calls.every(({ args }) => Object.keys(args).length);
  }
}

function finishReasons(metadata) {
  const nested = [metadata.incomplete_details?.reason, metadata.messageStop?.stopReason];
  return [...FINISH_KEYS.map((key) => metadata[key]), ...nested]
    .filter((reason) => typeof reason === "string")
    .map((reason) => reason.toLowerCase())
    .filter((reason) => !NOT_FINISHES.includes(reason))
    .join(" ");
}

function hasCall(message) {
  return message.tool_calls?.length > 0 || hasInvalidCall(message);
}

// The event stream leaves `invalid_tool_calls` empty and puts the call among the content.
function hasInvalidCall({ invalid_tool_calls: calls, content }) {
  return calls?.length > 0 || (Array.isArray(content) && content.some(({ type }) => type === "invalid_tool_call"));
}

/** The text of each streamed call, before LangChain repaired it. A custom tool takes free text, and is left out. */
function rawArguments({ tool_call_chunks: fragments = [] }) {
  const calls = [];
  for (const { id, index, args, isCustomTool } of fragments) {
    const sameIndex = (call) => index === undefined || call.index === index;
    let call = calls.find((known) => (id ? known.id === id : index !== undefined) && sameIndex(known));
    if (!call) calls.push((call = { id, index, text: "" }));
    call.text += args ?? "";
    call.freeText ||= isCustomTool;
  }
  return calls.filter((call) => !call.freeText).map((call) => call.text);
}

function isWhole(text) {
  try {
    // A tool with no parameters may get no text. Raw newlines pass, as they do in LangChain.
    JSON.parse(text.trim().replace(/[\0-\x1f]/g, " ") || "{}");
    return true;
  } catch {
    return false;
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

function isUnparsedOutput(error) {
  return error.constructor.name === "StructuredOutputParsingError";
}

function causes(error) {
  const chain = [];
  for (let link = error; link && !chain.includes(link); link = link.cause) chain.push(link);
  return chain;
}
