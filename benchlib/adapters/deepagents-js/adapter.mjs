import { createDeepAgent, FilesystemBackend } from "deepagents";
import { tool } from "langchain";
import { z } from "zod";

import { models } from "./models.mjs";
import { consume } from "./styles.mjs";

export async function run(trial, { watch, ...options } = {}) {
  const backend = new FilesystemBackend({ rootDir: trial.folder, virtualMode: true });
  const { name, description, schema, run } = trial.tool;
  const tools = trial.ownTool ? [] : [tool(run, { name, description, schema: schema(z) })];
  const agent = createDeepAgent({ model: await models[trial.wire](trial), tools, backend, ...options });
  return consume(agent, trial, watch);
}
