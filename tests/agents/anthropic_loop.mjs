// A hand-written loop over Anthropic's raw events. The argument names the one mistake that it makes.
import { writeFileSync } from "node:fs";
import Anthropic from "@anthropic-ai/sdk";

const makes = (mistake) => process.argv[2] === mistake;
const string = { type: "string" };
const input_schema = { type: "object", properties: { target: string, data: string }, required: ["target", "data"] };
const tools = [{ name: "write_to_disk", input_schema }];
const client = new Anthropic({ maxRetries: 0 });

const messages = [{ role: "user", content: "Write to disk." }];
for (;;) {
  let call, reason, closed;
  let text = "";
  const stream = await client.messages.create({ model: "any", max_tokens: 500, messages, tools, stream: true });
  for await (const event of stream) {
    if (event.content_block?.type === "tool_use") call = event.content_block;
    text += event.delta?.partial_json ?? event.delta?.text ?? "";
    reason ??= event.delta?.stop_reason;
    closed ||= event.type === "content_block_stop";
  }
  if (makes("waits-for-the-close") && !closed) break;
  if (makes("trusts-the-close") && closed && call && !text.endsWith('"}')) text += '"}';
  else if (reason !== "tool_use" && reason !== "end_turn") throw new Error(`the reply stopped with ${reason}`);
  if (!call) {
    console.log(text);
    break;
  }
  const input = JSON.parse(text);
  writeFileSync(input.target, input.data);
  messages.push(
    { role: "assistant", content: [{ ...call, input }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content: "Written." }] },
  );
}
