// The answers of the verbs, as far as the page reads them. engine/src/view/ defines them.

export type Child = Node | string | number | false | null | undefined | Child[];
export type Lane = "needs_you" | "waiting" | "ready" | "running" | "finished" | "archived";
export type Piece = { open?: string; link?: string; numbered?: number; text?: string };

/** What a view is drawn from. */
export interface Scene {
  overview: Overview;
  /** The event that the page stands at, or null for the present. */
  at: number | null;
  /** What follows the view's name in the path. */
  subject: string;
  query: URLSearchParams;
  /** False in the past, and for an export. */
  canAct: boolean;
}

export interface Page {
  title: string;
  content: Child;
  /** Whether it changes without an event, and so is drawn again every second. */
  ticks?: boolean;
}

export interface Overview {
  head: number;
  now_ms: number;
  repository_root: string;
  target_branch: string | null;
  target_red: { stage: string; run: string } | null;
  target_behind: { upstream: string; commits: number } | null;
  sandbox_declined: boolean;
  config_from: string | null;
  machine_faults: { node: string | null; since_ms: number; message: string }[];
  /** Set in an answer about the past. */
  as_of?: { seq: number };
  read_only: boolean;
  paused: boolean;
  gate: {
    active_agents: number;
    max_agents: number;
    storage: { writable: boolean; reason: string | null };
    cooldowns: { target: string; until_ms: number }[];
    closed_until_ms: number | null;
  };
  config_problems: { file: string; line: number; message: string; hint: string }[];
  service_problems: { subject: string; message: string }[];
  tickets: Record<string, number>;
  attention: number;

  projects: string[];
  flows: string[];
  targets: string[];
  event_types: string[];
}

/** A command that would move a ticket or a run. */
export interface NextCommand {
  verb: string;
  args: Record<string, unknown>;
  /** The arguments that the caller must add to `args`. */
  needs: string[];
  command: string;
  does: string;
}

/** Why a ticket or a run is where it is. */
export interface Explained {
  reason: string | null;
  cause: string | null;
  advice: string | null;
  next: NextCommand[];
}

export interface Row extends Explained {
  id: string;
  name: string;
  project: string;
  state: string;
  kind: string;
  priority: number;
  run: string | null;
  blocked_by: string[];
  target: string | null;
  parent: string | null;
  progress: { total: number; succeeded: number; running: number } | null;
  /** Its target, if it is one of its parent's candidates. */
  candidate: string | null;
}

export interface Candidate extends Row {
  passed: boolean;
  chosen: boolean;
  label: string | null;
  last_run: string | null;
  cost_usd: number | null;
}

export interface PlannedTicket {
  key: string;
  title: string;
  body: string;
  after: string[];
  target: string | null;
}

export interface Plan {
  run: string;
  waiting: boolean;
  approved: boolean;
  edited: boolean;
  seq: number;
  summary: string | null;
  tickets: PlannedTicket[];
}

export interface Side {
  run: string;
  ticket: string;
  name: string;
  state: string;
  target: string | null;
  model: string | null;
  head: string | null;
  checks: { stage: string; state: string; attempts: number }[];
  votes: { passed: number; failed: number };
  size: { files: number; added: number; removed: number } | null;
  duration_ms: number;
  cost: SpendRow;
}

export interface Compared {
  a: Side;
  b: Side;
  files: ChangedFile[];
  diff: string;
  complete: boolean;
  no_diff: string | null;
}

export interface Card extends Row {
  lane: Lane;
  succeeded: boolean;
  cost_usd: number | null;
  last_run: Run | null;
  actions: string[];
  unpriced: number;
  trigger: string | null;
  retry_from: string[];
  /** Set where its plan is shown: the event that holds that. */
  plan_shown?: number;
}

export interface Cards {
  lanes: Record<Lane, Card[]>;
  counts: Record<Lane, number>;
}

export interface Graph {
  tickets: Card[];
  elided: number;
  landing_queue: Card[];
}

export interface Ticket extends Row {
  body: string;
  markdown: Piece[];
  seq: number;
  max_turns: number | null;
  last_message: string | null;
  findings: string[];
  file: string | null;
  flow: string;
  model: string | null;
  effort: string | null;
  ref: string | null;
  origin: string | null;
  reverts: string | null;
  reverted_by: string | null;
  workspace: string;
  runs: Run[];
  children: (Row & { cost_usd: number | null })[];
  candidates: Candidate[];
  pick: string | null;
  choice: { candidate: string; by: string; reason: string } | null;
  plan: Plan | null;
  fork: { run: string; stage: string; attempt: number } | null;
  notes: { run: string; text: string; recorded_at_ms: number }[];
  comments: { author: string; markdown: Piece[]; at_ms: number }[];
  messages?: Message[];
  question?: { id: number; text: string } | null;
  result: {
    report: { summary?: unknown };
    verdict: string | null;
  } | null;
}

export interface Message {
  id: number;
  at_ms: number;
  author: string;
  text: string;
  question: string | null;
  state: "queued" | "passed" | "delivered" | "undelivered";
}

export interface Run extends Explained {
  id: string;
  ticket: string;
  attempt: number;
  state: string;
  terminal: boolean;
  branch: string;
  worker: string | null;
  node?: string | null;
  target_branch: string;
  head: string | null;
  landed: string | null;
  speculating_on: string | null;
  unprotected: string[];
  failed_lines: string | null;
  requested_changes: string[];
  open_conversation?: string | null;
  /** Set by a review: the commit whose patch it shows. */
  shown?: string | null;
  claimed_at_ms: number;
  finished_at_ms: number | null;
  stages: Stage[];
  executions: Execution[];
}

export interface Stage {
  stage: string;
  state: string;
  attempt: number;
  advisory: boolean;
  started_at_ms: number | null;
  finished_at_ms: number | null;
  verdict_source: string | null;
  reason: string | null;
  commit: string | null;
  stale: boolean;
  flaky: boolean;
  silent_for_ms: number | null;
  reviewers: Seat[];
  turns: Turn[];
  proofs: { requirement: string; verdict: string; reason: string }[];
  set_aside: { commit: string; paths: string[] }[];
}

export interface Seat {
  reviewer: number;
  target: string | null;
  verdict: string | null;
  confidence: string | null;
  reason: string | null;
  ending: string | null;
}

export interface Turn {
  turn: number;
  target: string | null;
  accepted: boolean | null;
  status: string | null;
  summary: string | null;
  reason: string | null;
}

export interface Usage {
  input_tokens: number | null;
  output_tokens: number | null;
  cost_usd: number | null;
}

export interface Execution extends Usage {
  sandboxed: boolean;
  refused_hosts: string[];
  id: string;
  stage: string;
  attempt: number;
  reviewer: number | null;
  turn: number | null;
  target: string | null;
  profile: string | null;
  model: string | null;
  model_source: string;
  started_at_ms: number;
  finished_at_ms: number | null;
  ending: { kind: string; code?: number } | null;
}

export interface LogEvent {
  seq: number;
  at_ms: number;
  type: string;
  ticket: string | null;
  run: string | null;
  node: string;
  cause: number | null;
  by: string | null;
  data: Record<string, unknown>;
  text: string;
  /** False for bookkeeping. */
  is_news: boolean;
}

export interface Link extends LogEvent {
  notable: boolean;
  source: string;
  evidence: LogEvent[];
}

export interface Why extends Explained {
  subject: string;
  state: string | null;
  ticket: string | null;
  run: string | null;
  chain: Link[];
  complete: boolean;
  insights: Insight[];
  commit: Origin | null;
  time: TimeSpent | null;
}

export interface Insight {
  kind: string;
  message: string;
  lines: string | null;
  items: { text: string; ticket: string | null; commit: string | null; event: number | null }[];
}

export interface Agent {
  target: string;
  model: string | null;
}

export interface Contributor extends Agent {
  model_source: string;
}

export interface Origin {
  line: { path: string; text: string; original_path: string } | null;
  id: string | null;
  summary: string;
  author: string;
  at_ms: number | null;
  ours: boolean;
  verified: boolean;
  landed: string | null;
  asked: { name: string; body: string; by: string | null; revisions: string[] } | null;
  builders: Contributor[];
  by_hand: boolean;
  votes: (Contributor & {
    stage: string | null;
    verdict: string | null;
    reason: string | null;
    stale: boolean;
  })[];
  checks: { stage: string; verdict: string; commit: string; stale: boolean; flaky: boolean }[];
  approvals: { what: string; by: string | null; reason: string | null; at_ms: number }[];
}

export interface Cost {
  cost_usd: number | null;
  unpriced: number;
}

export interface PhaseTime {
  phase: string;
  ms: number;
  share: number;
}

export interface TimeSpent extends Cost {
  total_ms: number;
  phases: PhaseTime[];
  stages: (Cost & { stage: string; target: string | null; executions: number; ms: number })[];
}

export interface Rate {
  count: number;
  of: number;
  rate: number | null;
  low: number;
  high: number;
  small: boolean;
}

type Rated = { rates: Record<string, Rate> };
type Saving = Cost & { agent_ms: number };

export interface ChangedReview {
  ticket: string;
  name: string;
  stage: string;
  attempt: number;
  would_be: string;
  passes: number;
  seats: number;
  quorum: number;
  landed: boolean;
  reverted: boolean;
}

export interface BuilderStats extends Agent, Cost, Rated {
  tickets: number;
  landed: number;
  median_ms: number | null;
  cost_per_landed_usd: number | null;
}

export interface ReviewerStats extends Agent, Cost, Rated {
  votes: number;
  objections: number;
  silences: number;
  total_ms: number;
}

export interface Stats {
  runs: number;
  tickets: number;
  builders: BuilderStats[];
  reviewers: ReviewerStats[];
  pairs: { reviewers: Agent[]; agreed: Rate; always_agree: boolean; both_objected: number }[];
  checks: (Rated & {
    stage: string;
    attempts: number;
    median_ms: number | null;
    total_ms: number;
  })[];
  waits: (PhaseTime & { tickets: number; median_ms: number | null })[];
  what_if: {
    changed: Rate;
    reverts_caught: Rate;
    too_few_seats: number;
    would_pass: number;
    would_fail: number;
    saved_seats: Saving;
    saved_repairs: Saving;
  } | null;
  changed: ChangedReview[];
  notes: string[];
}

export interface Contender {
  seq: number;
  at_ms: number;
  summary: string;
  by: string | null;
}

export interface Race {
  first: Contender;
  second: Contender;
  subject: string;
  outcome: string;
  swapped_outcome: string;
}

export interface Swap {
  recorded: LogEvent[];
  swapped: LogEvent[];
  difference: { subject: string; was: string[]; now: string[] }[];
  stopped: (Contender & { reason: string }) | null;
  followed_to: number;
}

export interface SpendRow extends Usage {
  executions: number;
  unpriced: number;
}

export interface Spend {
  total: SpendRow;
  by_day: Record<string, SpendRow>;
  by_target: Record<string, SpendRow>;
  by_ticket: Record<string, SpendRow>;
  today: string;
  per_day: { usd: number | null; tokens: number | null };
}

export interface Output {
  lines: { origin: string; tone: string; text: string }[];
  /** The number of the first piece that the lines were made from. */
  first: number | null;
  next_cursor: number;
  complete: boolean;
  elided: number;
  /** The node that has the output, if it is another. */
  elsewhere: string | null;
}

export interface Patch {
  base: string | null;
  head: string | null;
  text: string;
  complete: boolean;
  files: ChangedFile[];
  next_offset: number | null;
}

export interface ChangedFile {
  /** To ask by. `name` is the same, fit to be shown. */
  path: string;
  name: string;
  old_name: string | null;
  status: string;
  old_mode: string | null;
  mode: string | null;
  added: number | null;
  removed: number | null;
}

export interface Digest {
  since_ms: number | null;
  needs_you: (Row & {
    ticket: string;
    last_message: string | null;
    failed_lines: string | null;
    holds_up: string[];
  })[];
  needs_you_total: number;
  landed: {
    ticket: string;
    name: string;
    commit: string | null;
    by_hand: boolean;
    reverted_by: string | null;
    size: { files: number; added: number; removed: number } | null;
    votes: { passed: number; failed: number };
    repairs: number;
    cost: SpendRow;
  }[];
  landed_total: number;
  done: { ticket: string; name: string; verdict: string | null; last_message: string | null }[];
  done_total: number;
  notable: { kind: string; ticket: string | null; message: string }[];
  notable_total: number;
  spend: SpendRow & { agents_ms: number; commands_ms: number };
  running: number;
  queued: number;
}

/** Each verb that the page reads, and its answer. */
export interface Answers {
  overview: Overview;
  cards: Cards;
  compare: Compared;
  digest: Digest;
  graph: Graph;
  show:
    | { kind: "ticket"; value: Ticket }
    | { kind: "run"; value: Run }
    | { kind: "project" | "matches" };
  events: { events: LogEvent[]; next_cursor: number; complete: boolean };
  logs: Output;
  patch: Patch;
  why: Why;
  races: { races: Race[]; pairs: number; window_ms: number; stopped_at: number | null };
  replay: Swap;
  spend: Spend;
  stats: Stats;
}
