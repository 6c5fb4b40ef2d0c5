import { createAgent, tool } from "langchain";
import { z } from "zod";

import { models } from "./models.mjs";
import { consume } from "./styles.mjs";

export async function run(trial, options = {}) {
  const { name, description, schema, run } = trial.tool;
  const tools = [tool(run, { name, description, schema: schema(z) })];
  return consume(createAgent({ model: await models[trial.wire](trial), tools, ...options }), trial);
}
