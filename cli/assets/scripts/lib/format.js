// Formats values for display.

/**
 * Control characters other than tab and line endings, and the zero-width and bidirectional
 * characters that can hide or reorder text.
 */
const CONTROL_CHARACTERS =
  /(?![\t\n]|\r\n)[\p{Cc}\u200b\u202a-\u202e\u2066-\u2069\u2028\u2029\ufeff]/gu;

const SHORT_ID_LENGTH = 13;
const UUID_LENGTH = 36;

const numberFormat = new Intl.NumberFormat("en");
const compactFormat = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumFractionDigits: 1,
});
const smallAmountFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dateTimeFormat = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

/**
 * Replaces each control character in `text` with a `\xNN` or `\uNNNN` escape.
 * @param {string} text
 */
export function escapeControlCharacters(text) {
  return text.replace(CONTROL_CHARACTERS, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

/** @param {number} value */
export const formatNumber = (value) => numberFormat.format(value);

/**
 * Formats `count` followed by `noun`, which is pluralized unless `count` is 1.
 * @param {number} count
 * @param {string} noun
 */
export const formatCount = (count, noun) =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} timestamp */
export const formatTime = (timestamp) => timeFormat.format(timestamp);

/** @param {number} timestamp */
export const formatDateTime = (timestamp) => dateTimeFormat.format(timestamp);

/** @param {number} durationMs */
export function formatDuration(durationMs) {
  const seconds = Math.floor(durationMs / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(durationMs))}ms`;
  if (seconds < 10) return `${Math.floor(durationMs / 100) / 10}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

/** @param {number} amount */
export const formatDollars = (amount) =>
  `$${amount >= 0.1 ? amount.toFixed(2) : smallAmountFormat.format(amount)}`;

/**
 * Adds the operands that are not null. Returns null if both are null.
 * @param {number | null} left
 * @param {number | null} right
 */
export const addNullable = (left, right) => (left === null ? right : left + (right ?? 0));

/**
 * Returns labels for the token count and the cost, omitting unknown values. A cost that includes an
 * estimate has the prefix `~`.
 * @param {Usage} usage
 */
export function formatUsage(usage) {
  const labels = [];

  const tokenCount = addNullable(usage.input_tokens, usage.output_tokens);
  if (tokenCount !== null) labels.push(`${compactFormat.format(tokenCount)} tok`);

  const cost = addNullable(usage.cost_usd, usage.estimated_cost_usd);
  if (cost !== null) {
    const partialPrefix = usage.cost_is_partial ? "at least " : "";
    const estimatePrefix = usage.estimated_cost_usd === null ? "" : "~";
    labels.push(partialPrefix + estimatePrefix + formatDollars(cost));
  }

  return labels;
}

/** @param {Route} route */
export const formatRoute = (route) => `${route.provider}/${route.model}`;

/**
 * Formats the requested route, or the kind of a run that has no model.
 * @param {Run} run
 */
export const formatRunRoute = (run) =>
  run.kind === "prompt" ? formatRoute(run.provenance.requested) : run.kind;

/**
 * Abbreviates a session id or a run id to the form that the CLI accepts. A run id keeps its suffix.
 * @param {string} id
 */
export const formatShortId = (id) => id.slice(0, SHORT_ID_LENGTH) + id.slice(UUID_LENGTH);
