import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

import { modelFor } from "./providers.mjs";

export async function run(trial) {
  const { name, description, schema, run: execute } = trial.tool;
  const call = {
    model: modelFor(trial),
    prompt: trial.prompt,
    tools: { [name]: tool({ description, inputSchema: schema(z), execute }) },
    stopWhen: stepCountIs(5),
  };
  // A stream reports a failed run to onError instead of throwing.
  const errors = [];
  const onError = ({ error }) => errors.push(error?.message ?? JSON.stringify(error));
  const result = trial.style === "generate" ? await generateText(call) : streamText({ ...call, onError });
  const answer = await result.text;
  return { answer, status: [await result.finishReason, ...errors].join(": ") };
}
