import { Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, run as runAgent, tool } from "@openai/agents";
import OpenAI from "openai";
import { z } from "zod";

const MODELS = { chat: OpenAIChatCompletionsModel, responses: OpenAIResponsesModel };

export async function run(trial) {
  const { name, description, schema, run: execute } = trial.tool;
  const client = new OpenAI({ baseURL: trial.baseUrl, apiKey: trial.apiKey });
  const agent = new Agent({
    name: "writer",
    model: new MODELS[trial.wire](client, "gpt-4o-mini"),
    tools: [tool({ name, description, parameters: schema(z), execute })],
  });
  const stream = trial.style === "stream";
  const result = await runAgent(agent, trial.prompt, { stream });
  if (stream) {
    for await (const _ of result);
    await result.completed;
  }
  return { answer: result.finalOutput, returned: { newItems: result.newItems, rawResponses: result.rawResponses } };
}
