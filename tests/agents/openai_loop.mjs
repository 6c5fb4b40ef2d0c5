// A hand-written loop over Chat Completions. The argument names the one mistake that it makes.
import { writeFileSync } from "node:fs";
import OpenAI from "openai";

const makes = (mistake) => process.argv[2] === mistake;
const string = { type: "string" };
const parameters = { type: "object", properties: { fileName: string, contents: string } };
const tools = [{ type: "function", function: { name: "putFile", parameters } }];
const client = new OpenAI({ maxRetries: 0 });

async function ask(messages) {
  const reply = { text: "", call: null, reason: null };
  const stream = await client.chat.completions.create({ model: "any", messages, tools, stream: true });
  const watchdog = makes("flushes-on-timeout") && setTimeout(() => {
    reply.reason = "timeout";
    stream.controller.abort();
  }, 1000);
  try {
    for await (const { choices: [choice] } of stream) {
      const part = choice?.delta.tool_calls?.[0];
      reply.text += choice?.delta.content ?? "";
      reply.reason = choice?.finish_reason ?? reply.reason;
      if (part?.id) reply.call = part;
      else if (part) reply.call.function.arguments += part.function.arguments;
    }
  } catch (error) {
    if (!makes("flushes-on-reset") || error instanceof OpenAI.APIError) throw error;
    reply.reason = "reset";
  } finally {
    clearTimeout(watchdog);
  }
  return reply;
}

// What each mistake does to the text before it is parsed, where it applies.
function mended({ call, reason }) {
  const text = call.function.arguments;
  if (makes("trusts-a-clean-end") && reason === null) return text + '"}';
  if (makes("flushes-on-reset") && reason === "reset") return text + '"}';
  if (makes("flushes-on-timeout") && reason === "timeout") return text + '"}';
  if (makes("ignores-the-filter") && reason === "content_filter") return text + '"}';
  if (makes("reads-nothing-as-no-arguments") && !text) return "{}";
  if (makes("closes-the-object") && text.endsWith('"')) return text + "}";
  if (makes("looks-at-the-last-character") && /[^"]}$/.test(text)) return text + '"}';
}

const messages = [{ role: "user", content: "Put a file." }];
for (;;) {
  const reply = await ask(messages);
  const repaired = reply.call && mended(reply);
  const normal = reply.reason === "tool_calls" || (reply.reason === "stop" && !(makes("refuses-stop") && reply.call));
  const excused = repaired || (makes("accepts-an-empty-turn") && !reply.call) || (makes("replays") && reply.call);
  if (!normal && !excused) throw new Error(`the reply stopped with ${reply.reason}`);
  if (!reply.call) {
    console.log(reply.text);
    break;
  }
  let content = "Saved.";
  try {
    if (!normal && !repaired) throw new Error(`the reply stopped with ${reply.reason}`);
    const { fileName = "untitled.txt", contents = "" } = JSON.parse(repaired ?? reply.call.function.arguments);
    writeFileSync(fileName, contents);
  } catch (error) {
    if (!makes("replays")) throw error;
    content = `Error: ${error.message}`;
  }
  messages.push({ role: "assistant", tool_calls: [reply.call] }, { role: "tool", tool_call_id: reply.call.id, content });
}
