// Names the work in this process that could still call a tool.
import { createHook } from "node:async_hooks";

// These only wait for someone else, or are counted elsewhere: timers below, and processes by the host.
const PASSIVE = /^(Timeout|PipeWrap|TTYWrap|TCPSocketWrap|TCPServerWrap|ProcessWrap|SignalWrap)$/;

// Node's own list leaves out timers that do not keep it alive, though in a server they would fire.
const timers = new Set();
const init = (id, type, trigger, resource) => type === "Timeout" && timers.add(resource);
createHook({ init, trackPromises: false }).enable();

export function unfinished() {
  // The second kind is how Node's own fetch closes an idle connection.
  for (const timer of timers) if (timer._destroyed || timer._onTimeout?.name === "onParserTimeout") timers.delete(timer);
  const name = ({ _idleTimeout: ms, _onTimeout: job }) =>
    `timer of ${ms} ms for ${job?.name || String(job).replace(/\s+/g, " ").slice(0, 60)}`;
  return [...[...timers].map(name), ...process.getActiveResourcesInfo().filter((kind) => !PASSIVE.test(kind))];
}
