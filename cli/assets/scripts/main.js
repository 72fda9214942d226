// The entry point: initializes the page, and synchronizes it with the URL.
//
// A module imports only from its own directory and from earlier directories in this order: lib,
// data, components, views, panel, and the top level. ESLint enforces the order.

import { createSidebar } from "./components/sidebar.js";
import { renderConnectionState } from "./components/status.js";
import { authenticateFromUrl, readEventStream } from "./data/api.js";
import { maintainConnection, restartOnVisibilityChange } from "./data/connection.js";
import { buildLink, getUrlState } from "./data/navigation.js";
import { startClock } from "./lib/clock.js";
import { createElement, createEmptyState, getElement } from "./lib/dom.js";
import { createIcon } from "./lib/icons.js";
import { initializeTheme } from "./lib/theme.js";
import { openSession } from "./session-controller.js";

const menuButton = getElement("menu");
const sidebar = createSidebar(selectDefaultSession);

/** @type {ReturnType<typeof openSession> | undefined} */
let sessionController;

/**
 * If the URL selects no session, redirects to `newestSessionId`, or shows the empty state.
 * @param {string | undefined} newestSessionId
 */
function selectDefaultSession(newestSessionId) {
  if (getUrlState().session) return;

  if (newestSessionId) {
    location.replace(buildLink({ session: newestSessionId }));
    return;
  }

  const emptyState = createEmptyState(
    "No sessions yet",
    "Try ",
    createElement("code", "", "depute demo"),
    ", which needs no API key, or ",
    createElement("code", "", "depute run FILE"),
    ". Runs appear here as they start.",
  );
  getElement("main").replaceChildren(emptyState);
}

function applyUrlState() {
  const sessionId = getUrlState().session;
  menuButton.ariaExpanded = "false";

  if ((sessionController?.sessionId ?? "") !== sessionId) {
    sessionController?.dispose();
    sessionController = sessionId ? openSession(sessionId) : undefined;
  }

  if (!sessionId) sidebar.refreshSessions();
  sessionController?.render();
  sidebar.renderSessions();
}

/**
 * Refreshes the sidebar on every event of the change stream, until `signal` aborts.
 * @param {AbortSignal} signal
 */
function streamChanges(signal) {
  return maintainConnection(signal, renderConnectionState, (onConnected) => {
    function handleOpen() {
      onConnected();
      sidebar.refreshSessions();
    }

    return readEventStream("changes", signal, handleOpen, sidebar.refreshSessions);
  });
}

/**
 * An open change stream also suspends the daemon's idle timeout, so one hidden tab keeps its stream
 * open. A Web Lock selects that tab.
 */
function subscribeToChanges() {
  restartOnVisibilityChange(new AbortController().signal, (signal) => {
    if (!document.hidden) {
      streamChanges(signal);
      return;
    }

    const lockRequest = navigator.locks.request("changes", { signal }, () => streamChanges(signal));
    lockRequest.catch(() => {
      // The request is aborted if the tab becomes visible before it acquires the lock.
    });
  });
}

function initializeMenu() {
  menuButton.append(createIcon("menu"));
  menuButton.addEventListener("click", () => {
    menuButton.ariaExpanded = String(menuButton.ariaExpanded !== "true");
  });
}

async function handleHashChange() {
  const hasNewCredential = await authenticateFromUrl();
  if (hasNewCredential) location.reload();
  else applyUrlState();
}

/**
 * Closes the run panel on Escape, unless an input or a dialog handles the key.
 * @param {KeyboardEvent} event
 */
function handleKeyDown({ key, target, ctrlKey, metaKey, altKey }) {
  if (key !== "Escape" || ctrlKey || metaKey || altKey) return;
  if (target instanceof HTMLInputElement || document.querySelector("dialog")) return;

  if (getUrlState().run) location.assign(buildLink({ run: "" }));
}

initializeTheme();
initializeMenu();
await authenticateFromUrl();

addEventListener("hashchange", handleHashChange);
addEventListener("keydown", handleKeyDown);

applyUrlState();
subscribeToChanges();
startClock(() => sessionController?.render());
