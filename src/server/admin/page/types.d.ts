// The replies that the page reads. openapi.json describes them in full.

type WorkerState = "leased" | "parked" | "idle" | "resetting" | "creating" | "retiring";
type Policy = Record<string, number>;
type Timing = { count: number; p50: number; p95: number; p99: number };

interface Pool extends Record<WorkerState, number> {
  allocated: number;
  queued: number;
  policy: Policy;
  wait_seconds: Timing;
  execution_seconds: Timing;
  reset_seconds: Timing;
  evictions: Record<string, number>;
  refusals: Record<string, number>;
  sizing: Record<"peak_arrivals_per_second" | "demand" | "headroom" | "suggested_ceiling", number>;
  symptom: { code: string; message: string; remedy: string } | null;
}

interface Sample extends Record<WorkerState, number> {
  at: number;
  queued: number;
  arrivals: number;
  refusals: number;
  wait_seconds: { p50: number; p95: number } | null;
  execution_seconds: { p50: number; p95: number } | null;
}

type PolicyField = { name: string; min: number; max: number; help: string };

interface Overview {
  version: string;
  now: number;
  replica: string | null;
  pool: Pool | null;
  pool_error: string | null;
  policy_fields: PolicyField[];
  history: Sample[];
}

interface Session {
  name: string;
  owner: string;
  account: string | null;
  sandbox_id: string | null;
  template?: string | null;
  state: string;
  bytes: number;
  turn_open: boolean;
  created_at: number;
  updated_at: number;
}

type Step = { milliseconds: number } & (
  | { kind: "model"; input: number; output: number }
  | {
      kind: "tool";
      name: string;
      arguments: string;
      bytes: number;
      is_error: boolean;
      saved_to?: string;
    }
);

interface Trace {
  task: string;
  outcome: string;
  started_at: number;
  milliseconds: number;
  model_calls: number;
  tokens: { input: number; output: number; cache_read: number };
  steps_left_out: number;
  steps: Step[];
}

interface SessionDetail {
  session: Session;
  receipts: { path: string; bytes: number; shape: string; purpose: string }[];
  episodes: { task: string; findings: string }[];
  skills: { name: string; tools: string[] }[];
  traces: Trace[];
}

interface Entry {
  name: string;
  escaped_name?: string;
  type: string;
  size: number;
  modified: number;
  target?: string;
}

type Result = Partial<
  Record<"text" | "html" | "svg" | "png" | "jpeg" | "markdown" | "json", string>
>;

interface Done {
  type: "done";
  status: string;
  error: { name?: string; value?: string; traceback?: string; message?: string } | null;
  exit_code?: number;
  truncated?: boolean;
  notices?: string[];
  commit_error?: string;
}

type RunEvent =
  | { type: "queued"; position: number }
  | { type: "stdout" | "stderr"; text: string }
  | ({ type: "result" } & Result)
  | { type: "keepalive" }
  | Done;
