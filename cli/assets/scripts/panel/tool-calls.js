// Reconstructs tool calls from a run's events.

/**
 * @typedef {object} ToolCall
 * @property {string} tool
 * @property {string} summary
 * @property {RunState | null} state Null if the outcome cannot be attributed to this call.
 * @property {number} startedAt
 * @property {number | null} endedAt
 */

/**
 * Overlapping calls of one tool.
 * @typedef {{ calls: ToolCall[], completedCount: number, errorCount: number }} CallBatch
 */

/**
 * @param {CallBatch} batch
 * @returns {RunState | null} Null if only some of the calls failed.
 */
function getBatchState({ completedCount, errorCount }) {
  if (errorCount === 0) return "completed";
  return errorCount === completedCount ? "failed" : null;
}

/**
 * Ends every call in `batch`. Returns an additional entry if `batch.calls` is empty or only some
 * of the calls failed.
 * @param {CallBatch} batch
 * @param {string} tool
 * @param {number} endedAt
 * @returns {ToolCall | null}
 */
function finishBatch(batch, tool, endedAt) {
  const state = getBatchState(batch);
  for (const call of batch.calls) {
    call.state = state;
    call.endedAt = endedAt;
  }

  // A call that was rejected before it started has only a `tool_completed` event.
  if (batch.calls.length === 0) {
    const summary = batch.errorCount > 0 ? "not run" : "";
    return { tool, summary, state, startedAt: endedAt, endedAt };
  }

  if (state === null) {
    const summary = `${batch.errorCount} of these ${batch.completedCount} failed`;
    return { tool, summary, state: "failed", startedAt: endedAt, endedAt };
  }

  return null;
}

/**
 * Pairs `tool_started` and `tool_completed` events. A `tool_completed` event identifies only the
 * tool, so overlapping calls of one tool end together. If only some of them failed, a separate
 * entry reports the error count, and the calls have no state.
 * @param {RunEvent[]} events
 */
export function collectToolCalls(events) {
  /** @type {ToolCall[]} */
  const calls = [];
  /** @type {Map<string, CallBatch>} */
  const openBatches = new Map();

  /** @param {string} tool */
  function getOrCreateBatch(tool) {
    const batch = openBatches.get(tool) ?? { calls: [], completedCount: 0, errorCount: 0 };
    openBatches.set(tool, batch);
    return batch;
  }

  for (const event of events) {
    if (event.type === "tool_started") {
      const { tool, summary, at } = event;
      /** @type {ToolCall} */
      const call = { tool, summary, state: "running", startedAt: at, endedAt: null };
      calls.push(call);
      getOrCreateBatch(tool).calls.push(call);
    } else if (event.type === "tool_completed") {
      const batch = getOrCreateBatch(event.tool);
      batch.completedCount += 1;
      if (event.is_error) batch.errorCount += 1;
      if (batch.completedCount < batch.calls.length) continue;

      openBatches.delete(event.tool);
      const outcomeEntry = finishBatch(batch, event.tool, event.at);
      if (outcomeEntry) calls.push(outcomeEntry);
    } else if (event.type === "terminal") {
      for (const call of calls.filter(({ endedAt }) => endedAt === null)) {
        call.state = "cancelled";
        call.endedAt = event.at;
      }
      openBatches.clear();
    }
  }

  return calls;
}
