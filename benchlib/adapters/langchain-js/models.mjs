// A chat model for each wire. Each package loads on first use, because not every subject has them all.
const openai = async ({ apiKey, baseUrl, wire, settings }) =>
  new (await import("@langchain/openai")).ChatOpenAI({
    model: "gpt-4o-mini",
    apiKey,
    configuration: { baseURL: baseUrl },
    useResponsesApi: wire === "responses",
    ...settings,
  });

export const models = {
  chat: openai,
  responses: openai,
  async anthropic({ apiKey, baseUrl, settings }) {
    const { ChatAnthropic } = await import("@langchain/anthropic");
    return new ChatAnthropic({ model: "claude-sonnet-4-5", apiKey, anthropicApiUrl: baseUrl, ...settings });
  },
  async bedrock({ apiKey, baseUrl, settings }) {
    const { ChatBedrockConverse } = await import("@langchain/aws");
    const { NodeHttpHandler } = await import("@smithy/node-http-handler");
    process.env.AWS_ENDPOINT_URL_BEDROCK_RUNTIME = baseUrl; // `endpointHost` would force HTTPS
    return new ChatBedrockConverse({
      model: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
      region: "us-east-1",
      credentials: { accessKeyId: apiKey, secretAccessKey: "unused" },
      clientOptions: { requestHandler: new NodeHttpHandler() }, // the default speaks only HTTP/2
      ...settings,
    });
  },
  async gemini({ apiKey, baseUrl, settings }) {
    const { ChatGoogleGenerativeAI } = await import("@langchain/google-genai");
    return new ChatGoogleGenerativeAI({ model: "gemini-2.5-flash", apiKey, baseUrl, ...settings });
  },
  async ollama({ apiKey, baseUrl, settings }) {
    const { ChatOllama } = await import("@langchain/ollama");
    return new ChatOllama({ model: "bench-model", baseUrl, headers: { Authorization: apiKey }, ...settings });
  },
};
