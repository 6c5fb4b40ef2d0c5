// Each provider loads on first use, so that a release which lacks one can still be measured on the others.
export async function modelFor({ wire, baseUrl: baseURL, apiKey }) {
  if (wire === "anthropic") {
    const { createAnthropic } = await import("@ai-sdk/anthropic");
    return createAnthropic({ baseURL: `${baseURL}/v1`, apiKey })("claude-sonnet-4-5");
  }
  if (wire === "bedrock") {
    const { createAmazonBedrock } = await import("@ai-sdk/amazon-bedrock");
    return createAmazonBedrock({ baseURL, apiKey, region: "us-east-1" })("anthropic.claude-sonnet-4-5");
  }
  if (wire === "gemini") {
    const { createGoogleGenerativeAI } = await import("@ai-sdk/google");
    return createGoogleGenerativeAI({ baseURL: `${baseURL}/v1beta`, apiKey })("gemini-2.5-flash");
  }
  const { createOpenAI } = await import("@ai-sdk/openai");
  const openai = createOpenAI({ baseURL, apiKey });
  return wire === "chat" ? openai.chat("gpt-4o-mini") : openai.responses("gpt-4o-mini");
}
