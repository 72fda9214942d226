// The display state of a run, derived from its status, phase and pending requests.

/**
 * The keys are in display order.
 * @type {Record<RunState, string>}
 */
export const STATE_LABELS = {
  approval: "needs approval",
  running: "running",
  settling: "settling",
  queued: "queued",
  completed: "completed",
  partial: "partial",
  failed: "failed",
  timed_out: "timed out",
  cancelled: "cancelled",
  skipped: "skipped",
};

const ORDERED_STATES = /** @type {RunState[]} */ (Object.keys(STATE_LABELS));

/**
 * Returns the states that have a nonzero count, in display order.
 * @param {StateCounts} counts
 */
export function listStateCounts(counts) {
  return ORDERED_STATES.map((state) => ({ state, count: counts[state] ?? 0 })).filter(
    ({ count }) => count > 0,
  );
}

/**
 * @param {ExecutionProgress & { pending_requests?: ApprovalRequest[] }} run A run or an attempt.
 * @returns {RunState}
 */
export function getRunState(run) {
  if (run.pending_requests?.length) return "approval";
  if (run.phase === "queued" || run.phase === "settling") return run.phase;
  return run.status;
}

/**
 * Returns true if `run` can be retried or resumed.
 * @param {Run} run
 */
export const isRetryable = (run) =>
  run.terminal && run.status !== "completed" && run.status !== "skipped";
