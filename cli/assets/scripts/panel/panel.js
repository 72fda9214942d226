// The side panel: the details of one run, refreshed whenever the run changes.

import { createCancelButton, createRetryButtons } from "../components/actions.js";
import { listPendingApprovals, renderApprovals } from "../components/approvals.js";
import { createButton } from "../components/controls.js";
import { createBadge } from "../components/status.js";
import { ApiError, fetchJson } from "../data/api.js";
import { buildLink } from "../data/navigation.js";
import { getRunState, isRetryable } from "../data/states.js";
import { createBrandIcon } from "../lib/brands.js";
import { createTimer } from "../lib/clock.js";
import { createElement, getElement, renderIfChanged } from "../lib/dom.js";
import { formatShortId } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { throttleCalls } from "../lib/throttle.js";
import { createSections } from "./sections.js";

const REFRESH_INTERVAL_MS = 150;

/** @param {Run} run */
function createHeadingContent(run) {
  const metadata = createElement(
    "p",
    "metadata",
    createBadge(getRunState(run)),
    run.started_at !== null && createElement("span", "", createTimer(run.started_at, run.ended_at)),
    createElement("code", "", formatShortId(run.logical_run_id)),
  );

  return [
    createBrandIcon(run.provenance.requested),
    createElement("h2", "", run.agent_name),
    metadata,
    run.activity && createElement("p", "activity", run.activity),
  ];
}

function createCloseButton() {
  const button = createButton("borderless", [createIcon("close")], () =>
    location.assign(buildLink({ run: "" })),
  );
  button.ariaLabel = "Close";
  return button;
}

/**
 * Shows and focuses the panel. The first call of `render` loads the run's details.
 * @param {import("../data/session.js").Session} session
 * @param {string} runId
 */
export function openRunPanel(session, runId) {
  const abortController = new AbortController();
  const sections = createSections(session, runId);

  const heading = createElement("div", "panel-heading");
  const actions = createElement("div", "button-group");
  const errorMessage = createElement("p", "error-message");
  const header = createElement("header", "", heading, createCloseButton(), actions, errorMessage);
  const approvalList = createElement("div", "approval-list");
  const content = createElement("div", "panel-content");

  const element = getElement("panel");
  element.replaceChildren(header, content);
  element.hidden = false;
  element.focus();

  /** @type {RunDetail | undefined} */
  let detail;
  /**
   * The session's snapshot of the run at the last refresh. It is null before the first refresh, and
   * undefined if the session has no such run.
   * @type {Run | undefined | null}
   */
  let refreshedSnapshot = null;

  function renderDetail() {
    if (!detail) return;
    const { run } = detail;

    const headingVersion = JSON.stringify([
      getRunState(run),
      run.started_at,
      run.activity,
      run.provenance,
    ]);
    renderIfChanged(heading, headingVersion, () => createHeadingContent(run));

    renderIfChanged(actions, `${run.terminal} ${isRetryable(run)}`, () => {
      if (isRetryable(run)) return createRetryButtons(session, runId, run.agent_name);
      return run.terminal ? [] : [createCancelButton(runId)];
    });

    renderApprovals(approvalList, listPendingApprovals([run]));

    if (!content.hasChildNodes()) {
      content.append(approvalList, ...sections.map((section) => section.element));
    }
    for (const section of sections) section.render(detail);
  }

  const refreshDetail = throttleCalls(REFRESH_INTERVAL_MS, async () => {
    try {
      detail = await fetchJson(`runs/${encodeURIComponent(runId)}`, abortController.signal);
      errorMessage.replaceChildren();
    } catch (error) {
      // The connection banner reports network errors.
      if (error instanceof ApiError) {
        errorMessage.replaceChildren(createElement("span", "", error.message));
      }
    }

    renderDetail();
  });

  return {
    runId,
    refreshDetail,

    render() {
      const snapshot = session.findRun(runId);
      if (snapshot === refreshedSnapshot) {
        renderDetail();
      } else {
        refreshedSnapshot = snapshot;
        refreshDetail();
      }
    },

    /** Hides the panel, and returns focus to the run's link in the view. */
    dispose() {
      abortController.abort();
      element.hidden = true;
      element.replaceChildren();

      const runLink = document.querySelector(`.view [data-key="${CSS.escape(runId)}"]`);
      if (runLink instanceof HTMLElement) runLink.focus({ preventScroll: true });
    },
  };
}
