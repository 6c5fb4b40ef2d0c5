import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";

export function modelFor({ wire, baseUrl: baseURL, apiKey }) {
  return {
    responses: () => createOpenAI({ baseURL, apiKey }).responses("gpt-4o-mini"),
    chat: () => createOpenAI({ baseURL, apiKey }).chat("gpt-4o-mini"),
    anthropic: () => createAnthropic({ baseURL: `${baseURL}/v1`, apiKey })("claude-sonnet-4-5"),
    bedrock: () => createAmazonBedrock({ baseURL, apiKey, region: "us-east-1" })("anthropic.claude-sonnet-4-5"),
    gemini: () => createGoogleGenerativeAI({ baseURL: `${baseURL}/v1beta`, apiKey })("gemini-2.5-flash"),
  }[wire]();
}
