// Cards for pending approval requests: the requester, the full operation, and Approve and Deny.

import { postAction } from "../data/api.js";
import { buildLink } from "../data/navigation.js";
import { createBrandIcon } from "../lib/brands.js";
import { createElement, createTextBlock, reconcileChildren, updateAttribute } from "../lib/dom.js";
import { formatRunRoute, formatShortId } from "../lib/format.js";
import { createButton } from "./controls.js";

/** @typedef {{ run: Run, request: ApprovalRequest }} PendingApproval */

const MAX_HIGHLIGHTED_LINES = 2000;
const DIFF_HEADER_LINE_COUNT = 2;

/** @type {Record<string, string>} */
const DIFF_CLASS_BY_PREFIX = { "+": "added", "-": "removed", "@": "hunk" };

/**
 * Creates a block with the complete command or diff.
 * @param {string} detail
 */
function createDetailBlock(detail) {
  const lines = detail.split(/(?<=\n)/);
  if (!detail.startsWith("--- ") || lines.length > MAX_HIGHLIGHTED_LINES) {
    return createTextBlock("", detail);
  }

  const highlightedLines = lines.map((line, index) => {
    const className = index < DIFF_HEADER_LINE_COUNT ? "hunk" : DIFF_CLASS_BY_PREFIX[line[0]];
    return createElement("span", className, line);
  });
  return createTextBlock("diff", ...highlightedLines);
}

/** @param {PendingApproval} approval */
function createCardHeader({ run, request: { tool } }) {
  const route = run.provenance.requested;
  const requester = `${formatRunRoute(run)} · ${formatShortId(run.logical_run_id)}`;
  const description = tool
    ? [" asks to use ", createElement("code", "", tool)]
    : [" needs your approval to start"];

  return createElement(
    "header",
    "",
    createBrandIcon(route),
    createElement("p", "", createElement("a", "name", run.agent_name), ...description),
    createElement("span", "requester", requester),
  );
}

/** @param {PendingApproval} approval */
function createCard(approval) {
  const { request_id, tool, summary, detail } = approval.request;
  const isSummaryRedundant = summary === detail || detail.startsWith(`--- ${summary}\n`);

  return createElement(
    "section",
    { class: "approval-card", "aria-label": `Request from ${approval.run.agent_name}` },
    createCardHeader(approval),
    tool && !isSummaryRedundant && createElement("p", "summary", summary),
    createDetailBlock(detail),
    createElement(
      "div",
      "button-group",
      createButton("", ["Deny"], () => postAction("deny", request_id)),
      createButton("primary", ["Approve"], () => postAction("approve", request_id)),
    ),
  );
}

/** @param {PendingApproval} approval */
const getRequestId = (approval) => approval.request.request_id;

/**
 * @param {Run[]} runs
 * @returns {PendingApproval[]}
 */
export function listPendingApprovals(runs) {
  return runs.flatMap((run) => run.pending_requests.map((request) => ({ run, request })));
}

/**
 * Renders at most `maxCardCount` cards in `parent`. New cards are appended after the existing ones,
 * so that a new request never moves under the pointer.
 * @param {HTMLElement} parent
 * @param {PendingApproval[]} approvals
 * @param {number} maxCardCount
 */
export function renderApprovals(parent, approvals, maxCardCount = Infinity) {
  const approvalsById = new Map(approvals.map((approval) => [getRequestId(approval), approval]));
  const renderedApprovals = [...parent.children].flatMap(
    (card) => approvalsById.get(card.getAttribute("data-key") ?? "") ?? [],
  );
  const orderedApprovals = [...new Set([...renderedApprovals, ...approvals])];

  reconcileChildren(parent, orderedApprovals.slice(0, maxCardCount), {
    getKey: getRequestId,
    createChild: createCard,
    updateChild(card, { run }) {
      const runLink = /** @type {Element} */ (card.querySelector("a"));
      updateAttribute(runLink, "href", buildLink({ run: run.logical_run_id }));
    },
  });
}
