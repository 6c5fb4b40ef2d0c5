import * as base from "./base.mjs";
import { cutoffGuard } from "./cutoff_guard.mjs";

export const run = (trial) => base.run(trial, { middleware: [cutoffGuard()] });
