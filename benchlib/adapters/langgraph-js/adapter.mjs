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
  const state = await agent.invoke({ messages: [{ role: "user", content: trial.prompt }] });
  return { answer: state.messages.at(-1).text, returned: state };
}
