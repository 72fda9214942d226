// Rate limiting for rendering and requests.

/** @param {number} durationMs */
export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

/**
 * Returns a function that invokes `callback` immediately, but never concurrently, and waits
 * `intervalMs` after each invocation. Calls during an invocation or an interval are coalesced into
 * one trailing invocation.
 * @param {number} intervalMs
 * @param {() => void | Promise<void>} callback
 */
export function throttleCalls(intervalMs, callback) {
  let isRunning = false;
  let hasPendingCall = false;

  return async () => {
    hasPendingCall = true;
    if (isRunning) return;

    isRunning = true;
    try {
      while (hasPendingCall) {
        hasPendingCall = false;
        await callback();
        await sleep(intervalMs);
      }
    } finally {
      isRunning = false;
    }
  };
}
