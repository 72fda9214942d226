// Icons of model families. The family is derived from the model name, because one provider may
// serve several families.

import { createElement } from "./dom.js";
import { createIcon } from "./icons.js";

/** The first match is used, so a DeepSeek model distilled into Qwen has the DeepSeek icon. */
const FAMILY_PATTERNS = Object.entries({
  deepseek: /\bdeepseek/,
  claude: /\b(claude|sonnet|opus|haiku)\b/,
  openai: /\b(gpt|chatgpt|codex|o[134])\b/,
  gemini: /\b(gemini|gemma)/,
  grok: /\bgrok\b/,
  qwen: /\b(qwen|qwq)/,
  mistral: /\b(mistral|mixtral|ministral|codestral|devstral|magistral|pixtral)/,
  meta: /\b(code)?llama/,
  kimi: /\b(kimi|moonshot)/,
  zai: /\bglm/,
  minimax: /\bminimax/,
});

/** @param {Route} route */
export function createBrandIcon({ model }) {
  const modelName = model.toLowerCase();
  const family = FAMILY_PATTERNS.find(([, pattern]) => pattern.test(modelName))?.[0];

  const attributes = { class: "brand", "data-family": family ?? "unknown" };
  return createElement("span", attributes, !family && createIcon("model"));
}
