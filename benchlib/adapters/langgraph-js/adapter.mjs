import { BaseLanguageModel } from "@langchain/core/language_models/base";
import { tool } from "@langchain/core/tools";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { z } from "zod";

export async function run(trial, build = createReactAgent) {
  const { getNumTokens, ...settings } = trial.settings;
  BaseLanguageModel.prototype.getNumTokens = async () => getNumTokens;
  const llm = new ChatOpenAI({
    model: "gpt-4o-mini",
    apiKey: trial.apiKey,
    configuration: { baseURL: trial.baseUrl },
    useResponsesApi: trial.wire === "responses",
    ...settings,
  });
  const { name, description, schema, run } = trial.tool;
  const agent = build({ llm, tools: [tool(run, { name, description, schema: schema(z) })] });
  const last = (await agent.invoke({ messages: [{ role: "user", content: trial.prompt }] })).messages.at(-1);
  return { answer: last.text, hints: last.invalid_tool_calls?.map(() => "invalid_tool_calls") };
}
