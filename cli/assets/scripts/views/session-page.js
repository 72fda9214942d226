// The page of one session: its header, pending approvals, toolbar and the selected view.

import { createRetryButtons, createStopButton } from "../components/actions.js";
import { listPendingApprovals, renderApprovals } from "../components/approvals.js";
import { createRunFilter } from "../components/run-filter.js";
import { createProgressBar } from "../components/status.js";
import { buildLink, getUrlState } from "../data/navigation.js";
import { computeTotals } from "../data/session.js";
import { createTimer } from "../lib/clock.js";
import { createElement, createEmptyState, renderIfChanged, updateAttribute } from "../lib/dom.js";
import { escapeControlCharacters, formatCount, formatShortId, formatUsage } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { createCapsulesView } from "./capsules.js";
import { createGraphView } from "./graph.js";
import { createTimelineView } from "./timeline.js";

/** @typedef {import("../data/session.js").Session} Session */

/**
 * @typedef {object} ViewDefinition
 * @property {string} key The value of the `view` parameter in the URL.
 * @property {string} label
 * @property {import("../lib/icons.js").IconName} icon
 * @property {(session: Session) => View} createView
 */

/**
 * The first view is the default.
 * @type {ViewDefinition[]}
 */
const VIEW_DEFINITIONS = [
  { key: "", label: "Runs", icon: "runs", createView: createCapsulesView },
  { key: "graph", label: "Graph", icon: "graph", createView: createGraphView },
  { key: "timeline", label: "Timeline", icon: "timeline", createView: createTimelineView },
];

const MAX_APPROVAL_CARDS = 6;

/**
 * @param {Session} session
 * @param {string} title
 */
function createHeader(session, title) {
  const metadata = createElement("p", "metadata");
  const actions = createElement("div", "button-group");
  const progress = createElement("div", "progress");
  const heading = createElement("div", "", createElement("h1", "", title), metadata);

  return {
    element: createElement("header", "", heading, actions, progress),

    /** @param {ReturnType<typeof computeTotals>} totals */
    render(totals) {
      const { stateCounts, usage, startedAt, endedAt, hasRetryableRun } = totals;

      renderIfChanged(metadata, JSON.stringify([session.runCount, totals]), () => [
        createElement("code", "", formatShortId(session.id)),
        createElement("span", "", formatCount(session.runCount, "run")),
        createElement("span", "", createTimer(startedAt, endedAt)),
        ...formatUsage(usage).map((label) => createElement("span", "", label)),
      ]);

      renderIfChanged(progress, JSON.stringify(stateCounts), () => [
        createProgressBar(stateCounts),
      ]);

      const isRunning = endedAt === null;
      renderIfChanged(actions, `${isRunning} ${hasRetryableRun}`, () => {
        const buttons = [];
        if (hasRetryableRun) {
          buttons.push(
            ...createRetryButtons(session, session.id, "every run that did not complete"),
          );
        }
        if (isRunning) buttons.push(createStopButton(session.id));
        return buttons;
      });
    },
  };
}

function createApprovalSection() {
  const list = createElement("div", "approval-list");
  const overflowCaption = createElement("p", "caption");

  return {
    element: createElement("div", "pending-approvals", list, overflowCaption),

    /** @param {import("../components/approvals.js").PendingApproval[]} approvals */
    render(approvals) {
      renderApprovals(list, approvals, MAX_APPROVAL_CARDS);

      const overflowCount = approvals.length - MAX_APPROVAL_CARDS;
      renderIfChanged(overflowCaption, overflowCount, () => [
        overflowCount > 0 && `and ${formatCount(overflowCount, "more request")}`,
      ]);
    },
  };
}

/**
 * Creates the view tabs, and the container of the view that the URL selects.
 * @param {Session} session
 */
function createViewSwitcher(session) {
  const tabs = VIEW_DEFINITIONS.map(({ label, icon }) =>
    createElement("a", "", createIcon(icon), label),
  );
  const container = createElement("div", "view-container");
  /** @type {{ definition: ViewDefinition, view: View } | undefined} */
  let activeTab;

  return {
    tabList: createElement("nav", { class: "tabs", "aria-label": "View" }, ...tabs),
    container,

    /** @param {Run[]} filteredRuns */
    render(filteredRuns) {
      const viewKey = getUrlState().view;
      const definition = VIEW_DEFINITIONS.find(({ key }) => key === viewKey) ?? VIEW_DEFINITIONS[0];

      for (const [index, { key }] of VIEW_DEFINITIONS.entries()) {
        updateAttribute(tabs[index], "href", buildLink({ view: key }));
        updateAttribute(tabs[index], "aria-current", key === definition.key);
      }

      if (activeTab?.definition !== definition) {
        activeTab?.view.dispose();
        activeTab = { definition, view: definition.createView(session) };
        container.replaceChildren(activeTab.view.element);
      }
      activeTab.view.render(filteredRuns);
    },

    dispose: () => activeTab?.view.dispose(),
  };
}

/** @param {Session} session */
export function createSessionPage(session) {
  const title = session.name ?? "Session";
  const header = createHeader(session, title);
  const approvalSection = createApprovalSection();
  const viewSwitcher = createViewSwitcher(session);
  const runFilter = createRunFilter(renderPage);
  const emptyState = createEmptyState("No matching runs", "Clear the filter to show all runs.");

  const element = createElement(
    "div",
    "session-page",
    header.element,
    approvalSection.element,
    createElement("div", "toolbar", viewSwitcher.tabList, ...runFilter.elements),
    emptyState,
    viewSwitcher.container,
  );

  function renderPage() {
    const runs = session.listRuns();

    const totals = computeTotals(runs);
    header.render(totals);
    runFilter.renderChips(totals.stateCounts);

    const approvals = listPendingApprovals(runs);
    const titlePrefix = approvals.length > 0 ? `(${approvals.length}) ` : "";
    document.title = `${titlePrefix}${escapeControlCharacters(title)} · depute`;
    approvalSection.render(approvals);

    const filteredRuns = runFilter.filterRuns(runs);
    emptyState.hidden = filteredRuns.length > 0;
    viewSwitcher.render(filteredRuns);
  }

  return { element, render: renderPage, dispose: viewSwitcher.dispose };
}
