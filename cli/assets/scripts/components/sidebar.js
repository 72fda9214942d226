// The list of sessions, newest first.

import { fetchJson } from "../data/api.js";
import { buildLink, getUrlState } from "../data/navigation.js";
import { listStateCounts } from "../data/states.js";
import {
  createElement,
  getElement,
  reconcileChildren,
  renderIfChanged,
  updateAttribute,
} from "../lib/dom.js";
import { formatCount, formatDateTime, formatShortId } from "../lib/format.js";
import { throttleCalls } from "../lib/throttle.js";
import { createButton } from "./controls.js";
import { createBadge, createProgressBar } from "./status.js";

const PAGE_SIZE = 50;
const REFRESH_INTERVAL_MS = 400;

/** @param {SessionSummary} session */
function createEntryContent({ session_id, name, status, counts, created_at, pending_requests }) {
  const runCount = listStateCounts(counts).reduce((sum, { count }) => sum + count, 0);
  const metadata = `${formatCount(runCount, "run")} · ${formatDateTime(created_at)}`;

  return [
    createBadge(pending_requests ? "approval" : status),
    createElement("span", "name", name ?? formatShortId(session_id)),
    createElement("span", "metadata", metadata),
    status === "running" && createProgressBar(counts),
  ];
}

/** @param {(newestSessionId: string | undefined) => void} onLoad Called after each refresh. */
export function createSidebar(onLoad) {
  /** @type {SessionSummary[]} */
  let sessions = [];
  let limit = PAGE_SIZE;

  const list = createElement("div", "session-list");
  const showOlderButton = createButton("borderless", ["Show older"], () => {
    limit += PAGE_SIZE;
    refreshSessions();
  });
  showOlderButton.hidden = true;
  getElement("sidebar").append(createElement("h2", "", "Sessions"), list, showOlderButton);

  function renderSessions() {
    const selectedSessionId = getUrlState().session;

    reconcileChildren(list, sessions, {
      getKey: (session) => session.session_id,
      createChild: () => createElement("a", "session-link"),
      updateChild(link, session) {
        updateAttribute(link, "href", buildLink({ session: session.session_id, run: "" }));
        updateAttribute(link, "aria-current", session.session_id === selectedSessionId);

        const version = JSON.stringify([session.name, session.counts, session.pending_requests]);
        renderIfChanged(link, version, () => createEntryContent(session));
      },
    });
    showOlderButton.hidden = sessions.length < limit;
  }

  const refreshSessions = throttleCalls(REFRESH_INTERVAL_MS, async () => {
    // Errors are ignored: the change stream reports a lost connection, and refreshes on reconnect.
    const listing = await fetchJson(`sessions?limit=${limit}`).catch(() => null);
    if (!listing) return;

    sessions = listing.sessions;
    onLoad(sessions[0]?.session_id);
    renderSessions();
  });

  return { renderSessions, refreshSessions };
}
