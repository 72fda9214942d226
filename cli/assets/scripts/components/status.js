// Status indicators: state badges, progress bars and the connection banner.

import { STATE_LABELS, listStateCounts } from "../data/states.js";
import { createElement, getElement, renderIfChanged } from "../lib/dom.js";
import { createIcon } from "../lib/icons.js";

/** @param {RunState} state */
export function createBadge(state) {
  const label = createElement("span", "", STATE_LABELS[state]);
  return createElement("span", { class: "badge", "data-state": state }, createIcon(state), label);
}

/**
 * Creates a bar with one segment per state, whose width is proportional to the state's count.
 * @param {StateCounts} stateCounts
 */
export function createProgressBar(stateCounts) {
  const segments = listStateCounts(stateCounts).map(({ state, count }) => {
    const segment = createElement("span", { "data-state": state });
    segment.style.flexGrow = String(count);
    return segment;
  });

  return createElement("span", { class: "progress-bar", "aria-hidden": "true" }, ...segments);
}

/** @param {ConnectionState} state */
function createConnectionMessage(state) {
  const command = createElement("code", "", "depute ui");

  switch (state) {
    case "connected":
      return [];
    case "disconnected":
      return [
        createElement("strong", "", "Disconnected from the daemon. "),
        "This page reconnects automatically. Run ",
        command,
        " to start the daemon.",
      ];
    case "unauthorized":
      return [
        createElement("strong", "", "The access token is missing or invalid. "),
        "Open the URL that ",
        command,
        " prints.",
      ];
  }
}

/**
 * Updates the banner, and the `data-connection` attribute that the style sheets select on.
 * @param {ConnectionState} state
 */
export function renderConnectionState(state) {
  document.body.dataset.connection = state;
  renderIfChanged(getElement("connection"), state, () => createConnectionMessage(state));
}
