// The fields of a run's result that could show a cut. It follows fields.py.
const TELLING = /.reason$|status$|^state$|^outcome$|error|invalid|incomplete|failure|truncat/i;
const PASSED_OVER = /^(_|lc_)|agent$|^(args|arguments|input|tools|request|headers|usage|usage_metadata)$/i;
const MAX_OBJECTS = 2000;

function text(value) {
  if (value == null) return "";
  if (Array.isArray(value)) return value.length ? `${value.length} listed` : undefined;
  if (typeof value !== "object" || value instanceof Error) return value ? String(value).slice(0, 200) : undefined;
  return Object.keys(value).length ? "set" : undefined;
}

export function fields(result) {
  const [found, seen, queue] = [new Set(), new Set(), [["", result]]];
  for (const [path, value] of queue) {
    if (seen.size >= MAX_OBJECTS) break;
    if (!value || typeof value !== "object" || value instanceof Error || seen.has(value)) continue;
    seen.add(value);
    if (Array.isArray(value)) queue.push(...value.toReversed().map((item) => [`${path}[]`, item]));
    for (const [name, member] of Array.isArray(value) ? [] : Object.entries(value)) {
      if (PASSED_OVER.test(name) || typeof member === "function") continue;
      const inner = path ? `${path}.${name}` : name;
      if (TELLING.test(name) && text(member) !== undefined) found.add(`${inner}=${text(member)}`);
      queue.push([inner, member]);
    }
  }
  return [...found];
}
