// Loaded into Node for a stalled reply only. Its HTTP client wakes twice a second, which hides every longer timer from
// the outside, so this lists them.
const { createHook } = require("node:async_hooks");
const { renameSync, writeFileSync } = require("node:fs");
const { isMainThread } = require("node:worker_threads");

const HTTP_CLIENTS_TICK = 499;

if (isMainThread) {
  const file = `${process.env.BENCHLIB_TIMERS}/${process.pid}`;
  let timers = [];
  setInterval(() => {
    timers = timers.filter((timer) => !timer._destroyed && timer._idleTimeout !== HTTP_CLIENTS_TICK);
    writeFileSync(`${file}.new`, timers.map((timer) => timer._idleTimeout / 1000).join(" "));
    renameSync(`${file}.new`, file);
  }, 100).unref();
  createHook({ init: (id, type, cause, timer) => type === "Timeout" && timers.push(timer) }).enable();
}
