// Reconnection with exponential backoff, and release of connections in hidden tabs.

import { sleep } from "../lib/throttle.js";
import { ApiError } from "./api.js";

const INITIAL_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 5000;

/**
 * Calls `connect` again each time it returns or throws, until `signal` aborts.
 * @param {AbortSignal} signal
 * @param {(state: ConnectionState) => void} onStateChange
 * @param {(onConnected: () => void) => Promise<void>} connect
 */
export async function maintainConnection(signal, onStateChange, connect) {
  let backoffMs = INITIAL_BACKOFF_MS;

  while (!signal.aborted) {
    const startedAt = Date.now();
    let isUnauthorized = false;
    try {
      await connect(() => onStateChange("connected"));
    } catch (error) {
      isUnauthorized = error instanceof ApiError && error.status === 401;
    }
    if (signal.aborted) return;

    onStateChange(isUnauthorized ? "unauthorized" : "disconnected");

    if (Date.now() - startedAt > MAX_BACKOFF_MS) backoffMs = INITIAL_BACKOFF_MS;
    await sleep(backoffMs);
    backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS);
  }
}

/**
 * Calls `startTask` now and on every `visibilitychange`, aborting the signal of the previous call.
 * Browsers allow six connections per host, so hidden tabs must close their connections.
 * @param {AbortSignal} signal Aborts the current task and removes the listener.
 * @param {(signal: AbortSignal) => void} startTask
 */
export function restartOnVisibilityChange(signal, startTask) {
  let taskController = new AbortController();

  function restartTask() {
    taskController.abort();
    taskController = new AbortController();
    startTask(AbortSignal.any([signal, taskController.signal]));
  }

  document.addEventListener("visibilitychange", restartTask, { signal });
  restartTask();
}
