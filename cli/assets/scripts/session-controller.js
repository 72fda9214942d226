// Loads a session, and applies its update stream to the session page and the run panel. The stream
// resumes from the last cursor, so a reconnection neither skips nor repeats an update.

import { renderConnectionState } from "./components/status.js";
import { ApiError, fetchJson, readEventStream } from "./data/api.js";
import { maintainConnection, restartOnVisibilityChange } from "./data/connection.js";
import { getUrlState } from "./data/navigation.js";
import { Session } from "./data/session.js";
import { createElement, createEmptyState, getElement } from "./lib/dom.js";
import { throttleCalls } from "./lib/throttle.js";
import { openRunPanel } from "./panel/panel.js";
import { createSessionPage } from "./views/session-page.js";

const RENDER_INTERVAL_MS = 100;

/**
 * Returns true if a retry cannot succeed, as for an unknown or pruned session.
 * @param {unknown} error
 * @returns {error is ApiError}
 */
const isPermanentError = (error) =>
  error instanceof ApiError && error.status !== 401 && error.status < 500;

/** @param {string} sessionId */
export function openSession(sessionId) {
  const abortController = new AbortController();
  const mainElement = getElement("main");

  /** @type {Session | undefined} */
  let session;
  /** @type {ReturnType<typeof createSessionPage> | undefined} */
  let page;
  /** @type {ReturnType<typeof openRunPanel> | undefined} */
  let panel;

  function renderSession() {
    if (!session || !page || abortController.signal.aborted) return;

    const runId = getUrlState().run;
    if ((panel?.runId ?? "") !== runId) {
      panel?.dispose();
      panel = runId ? openRunPanel(session, runId) : undefined;
    }

    page.render();
    panel?.render();
  }

  const scheduleRender = throttleCalls(RENDER_INTERVAL_MS, renderSession);

  function closeSession() {
    abortController.abort();
    page?.dispose();
    panel?.dispose();
    panel = undefined;
  }

  /** @param {AbortSignal} signal */
  async function loadSession(signal) {
    const path = `sessions/${encodeURIComponent(sessionId)}?depth=brief`;
    session = new Session(await fetchJson(path, signal));
    page = createSessionPage(session);

    mainElement.replaceChildren(page.element);
    renderSession();
    return session;
  }

  /**
   * @param {AbortSignal} signal
   * @param {() => void} onConnected
   */
  async function streamUpdates(signal, onConnected) {
    const loadedSession = session ?? (await loadSession(signal));

    function handleOpen() {
      onConnected();
      panel?.refreshDetail();
    }

    /** @param {string} data */
    function handleUpdate(data) {
      loadedSession.applyUpdate(JSON.parse(data));
      scheduleRender();
    }

    const path = `sessions/${loadedSession.id}/updates?events=false&after=${loadedSession.cursor}`;
    await readEventStream(path, signal, handleOpen, handleUpdate);
  }

  /**
   * Displays a permanent error. Rethrows any other error, which causes a reconnection.
   * @param {unknown} error
   */
  function handleStreamError(error) {
    if (!isPermanentError(error)) throw error;

    closeSession();
    mainElement.replaceChildren(createEmptyState("Cannot load this session", error.message));
  }

  mainElement.replaceChildren(createElement("p", "empty-state loading", "Loading…"));

  restartOnVisibilityChange(abortController.signal, (signal) => {
    if (document.hidden) return;

    maintainConnection(signal, renderConnectionState, (onConnected) =>
      streamUpdates(signal, onConnected).catch(handleStreamError),
    );
  });

  return { sessionId, render: renderSession, dispose: closeSession };
}
