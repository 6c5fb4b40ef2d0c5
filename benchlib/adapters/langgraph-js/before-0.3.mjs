import { HumanMessage } from "@langchain/core/messages";
import { DynamicStructuredTool } from "@langchain/core/tools";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { z } from "zod";

export async function run(trial) {
  const { getNumTokens, ...settings } = trial.settings;
  ChatOpenAI.prototype.getNumTokens = async () => getNumTokens;
  const llm = new ChatOpenAI({
    model: "gpt-4o-mini",
    apiKey: trial.apiKey,
    configuration: { baseURL: trial.baseUrl },
    useResponsesApi: trial.wire === "responses",
    ...settings,
  });
  const { name, description, schema, run: func } = trial.tool;
  const tools = [new DynamicStructuredTool({ name, description, schema: schema(z), func })];
  const state = await createReactAgent({ llm, tools }).invoke({ messages: [new HumanMessage(trial.prompt)] });
  return { answer: state.messages.at(-1).content, returned: state };
}
