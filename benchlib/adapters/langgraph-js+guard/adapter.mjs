import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";

import * as base from "./base.mjs";
import { cutoffGuard } from "./cutoff_guard.mjs";

function graph({ llm, tools }) {
  const model = llm.bindTools(tools);
  return new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }, config) => ({
      messages: [await cutoffGuard().invoke(model, messages, config)],
    }))
    .addNode("tools", new ToolNode(tools))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition)
    .addEdge("tools", "model")
    .compile();
}

export const run = (trial) => base.run(trial, graph);
