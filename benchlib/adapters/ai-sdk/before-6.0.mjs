import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

import { modelFor } from "./providers.mjs";

export async function run(trial) {
  const { name, description, schema, run: execute } = trial.tool;
  const call = {
    model: await modelFor(trial),
    prompt: trial.prompt,
    tools: { [name]: tool({ description, inputSchema: schema(z), execute }) },
    stopWhen: stepCountIs(5),
  };
  const result = trial.style === "generate" ? await generateText(call) : streamText(call);
  // In 5.0.0, waiting for the text does not start the stream.
  if (trial.style === "stream") await result.consumeStream();
  const answer = await result.text;
  return { answer, returned: { finishReason: await result.finishReason, steps: await result.steps } };
}
