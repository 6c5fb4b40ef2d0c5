import { createDeepAgent, FilesystemBackend } from "deepagents";

import { models } from "./models.mjs";
import { consume } from "./styles.mjs";

export async function run(trial, { watch, ...options } = {}) {
  const backend = new FilesystemBackend({ rootDir: trial.folder, virtualMode: true });
  return consume(createDeepAgent({ model: await models[trial.wire](trial), backend, ...options }), trial, watch);
}
