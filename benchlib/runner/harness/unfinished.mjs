// Names the work in this process that could still call a tool.
import { createHook } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";

// These only wait for someone else, or are counted elsewhere: timers and requests below, and processes by the host.
const PASSIVE = /^(Timeout|PipeWrap|TTYWrap|TCPSocketWrap|TCPServerWrap|ProcessWrap|SignalWrap)$/;

// Node's own list leaves out timers that do not keep it alive, though in a server they would fire.
const timers = new Set();
const init = (id, type, trigger, resource) => type === "Timeout" && timers.add(resource);
createHook({ init, trackPromises: false }).enable();

const requests = new Set();
subscribe("undici:request:create", ({ request }) => requests.add(request));
for (const end of ["trailers", "error"]) subscribe(`undici:request:${end}`, ({ request }) => requests.delete(request));

// Node's fetch closes idle connections with one, and times its requests by the other, which ticks on after they end.
const belongsToFetch = ({ _idleTimeout: ms, _onTimeout: job }) =>
  job?.name === "onParserTimeout" || (job?.name === "onTick" && ms === 499);

export function unfinished() {
  for (const timer of timers) if (timer._destroyed || belongsToFetch(timer)) timers.delete(timer);
  const name = ({ _idleTimeout: ms, _onTimeout: job }) =>
    `timer of ${ms} ms for ${job?.name || String(job).replace(/\s+/g, " ").slice(0, 60)}`;
  return [
    ...[...timers].map(name),
    ...[...requests].map(() => "a request by fetch"),
    ...process.getActiveResourcesInfo().filter((kind) => !PASSIVE.test(kind)),
  ];
}
