// Panel content for a run's history: tool calls, tool results and events.

import { createBadge } from "../components/status.js";
import { STATE_LABELS } from "../data/states.js";
import { createTimer } from "../lib/clock.js";
import { createElement, createTextBlock } from "../lib/dom.js";
import { formatTime } from "../lib/format.js";
import { collectToolCalls } from "./tool-calls.js";

/** @param {RunEvent[]} events */
export function createToolCallRows(events) {
  return collectToolCalls(events).map(({ tool, summary, state, startedAt, endedAt }) =>
    createElement(
      "div",
      "tool-call",
      state ? createBadge(state) : createElement("span"),
      createElement("b", "", tool),
      createElement("code", "", summary),
      createElement("span", "metrics", startedAt !== endedAt && createTimer(startedAt, endedAt)),
    ),
  );
}

/**
 * Returns a label that is unique within the run.
 * @param {ToolResult} result
 */
export function formatToolResultLabel({ attempt_number, turn, position }) {
  return `Attempt ${attempt_number}, turn ${turn}, call ${position + 1}`;
}

/** @param {ToolResult} result */
export function createToolResultRow(result) {
  const caption = createElement(
    "p",
    "caption",
    formatToolResultLabel(result),
    result.is_error && ": error",
    result.is_cut && " (truncated)",
  );
  return createElement("div", "", caption, createTextBlock("", result.text));
}

/** @param {RunEvent} event */
function describeEvent(event) {
  switch (event.type) {
    case "started":
      return `attempt ${event.attempt_number}`;
    case "activity":
      return event.text;
    case "tool_started":
    case "permission_requested":
      return `${event.tool ?? ""} ${event.summary}`;
    case "tool_completed":
      return event.is_error ? `${event.tool}, with an error` : event.tool;
    case "permission_resolved":
      return event.approved ? "approved" : "denied";
    case "route_warning":
      return event.message;
    case "terminal":
      return `${STATE_LABELS[event.status]} ${event.error?.code ?? ""}`;
    default:
      return "";
  }
}

/** @param {RunEvent[]} events */
export function createEventRows(events) {
  return events.map((event) =>
    createElement(
      "div",
      "event",
      createElement("time", "", formatTime(event.at)),
      createElement("p", "", createElement("b", "", event.type), ` ${describeEvent(event)}`),
    ),
  );
}
