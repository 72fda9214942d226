// The client-side model of a session: the latest snapshot of each logical run, as of a cursor.

import { addNullable, formatRoute } from "../lib/format.js";
import { appendValue } from "../lib/multimap.js";
import { getRunState, isRetryable } from "./states.js";

/** The group id of runs that are not members of a group. */
const ROOT_GROUP_ID = "";

const SUMMED_USAGE_FIELDS = /** @type {const} */ ([
  "input_tokens",
  "output_tokens",
  "cost_usd",
  "estimated_cost_usd",
]);

/** @param {Run} run */
export const getRunId = (run) => run.logical_run_id;

/**
 * @param {string | null} workflowId
 * @param {string} taskKey
 */
const qualifyTaskKey = (workflowId, taskKey) => `${workflowId} ${taskKey}`;

export class Session {
  /** @type {Map<string, Run>} */
  #runsById = new Map();
  /** @type {Map<string, string>} */
  #runIdsByTaskKey = new Map();
  /** @type {Map<string, string[]>} */
  #memberIdsByGroupId = new Map();

  /** @param {SessionSnapshot} snapshot */
  constructor({ session_id, name, cursor, parent, runs }) {
    this.id = session_id;
    this.name = name;
    this.cursor = cursor;
    this.applyUpdate({ cursor, runs: parent ? [parent, ...runs] : runs });
  }

  /** Runs are never removed, so `runCount` changes exactly when the dependency graph changes. */
  get runCount() {
    return this.#runsById.size;
  }

  /** @param {SessionUpdate} update */
  applyUpdate({ cursor, runs }) {
    this.cursor = cursor;

    for (const run of runs) {
      if (!this.#runsById.has(getRunId(run))) this.#indexRun(run);
      this.#runsById.set(getRunId(run), run);
    }
  }

  /** @param {Run} run */
  #indexRun(run) {
    const runId = getRunId(run);
    if (run.task_key)
      this.#runIdsByTaskKey.set(qualifyTaskKey(run.workflow_id, run.task_key), runId);
    appendValue(this.#memberIdsByGroupId, run.member_of ?? ROOT_GROUP_ID, runId);
  }

  /** @param {string | undefined} runId */
  findRun(runId) {
    return this.#runsById.get(runId ?? "");
  }

  /**
   * Returns the runs for `runIds`, skipping unknown ids.
   * @param {(string | undefined)[]} runIds
   */
  findRuns(runIds) {
    return runIds.flatMap((runId) => this.findRun(runId) ?? []);
  }

  /** Returns all runs in pre-order: each group is followed by its members. */
  listRuns() {
    /** @type {Run[]} */
    const runs = [];
    this.#collectMembers(ROOT_GROUP_ID, runs);
    return runs;
  }

  /**
   * @param {string} groupId
   * @param {Run[]} output
   */
  #collectMembers(groupId, output) {
    for (const runId of this.#memberIdsByGroupId.get(groupId) ?? []) {
      output.push(/** @type {Run} */ (this.#runsById.get(runId)));
      this.#collectMembers(runId, output);
    }
  }

  /** Returns the distinct requested routes of all runs that have a model. */
  listRequestedRoutes() {
    const runs = this.listRuns().filter((run) => run.kind === "prompt");
    return [...new Set(runs.map((run) => formatRoute(run.provenance.requested)))];
  }

  /**
   * Returns the runs that `run` waits for: its members if it is an expanded group, otherwise its
   * dependencies.
   * @param {Run} run
   */
  getUpstreamRuns(run) {
    const memberIds = this.#memberIdsByGroupId.get(getRunId(run));
    return memberIds ? this.findRuns(memberIds) : this.getDependencies(run);
  }

  /**
   * Returns the runs in `depends_on`. A member that has none inherits those of its group.
   * @param {Run} run
   * @returns {Run[]}
   */
  getDependencies(run) {
    const group = this.findRun(run.member_of);
    if (group && run.depends_on.length === 0) return this.getDependencies(group);

    const runIds = run.depends_on.map((taskKey) =>
      this.#runIdsByTaskKey.get(qualifyTaskKey(run.workflow_id, taskKey)),
    );
    return this.findRuns(runIds);
  }

  /**
   * Returns the runs that wait for `run`: its group and its dependents.
   * @param {Run} run
   */
  getDownstreamRuns({ workflow_id, task_key, member_of }) {
    const downstreamRuns = this.findRuns([member_of]);
    if (task_key === null) return downstreamRuns;

    for (const candidate of this.#runsById.values()) {
      if (candidate.workflow_id === workflow_id && candidate.depends_on.includes(task_key)) {
        downstreamRuns.push(candidate);
      }
    }
    return downstreamRuns;
  }
}

/**
 * Returns true if `usage` has tokens whose cost is neither reported nor estimated.
 * @param {Usage} usage
 */
function hasUnpricedTokens({ input_tokens, cost_usd, estimated_cost_usd }) {
  return input_tokens !== null && cost_usd === null && estimated_cost_usd === null;
}

/**
 * Aggregates the states, usage and time range of `runs`. `endedAt` is null if a run is unfinished.
 * @param {Run[]} runs
 */
export function computeTotals(runs) {
  /** @type {StateCounts} */
  const stateCounts = {};
  /** @type {Usage} */
  const usage = {
    requests: 0,
    tool_calls: 0,
    input_tokens: null,
    cached_input_tokens: null,
    output_tokens: null,
    cost_usd: null,
    estimated_cost_usd: null,
    cost_is_partial: false,
  };
  let startedAt = Infinity;
  let endedAt = 0;

  for (const run of runs) {
    const state = getRunState(run);
    stateCounts[state] = (stateCounts[state] ?? 0) + 1;

    for (const field of SUMMED_USAGE_FIELDS) {
      usage[field] = addNullable(usage[field], run.usage[field]);
    }
    usage.cost_is_partial ||= run.usage.cost_is_partial || hasUnpricedTokens(run.usage);

    startedAt = Math.min(startedAt, run.queued_at);
    endedAt = Math.max(endedAt, run.ended_at ?? Infinity);
  }

  return {
    stateCounts,
    usage,
    startedAt,
    endedAt: endedAt === Infinity ? null : endedAt,
    hasRetryableRun: runs.some(isRetryable),
  };
}
