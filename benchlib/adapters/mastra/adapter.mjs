import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { z } from "zod";

import { modelFor } from "./providers.mjs";

export async function run(trial) {
  const { name: id, description, schema, run: execute } = trial.tool;
  // Given an address, Mastra's own model router speaks only OpenAI's formats.
  const routed = { id: "openai/gpt-4o-mini", url: trial.baseUrl, apiKey: trial.apiKey };
  const models = { chat: routed, responses: { ...routed, api: "responses" } };
  const agent = new Agent({
    id: "writer",
    name: "Writer",
    instructions: "You write reports.",
    model: models[trial.wire] ?? (await modelFor(trial)),
    tools: { [id]: createTool({ id, description, inputSchema: schema(z), execute }) },
  });
  const result = await agent[trial.style](trial.prompt);
  const output = trial.style === "stream" ? await result.getFullOutput() : result;
  return { answer: output.text, returned: output };
}
