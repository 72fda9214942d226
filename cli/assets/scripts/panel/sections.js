// The sections of the run panel. Each is updated separately, and hidden while it has no content.

import { renderRunLinks } from "../components/capsule.js";
import { fetchJson } from "../data/api.js";
import { createElement, createTextBlock, reconcileChildren, renderIfChanged } from "../lib/dom.js";
import { escapeControlCharacters, formatCount } from "../lib/format.js";
import { throttleCalls } from "../lib/throttle.js";
import {
  createEventRows,
  createToolCallRows,
  createToolResultRow,
  formatToolResultLabel,
} from "./history.js";
import {
  createArtifactRows,
  createAttemptCards,
  createErrorNotice,
  createProvenanceList,
  createSourceRows,
  createUsageList,
  createWarningNotices,
} from "./result.js";

/** @typedef {{ element: HTMLElement, render: (detail: RunDetail) => void }} PanelSection */

const MAX_RELATED_RUNS = 30;
const AUTO_SCROLL_THRESHOLD_PX = 8;
const TOOL_RESULTS_REFRESH_INTERVAL_MS = 500;
const TOOL_CALL_EVENT_TYPES = new Set(["tool_started", "tool_completed", "terminal"]);

/**
 * @param {string} title
 * @param {HTMLElement} body
 */
function createDisclosure(title, body, { isOpen = true } = {}) {
  const summary = createElement("summary", "", title);
  const element = createElement("details", { "aria-label": title }, summary, body);
  element.open = isOpen;
  return element;
}

/**
 * Creates a section whose content is rebuilt when the result of `selectData` changes.
 * @template Data
 * @param {string | null} title Null for a section that has no heading and cannot be collapsed.
 * @param {(detail: RunDetail) => Data} selectData
 * @param {(data: Data) => ElementChild[]} createContent
 * @returns {PanelSection}
 */
function createDataSection(title, selectData, createContent, { isOpen = true } = {}) {
  const body = createElement("div", "section-body");
  const element = title === null ? body : createDisclosure(title, body, { isOpen });

  return {
    element,
    render(detail) {
      const data = selectData(detail);
      renderIfChanged(body, JSON.stringify(data), () => createContent(data));
      element.hidden = !body.hasChildNodes();
    },
  };
}

/**
 * Creates the section for the run's streamed text. New text is appended to the existing text node,
 * and the block scrolls to the end unless the user has scrolled up.
 * @returns {PanelSection}
 */
function createTextSection() {
  const textNode = document.createTextNode("");
  const block = createTextBlock("prose result-text", textNode);
  const element = createDisclosure("Text", block);

  return {
    element,
    render({ run }) {
      const text = escapeControlCharacters(run.summary);
      const distanceToEnd = block.scrollHeight - block.scrollTop - block.clientHeight;

      if (text.startsWith(textNode.data)) textNode.appendData(text.slice(textNode.length));
      else textNode.data = text;
      element.hidden = !text;

      const isStreaming = !run.terminal;
      block.classList.toggle("streaming", isStreaming);
      if (isStreaming && distanceToEnd <= AUTO_SCROLL_THRESHOLD_PX) {
        block.scrollTop = block.scrollHeight;
      }
    },
  };
}

/**
 * @param {string} title
 * @param {(run: Run) => Run[]} getRelatedRuns
 * @returns {PanelSection}
 */
function createRelatedRunsSection(title, getRelatedRuns) {
  const list = createElement("div", "related-runs");
  const overflowCaption = createElement("p", "caption");
  const body = createElement("div", "section-body", list, overflowCaption);
  const element = createDisclosure(title, body);

  return {
    element,
    render({ run }) {
      const relatedRuns = getRelatedRuns(run);
      element.hidden = relatedRuns.length === 0;
      renderRunLinks(list, relatedRuns.slice(0, MAX_RELATED_RUNS), "capsule");

      const overflowCount = relatedRuns.length - MAX_RELATED_RUNS;
      renderIfChanged(overflowCaption, overflowCount, () => [
        overflowCount > 0 && `and ${formatCount(overflowCount, "more run")}`,
      ]);
    },
  };
}

/**
 * Tool results can be large, so they are fetched only while the section is open.
 * @param {string} runId
 * @returns {PanelSection}
 */
function createToolResultsSection(runId) {
  const body = createElement("div", "section-body");
  const element = createDisclosure("Tool results", body, { isOpen: false });
  let previousCursor = 0;

  const refreshResults = throttleCalls(TOOL_RESULTS_REFRESH_INTERVAL_MS, async () => {
    if (!element.open) return;

    const results = await fetchJson(`runs/${runId}/tool-results`).catch(() => null);
    if (!results) return;

    reconcileChildren(body, results, {
      getKey: formatToolResultLabel,
      createChild: createToolResultRow,
    });
  });
  element.addEventListener("toggle", refreshResults);

  return {
    element,
    render({ run, events }) {
      const cursor = events.findLast(({ type }) => type === "tool_completed")?.cursor ?? 0;
      element.hidden = run.usage.tool_calls === 0 && cursor === 0;

      if (cursor !== previousCursor) refreshResults();
      previousCursor = cursor;
    },
  };
}

/**
 * Creates all sections, in display order.
 * @param {import("../data/session.js").Session} session
 * @param {string} runId
 */
export function createSections(session, runId) {
  return [
    createDataSection(null, ({ run }) => run.error, createErrorNotice),
    createDataSection(null, ({ run }) => run.warnings, createWarningNotices),
    createDataSection(
      null,
      ({ run: { kind, evidence, provenance } }) => ({ kind, evidence, provenance }),
      createProvenanceList,
    ),
    createTextSection(),
    createDataSection(
      "Output",
      ({ run }) => run.output,
      (output) => [output !== null && createTextBlock("", JSON.stringify(output, null, 2))],
    ),
    createDataSection(
      "Tool calls",
      ({ events }) => events.filter(({ type }) => TOOL_CALL_EVENT_TYPES.has(type)),
      createToolCallRows,
    ),
    createDataSection(
      "Prompt",
      ({ prompt }) => prompt,
      (prompt) => [prompt !== "" && createTextBlock("prose", prompt)],
    ),
    createDataSection("Sources", ({ run }) => run.sources, createSourceRows),
    createDataSection("Artifacts", ({ run }) => run.artifacts, createArtifactRows),
    createRelatedRunsSection("Upstream", (run) => [
      ...new Set([...session.getDependencies(run), ...session.getUpstreamRuns(run)]),
    ]),
    createRelatedRunsSection("Downstream", (run) => session.getDownstreamRuns(run)),
    createDataSection(
      "Attempts",
      ({ run: { kind, attempts } }) => ({ kind, attempts }),
      createAttemptCards,
    ),
    createDataSection("Usage", ({ run }) => run.usage, createUsageList),
    createDataSection(
      "Events",
      ({ events }) => events.filter(({ type }) => type !== "partial_result"),
      createEventRows,
      { isOpen: false },
    ),
    createToolResultsSection(runId),
  ];
}
