import { generateText, streamText, tool } from "ai";
import { z } from "zod";

import { modelFor } from "./providers.mjs";

export async function run(trial) {
  const { name, description, schema, run: execute } = trial.tool;
  const call = {
    model: await modelFor(trial),
    prompt: trial.prompt,
    tools: { [name]: tool({ description, parameters: schema(z), execute }) },
    maxSteps: 5,
  };
  if (trial.style === "generate") {
    const { text, finishReason, steps } = await generateText(call);
    return { answer: text, returned: { finishReason, steps } };
  }
  // After a failed stream, the result's promises never settle.
  let answer = "";
  for await (const text of (await streamText(call)).textStream) answer += text;
  return { answer };
}
