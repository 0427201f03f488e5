// What the server sends. Every string in it may have been written by the agent.

type Child = Node | string | number | false | null | undefined | Child[];

interface Failure {
  code?: string;
  message: string;
  hint?: string | null;
  /** The form's field that it is about. */
  field?: string | null;
}

/** What an operation says on its way. */
interface Remark {
  note?: string;
  warning?: string;
  step?: string;
  received?: number;
  qr_code?: string;
}

interface Question {
  id: number;
  kind: "confirm" | "choose" | "line" | "secret";
  text: string;
  choices: string[];
}

/** Who is shown an operation's remarks, and answers its questions. `null` declines. */
interface Listener {
  remark(remark: Remark): void;
  ask(question: Question): Promise<string | null>;
}

/** What a page is given. `signal` ends with the visit. */
interface Visit {
  agent: string;
  /** What follows the page's name in the address. */
  detail: string;
  signal: AbortSignal;
}

type Step = "close" | { open?: keyof HTMLElementTagNameMap; list?: number; link?: string; text?: string };

type AgentState =
  | "stopped"
  | "starting"
  | "running"
  | "asleep"
  | "restarting"
  | "failed"
  | "stalled"
  | "unresponsive"
  | "stopping";

interface Budget {
  daily_usd: number;
  daily_tokens: number;
  calls_per_turn: number;
}

interface AgentSummary {
  status: {
    agent: string;
    state: AgentState;
    harness: string | null;
    release?: string | null;
    model: string | null;
    error: Failure | null;
  };
  today: { usd: number; budget: Budget } | null;
}

interface Choices {
  harnesses: { name: string; label: string }[];
  default_harness: string;
  models: string[];
}

interface OpenQuestion {
  id: number;
  chat: string;
  text: string;
  takes_text: boolean;
  choices: { number: number; word: string }[];
}

interface AgentEvent {
  state?: { state: AgentState; step: string | null; error: Failure | null };
  turn?: {
    chat: string;
    id: number;
    event: {
      accepted?: object;
      begun?: object;
      step?: string;
      text?: string;
      tool?: string;
      warning?: string;
      held_up?: Failure;
      ended?: object;
    };
  };
  question_asked?: OpenQuestion;
  question_closed?: { id: number };
  notice?: { chat: string };
  /** Events were missed, so what is shown must be read again. */
  lagged?: object;
}

type TurnState = "queued" | "running" | "answered" | "failed" | "cancelled" | "cut_off";

interface Turn {
  id: number;
  at: string;
  harness: string | null;
  state: TurnState;
  error: Failure | null;
  starts_afresh: boolean;
  message: { text: string; files: string[] } | null;
  answer: { steps: Step[]; files: string[] };
}

interface ChatSummary {
  key: string;
  turns: number;
  last_at: string;
}

interface ToolCall {
  name: string;
  arguments: string;
  outcome: "unknown" | "returned" | "failed";
  result: string | null;
}

interface FileChange {
  path: string;
  kind: "created" | "modified" | "deleted";
  is_folder: boolean;
  not_kept: string | null;
  is_shared: boolean;
}

interface ActivityEntry {
  id: number;
  at: string;
  chat: string | null;
  turn: {
    id: number;
    asked_by: "owner" | "schedule" | "background_task";
    message: string;
    harness: string;
    state: TurnState;
  } | null;
  tools: ToolCall[];
  files: FileChange[];
  hosts: { host: string; outcome: "reached" | "refused" | "unreachable"; ambiguous: boolean }[];
  secrets: { name: string; host: string; ambiguous: boolean }[];
  cost: { calls: number; tokens: number; usd: number; estimated: boolean };
  incomplete: boolean;
}

interface ActivityPage {
  entries: ActivityEntry[];
  older: number | null;
  trimmed: boolean;
}

interface MemoryEntry {
  file: string;
  entry: string;
  text: string;
  withheld: boolean;
}

interface PersonaFile {
  name: string;
  text: string;
  saved: string;
  example: string | null;
}

interface Total {
  calls: number;
  estimated: number;
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  usd: number;
  cache_saved_usd: number;
}

interface Spending {
  days: (Total & { day: string })[];
  chats: (Total & { chat: string })[];
  models: (Total & { model: string })[];
  total: Total;
  budget: Budget;
  prices_date: string;
}

interface ScheduleRow {
  schedule: { name: string; text: string; to: string | null; paused?: boolean; by_agent?: boolean };
  when: string;
  next: string;
  last: string;
}
