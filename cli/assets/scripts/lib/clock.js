// Elapsed-time elements that update every second.

import { createElement } from "./dom.js";
import { formatDuration } from "./format.js";

/** @param {number} startedAt */
function formatElapsedTime(startedAt) {
  const seconds = Math.floor((Date.now() - startedAt) / 1000);
  return seconds < 1 ? "<1s" : formatDuration(seconds * 1000);
}

/**
 * Creates an element with the duration from `startedAt` to `endedAt`. If `endedAt` is null,
 * `startClock` updates the element every second.
 * @param {number} startedAt
 * @param {number | null} endedAt
 */
export function createTimer(startedAt, endedAt) {
  if (endedAt !== null) return createElement("time", "", formatDuration(endedAt - startedAt));

  const attributes = { "data-started-at": String(startedAt) };
  return createElement("time", attributes, formatElapsedTime(startedAt));
}

/**
 * Updates the running timers and calls `onTick` every second while the tab is visible.
 * @param {() => void} onTick
 */
export function startClock(onTick) {
  setInterval(() => {
    if (document.hidden) return;

    for (const timer of document.querySelectorAll("time")) {
      const { startedAt } = timer.dataset;
      if (startedAt) timer.textContent = formatElapsedTime(Number(startedAt));
    }
    onTick();
  }, 1000);
}
