// Turns a tool call that the token limit cut, and that the v3 event stream drops in silence, into an error.
// Copy this file; it has no dependencies.
//
//   const run = await agent.streamEvents(input, { version: "v3" });
//   for await (const event of guardEvents(run)) { ... }
//
// It throws only when one model run has both an invalid call and the finish reason "length". It misses dropped
// streams and mislabelled cuts, and it only watches: cutoff_guard.mjs covers those and keeps calls from running.
// The rule is Geonwoo Jeong's, from https://github.com/langchain-ai/openwiki/issues/458.

export class TruncatedToolCallError extends Error {
  name = "TruncatedToolCallError";

  constructor() {
    super(
      "The model reached its output token limit in the middle of a tool call, so that call was not run. " +
        "Raise the limit, or ask for the work in smaller parts.",
    );
  }
}

/** Passes each event on. The error is thrown inside the caller's loop, so the caller's own clean-up runs. */
export async function* guardEvents(events) {
  const runsWithInvalidCall = new Set();
  for await (const event of events) {
    if (event.method === "messages") {
      const { namespace, node, data } = event.params;
      const run = () => JSON.stringify([namespace, node, data.run_id]);
      if (data.event === "content-block-finish" && data.content.type === "invalid_tool_call") {
        runsWithInvalidCall.add(run());
      } else if (data.event === "message-finish" && runsWithInvalidCall.delete(run()) && data.reason === "length") {
        throw new TruncatedToolCallError();
      }
    }
    yield event;
  }
}
