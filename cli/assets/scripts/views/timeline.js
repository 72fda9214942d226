// The Timeline view: the latest attempt of each run on a shared time axis, with a dotted line for
// the time in the queue and a bar for the execution time.

import { renderRunLinks } from "../components/capsule.js";
import { createBadge } from "../components/status.js";
import { computeTotals } from "../data/session.js";
import { getRunState } from "../data/states.js";
import { createBrandIcon } from "../lib/brands.js";
import { createTimer } from "../lib/clock.js";
import { createElement, renderIfChanged } from "../lib/dom.js";
import { formatDuration } from "../lib/format.js";
import { createVirtualList } from "./virtual-list.js";

const ROW_HEIGHT = 34;
const MAX_TICK_COUNT = 5;
const DAY_MS = 86_400_000;
const TICK_INTERVALS_MS = [
  0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 21600,
].map((seconds) => seconds * 1000);

/** A change of `--now` restyles every bar, so the current time is rounded up to this resolution. */
const NOW_RESOLUTION_MS = 500;

/**
 * Returns the smallest round tick interval that covers `durationMs` in at most `MAX_TICK_COUNT`
 * ticks, and the resulting tick count.
 * @param {number} durationMs
 */
function computeAxis(durationMs) {
  const minIntervalMs = durationMs / MAX_TICK_COUNT;
  const tickIntervalMs =
    TICK_INTERVALS_MS.find((intervalMs) => intervalMs >= minIntervalMs) ??
    Math.ceil(minIntervalMs / DAY_MS) * DAY_MS;

  return { tickIntervalMs, tickCount: Math.max(1, Math.ceil(durationMs / tickIntervalMs)) };
}

/**
 * Formats `offsetMs` without a trailing zero unit: `2m` instead of `2m 0s`.
 * @param {number} offsetMs
 */
const formatTickLabel = (offsetMs) =>
  offsetMs === 0 ? "0" : formatDuration(offsetMs).replace(/ 0.$/, "");

function createLegend() {
  return createElement(
    "div",
    "legend",
    createElement("i", "queue-interval"),
    "queued",
    createElement("i", "execution-interval"),
    "running",
  );
}

/**
 * @param {import("../data/session.js").Session} session
 * @returns {View}
 */
export function createTimelineView(session) {
  const ticks = createElement("div", "ticks");
  const rows = createElement("div");
  const axis = createElement("div", "axis", createLegend(), ticks);
  const element = createElement("div", "view timeline", axis, rows);

  // Times are passed to CSS as offsets from `referenceTime`, and the style sheet scales the
  // offsets, so no row is rendered again when the axis grows.
  const referenceTime = Date.now();

  /**
   * @param {string} className
   * @param {number} startedAt
   * @param {number | null} endedAt Null if the interval extends to the current time.
   */
  function createInterval(className, startedAt, endedAt) {
    const interval = createElement("i", className);
    const endOffset = endedAt === null ? "var(--now)" : String(endedAt - referenceTime);
    interval.style.setProperty("--start", String(startedAt - referenceTime));
    interval.style.setProperty("--end", endOffset);
    return interval;
  }

  /** @param {Run} run */
  function createRowContent(run) {
    const { queued_at, started_at, ended_at } = run;

    return [
      createElement(
        "span",
        "label",
        createBrandIcon(run.provenance.requested),
        createElement("span", "name", run.agent_name),
        createBadge(getRunState(run)),
      ),
      createElement(
        "span",
        "track",
        createInterval("queue-interval", queued_at, started_at ?? ended_at),
        started_at !== null && createInterval("execution-interval", started_at, ended_at),
      ),
      createElement("span", "metrics", started_at !== null && createTimer(started_at, ended_at)),
    ];
  }

  function renderAxis() {
    const { startedAt, endedAt } = computeTotals(session.listRuns());
    const now = endedAt ?? Math.ceil(Date.now() / NOW_RESOLUTION_MS) * NOW_RESOLUTION_MS;
    const { tickIntervalMs, tickCount } = computeAxis(now - startedAt);

    element.style.setProperty("--axis-start", String(startedAt - referenceTime));
    element.style.setProperty("--axis-duration", String(tickIntervalMs * tickCount));
    element.style.setProperty("--tick-count", String(tickCount));
    element.style.setProperty("--now", String(now - referenceTime));

    renderIfChanged(ticks, `${tickIntervalMs} ${tickCount}`, () =>
      Array.from({ length: tickCount }, (_, index) =>
        createElement("span", "", formatTickLabel(index * tickIntervalMs)),
      ),
    );
  }

  const list = createVirtualList({
    scrollContainer: element,
    parent: rows,
    estimatedRunHeight: ROW_HEIGHT,
    renderChunk: (chunk, runs) => renderRunLinks(chunk, runs, "timeline-row", createRowContent),
  });

  return {
    element,
    render(filteredRuns) {
      renderAxis();
      list.render(filteredRuns);
    },
    dispose: list.dispose,
  };
}
