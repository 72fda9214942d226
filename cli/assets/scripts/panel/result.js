// Panel content for a run's result: error, warnings, provenance, sources, attempts and usage.

import { createBadge } from "../components/status.js";
import { getRunState } from "../data/states.js";
import { createBrandIcon } from "../lib/brands.js";
import { createTimer } from "../lib/clock.js";
import { createElement, createTextBlock } from "../lib/dom.js";
import { formatDollars, formatNumber, formatRoute, formatUsage } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";

const CAUSE_LABELS = { first: "", retry: "retry", resume: "resumed", fallback: "fallback" };

/**
 * Creates an entry of a description list.
 * @param {string} term
 * @param {ElementChild[]} description
 */
function createField(term, ...description) {
  return createElement(
    "div",
    "",
    createElement("dt", "", term),
    createElement("dd", "", ...description),
  );
}

/**
 * @param {"error" | "warning"} severity
 * @param {string} code
 * @param {string} message
 */
function createNotice(severity, code, message) {
  return createElement(
    "div",
    `notice ${severity}`,
    createIcon("warning"),
    createElement("code", "", code),
    createElement("p", "", message),
  );
}

/** @param {RunError | null} error Its `message` already includes the suggested fix. */
export function createErrorNotice(error) {
  if (!error) return [];

  const code = error.http_status ? `${error.code} · HTTP ${error.http_status}` : error.code;
  return [createNotice("error", code, error.message)];
}

/** @param {Run["warnings"]} warnings */
export function createWarningNotices(warnings) {
  return warnings.map(({ code, message }) => createNotice("warning", code, message));
}

/** @param {Route | null} route */
function createRouteLabel(route) {
  if (!route) return [createElement("span", "unknown", "not reported")];
  return [createBrandIcon(route), createElement("span", "", formatRoute(route))];
}

/** @param {Pick<Run, "kind" | "evidence" | "provenance">} run */
export function createProvenanceList({ kind, evidence, provenance }) {
  const fields =
    kind === "prompt"
      ? [
          createField("Requested", ...createRouteLabel(provenance.requested)),
          createField("Effective", ...createRouteLabel(provenance.effective)),
          createField("Runtime", provenance.runtime),
        ]
      : [createField("Kind", kind)];

  if (evidence)
    fields.push(createField("Result", evidence === "check" ? "verified" : "unverified"));
  return [createElement("dl", "provenance", ...fields)];
}

/**
 * URIs are rendered as text instead of links, because a model may have generated them.
 * @param {Run["sources"]} sources
 */
export function createSourceRows(sources) {
  return sources.map(({ uri, title, trust }) =>
    createElement(
      "div",
      "list-item",
      createElement(
        "div",
        "",
        title && createElement("p", "", title),
        createElement("code", "", uri),
      ),
      createElement("span", "tag", trust),
    ),
  );
}

/** @param {Run["artifacts"]} artifacts */
export function createArtifactRows(artifacts) {
  return artifacts.map(({ kind, path, persisted }) => {
    const tag = persisted
      ? createElement("span", "tag", `${kind}, on disk`)
      : createElement("span", "tag missing", `${kind}, not confirmed on disk`);
    return createElement("div", "list-item", createElement("code", "", path), tag);
  });
}

/** @param {Attempt} attempt */
function createAttemptHeader(attempt) {
  const causeLabel = CAUSE_LABELS[attempt.cause];

  return createElement(
    "header",
    "",
    createElement("b", "", `#${attempt.attempt_number}`),
    createBadge(getRunState(attempt)),
    causeLabel && createElement("span", "tag", causeLabel),
    createElement(
      "span",
      "metrics",
      attempt.started_at !== null && createTimer(attempt.started_at, attempt.ended_at),
      ...formatUsage(attempt.usage).map((label) => createElement("span", "", label)),
    ),
  );
}

/** @param {Pick<Run, "kind" | "attempts">} run */
export function createAttemptCards({ kind, attempts = [] }) {
  return attempts.map((attempt) => {
    const { requested, effective, error, summary } = attempt;
    const hasDifferentModel = effective && effective.model !== requested.model;

    return createElement(
      "div",
      "attempt",
      createAttemptHeader(attempt),
      kind === "prompt" &&
        createElement(
          "code",
          "",
          formatRoute(requested),
          hasDifferentModel && ` → ${effective.model}`,
        ),
      error && createElement("p", "", `${error.code}: ${error.message}`),
      summary && createTextBlock("prose", summary),
    );
  });
}

/**
 * @param {string} term
 * @param {number | null} value Null is displayed as "unknown".
 * @param {(value: number) => string} formatValue
 */
function createNumericField(term, value, formatValue = formatNumber) {
  if (value === null) return createField(term, createElement("span", "unknown", "unknown"));
  return createField(term, formatValue(value));
}

/** @param {Usage} usage */
export function createUsageList(usage) {
  const fields = [
    createNumericField("Requests", usage.requests),
    createNumericField("Tool calls", usage.tool_calls),
    createNumericField("Reported cost", usage.cost_usd, formatDollars),
    createNumericField("Input tokens", usage.input_tokens),
    createNumericField("Output tokens", usage.output_tokens),
  ];

  if (usage.cached_input_tokens !== null) {
    fields.push(createNumericField("Cached input", usage.cached_input_tokens));
  }
  if (usage.estimated_cost_usd !== null) {
    fields.push(createNumericField("Estimated cost", usage.estimated_cost_usd, formatDollars));
  }

  return [createElement("dl", "usage", ...fields)];
}
