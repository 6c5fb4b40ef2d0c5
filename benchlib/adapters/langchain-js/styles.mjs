// The ways to run an agent. Each gives its final state.
const styles = {
  invoke: (agent, input) => agent.invoke(input),
  async tokens(agent, input) {
    let state;
    for await (const [mode, data] of await agent.stream(input, { streamMode: ["messages", "values"] })) {
      if (mode === "values") state = data;
    }
    return state;
  },
  async events(agent, input, hints, watch) {
    const run = await agent.streamEvents(input, { version: "v3" });
    for await (const { params } of watch(run)) {
      if (params.data?.content?.type === "invalid_tool_call") hints.push("event: invalid_tool_call");
      if (params.data?.event === "message-finish") hints.push(`event: message-finish ${params.data.reason}`);
    }
    return run.output;
  },
};

export async function consume(agent, { style, prompt }, watch = (events) => events) {
  const hints = [];
  const input = { messages: [{ role: "user", content: prompt }] };
  const state = await styles[style.replace("-streamed", "")](agent, input, hints, watch);
  return { answer: state.messages.at(-1).text, hints, returned: state };
}
