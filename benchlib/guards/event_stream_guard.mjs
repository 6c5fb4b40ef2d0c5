// Throws when a v3 event stream shows a model's reply cut off. Copy this file; it has no dependencies.
//
//   const run = await agent.streamEvents(input, { version: "v3" });
//   for await (const event of guardEvents(run, { limit: model.maxTokens })) { ... }
//
// Left alone, LangChain ends such a run as a success. Events do not say whether tools were offered, so a cut answer
// in words throws too. It widens a design of Geonwoo Jeong's, from https://github.com/langchain-ai/openwiki/issues/458.
// cutoff_guard.mjs works however the agent is run, and retries.

const NORMAL_FINISH =
  /^(stop|tool_calls|function_call|completed|end_turn|tool_use|stop_sequence|pause_turn|compaction|complete|tool_call|eos|eos_token)+$/i;

export class TruncatedToolCallError extends Error {
  name = "TruncatedToolCallError";

  constructor(sign) {
    super(
      `The model's reply was cut off: ${sign}. The usual cause is the output token limit. ` +
        "Raise the limit, or ask for the work in smaller parts.",
    );
  }
}

/**
 * Passes each event on. The error is thrown inside the caller's loop, so the caller's own clean-up runs.
 * `limit` is the model's limit on output tokens, which events do not carry.
 */
export async function* guardEvents(events, { limit } = {}) {
  const unfinishedCalls = new Map(); // by model run, the indexes of calls that have not closed as valid ones
  const stop = (sign) => {
    const error = new TruncatedToolCallError(sign);
    events.abort?.(error); // the agent runs ahead of the loop, and may already have started a valid call
    throw error;
  };
  for await (const event of events) {
    if (event.method === "messages") {
      const { namespace, node, data } = event.params;
      if (data.event !== "content-block-delta") {
        const run = JSON.stringify([namespace, node, data.run_id]);
        const calls = unfinishedCalls.get(run) ?? new Set();
        if (data.event === "content-block-finish" && data.content.type === "tool_call") calls.delete(data.index);
        else if (/^(invalid_)?tool_call/.test(data.content?.type)) calls.add(data.index);
        const sign = data.event === "message-finish" && signOfCut(data, calls.size, limit);
        if (sign) stop(sign);
        if (calls.size) unfinishedCalls.set(run, calls);
        else unfinishedCalls.delete(run);
      }
    }
    yield event;
  }
  if (unfinishedCalls.size) stop("it ended inside a tool call");
}

function signOfCut({ finishReason, reason, usage, responseMetadata: metadata }, hasUnfinishedCall, limit) {
  const finish = finishReason ?? reason ?? metadata?.finish_reason ?? metadata?.stop_reason ?? metadata?.stopReason;
  // A message that a node made has metadata that names no provider, and needs no reason.
  if (!finish && (!metadata || metadata.model_provider)) return "it had no finish reason";
  if (finish && !NORMAL_FINISH.test(finish)) return `its finish reason was '${finish.slice(0, 40)}'`;
  if (limit > 0 && usage?.output_tokens >= limit) return `it used all ${limit} tokens`;
  if (hasUnfinishedCall) return "a tool call's arguments were not complete, valid JSON";
}
