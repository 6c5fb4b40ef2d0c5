import * as base from "./base.mjs";
import { guardEvents } from "./event_stream_guard.mjs";

export const run = (trial) => base.run(trial, { watch: guardEvents });
