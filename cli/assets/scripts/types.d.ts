// Global types: the fields of the daemon's JSON that the page reads, followed by the page's own
// shared types. Timestamps are in milliseconds since the Unix epoch.

type Status =
  "running" | "completed" | "partial" | "failed" | "cancelled" | "timed_out" | "skipped";
type Phase = "queued" | "executing" | "settling" | "terminal";

interface Route {
  provider: string;
  model: string;
}

interface Usage {
  requests: number;
  tool_calls: number;
  input_tokens: number | null;
  cached_input_tokens: number | null;
  output_tokens: number | null;
  cost_usd: number | null;
  estimated_cost_usd: number | null;
  cost_is_partial: boolean;
}

interface RunError {
  code: string;
  message: string;
  http_status: number | null;
}

interface Provenance {
  attempt_number: number;
  runtime: string;
  requested: Route;
  effective: Route | null;
}

interface ApprovalRequest {
  request_id: string;
  agent_name: string;
  tool: string | null;
  summary: string;
  detail: string;
}

interface ExecutionProgress {
  phase: Phase;
  status: Status;
  error: RunError | null;
  usage: Usage;
  queued_at: number;
  started_at: number | null;
  ended_at: number | null;
}

interface Attempt extends ExecutionProgress, Provenance {
  cause: "first" | "retry" | "resume" | "fallback";
  summary: string | null;
}

interface Run extends ExecutionProgress {
  logical_run_id: string;
  workflow_id: string | null;
  task_key: string | null;
  agent_name: string;
  kind: "prompt" | "run" | "template" | "group";
  evidence: "check" | "schema" | "statement" | "none" | null;
  depends_on: string[];
  member_of?: string;
  is_parent?: boolean;
  terminal: boolean;
  summary: string;
  output: unknown;
  sources: { uri: string; title: string | null; trust: string }[];
  artifacts: { kind: string; path: string; persisted: boolean }[];
  warnings: { code: string; message: string }[];
  provenance: Provenance;
  activity: string | null;
  pending_requests: ApprovalRequest[];
  attempts?: Attempt[];
}

type RunEvent = { cursor: number; at: number; attempt_number: number } & (
  | { type: "started" | "settling" | "partial_result" }
  | { type: "activity"; text: string }
  | { type: "tool_started"; tool: string; summary: string }
  | { type: "tool_completed"; tool: string; is_error: boolean }
  | ({ type: "permission_requested" } & ApprovalRequest)
  | { type: "permission_resolved"; approved: boolean }
  | { type: "route_warning"; message: string }
  | { type: "terminal"; status: Status; error: RunError | null }
);

interface RunDetail {
  run: Run;
  prompt: string;
  upstream: string[];
  events: RunEvent[];
}

interface ToolResult {
  attempt_number: number;
  turn: number;
  position: number;
  text: string;
  is_cut: boolean;
  is_error: boolean;
}

interface SessionSnapshot {
  session_id: string;
  name: string | null;
  cursor: number;
  parent?: Run;
  runs: Run[];
}

interface SessionSummary {
  session_id: string;
  name: string | null;
  status: Status;
  created_at: number;
  counts: Partial<Record<Status, number>>;
  pending_requests: number;
}

interface SessionUpdate {
  cursor: number;
  runs: Run[];
}

/** A `Status`, with `running` subdivided by phase and by pending approval requests. */
type RunState = Status | "queued" | "settling" | "approval";
type StateCounts = Partial<Record<RunState, number>>;

type ConnectionState = "connected" | "disconnected" | "unauthorized";

/** A child passed to `createElement`. Falsy values are skipped. */
type ElementChild = Node | string | false | null | undefined;

/** A visualization of a session's runs. */
interface View {
  element: HTMLElement;
  render(filteredRuns: Run[]): void;
  dispose(): void;
}
