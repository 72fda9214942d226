// The capsule: a one-line summary of a run, which never includes the prompt or the result.

import { buildLink, getUrlState } from "../data/navigation.js";
import { getRunId } from "../data/session.js";
import { getRunState } from "../data/states.js";
import { createBrandIcon } from "../lib/brands.js";
import { createTimer } from "../lib/clock.js";
import { createElement, reconcileChildren, renderIfChanged, updateAttribute } from "../lib/dom.js";
import {
  escapeControlCharacters,
  formatCount,
  formatRunRoute,
  formatUsage,
} from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { createBadge } from "./status.js";

function createWarningIndicator() {
  const attributes = { class: "warning-indicator", role: "img", "aria-label": "has warnings" };
  return createElement("span", attributes, createIcon("warning"));
}

/** @param {Run} run */
function createMetrics(run) {
  const attemptCount = run.provenance.attempt_number;

  return createElement(
    "span",
    "metrics",
    run.is_parent && createElement("span", "tag", "parent"),
    run.evidence === "check" && createElement("span", "tag", "verified"),
    attemptCount > 1 && createElement("span", "tag", formatCount(attemptCount, "attempt")),
    run.warnings.length > 0 && createWarningIndicator(),
    run.started_at !== null && createTimer(run.started_at, run.ended_at),
    ...formatUsage(run.usage).map((label) => createElement("span", "usage-label", label)),
  );
}

/** @param {Run} run */
function createCapsuleContent(run) {
  const route = run.provenance.requested;
  const state = getRunState(run);

  return [
    createBrandIcon(route),
    createElement("span", "name", run.agent_name),
    createBadge(state),
    createElement("span", "model", route.model),
    state !== "approval" && run.activity && createElement("span", "activity", run.activity),
    createMetrics(run),
  ];
}

/** @param {Run} run */
function formatTooltip(run) {
  const lines = [run.agent_name, formatRunRoute(run), run.activity ?? ""];
  return escapeControlCharacters(lines.join("\n").trim());
}

/**
 * Renders one link per run in `parent`. Each link opens the run's panel.
 * @param {HTMLElement} parent
 * @param {Run[]} runs
 * @param {string} className The class of each link.
 * @param {(run: Run) => ElementChild[]} createContent
 */
export function renderRunLinks(parent, runs, className, createContent = createCapsuleContent) {
  const baseLink = buildLink({ run: "" });
  const selectedRunId = getUrlState().run;

  reconcileChildren(parent, runs, {
    getKey: getRunId,
    createChild: () => createElement("a", className),
    updateChild(link, run) {
      updateAttribute(link, "href", `${baseLink}&run=${getRunId(run)}`);
      updateAttribute(link, "aria-current", getRunId(run) === selectedRunId);

      // An update replaces the run object, so `run` is the version for `renderIfChanged`.
      renderIfChanged(link, run, () => {
        link.dataset.state = getRunState(run);
        link.title = formatTooltip(run);
        return createContent(run);
      });
    },
  });
}
