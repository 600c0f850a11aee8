// The admin API's types, for checking the page's scripts.

type Outcome = 'pending' | 'allowed' | 'blocked' | 'refused' | 'failed';

type Reason =
  | 'not_allowed' | 'denied'
  | 'reserved_address' | 'name_mismatch' | 'foreign_credential' | 'route_not_listed' | 'read_only' | 'malformed' | 'limit'
  | 'dns_error' | 'connect_error' | 'tls_error' | 'credential_error' | 'cut';

interface Page<Item> {
  items: Item[];
  next: string;
}

type Ending = 'exited' | 'failed' | 'user' | 'idle' | 'turn' | 'disk' | 'disk_full' | 'abandoned' | 'serve_stopped' | 'serve_restarted';

interface Session {
  id: string;
  name: string;
  state: 'open' | 'ended';
  created: string;
  ended?: string;
  ending?: Ending;
  kept?: boolean;
  pushes?: Push[];
  usage: Usage;
  token_budget: number | null;
}

interface Push {
  id: string;
  time: string;
  state: 'started' | 'done' | 'failed';
  failure?: string;
  repositories?: { name: string; text?: string; link?: string; failure?: string }[];
}

interface Usage {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  estimated: boolean;
}

interface Caution {
  kind: 'look_alike' | 'punycode' | 'shared_suffix' | 'ai_host' | 'provider_tool' | 'uninspected' | 'upload';
  text: string;
}

interface Pending {
  id: string;
  session: string;
  session_name: string;
  kind: 'host' | 'path' | 'tool' | 'tunnel';
  state: 'waiting' | 'settled' | 'dismissed';
  rule: string;
  host: string;
  port: number;
  method: string;
  path: string;
  count: number;
  first_seen: string;
  held_until: string;
  cautions: Caution[];
}

interface Decision {
  action: 'allow' | 'deny';
  scope: 'session' | 'always';
}

interface RuleSpec extends Decision {
  rule: string;
  session?: string;
  session_name?: string;
}

interface Rule extends RuleSpec {
  id: string;
  source: 'config' | 'api' | 'decision';
  created: string;
}

interface MadeRule extends Rule {
  existed?: boolean;
  warning?: string;
}

interface RequestRecord {
  id: number;
  session: string;
  time: string;
  kind: 'http' | 'tunnel' | 'intercepted';
  method: string;
  host: string;
  port: number;
  path: string;
  address: string;
  outcome: Outcome;
  reason: Reason | '';
  detail: string;
  rule: string;
  needed_rule: string;
  credential: string;
  status: number;
  open: boolean;
  bytes_sent: number;
  bytes_received: number;
  duration_ms: number;
  fetched_by: string;
  model: string;
  usage?: Usage;
}

interface Explanation {
  reason: Reason | '';
  needed_rule: string;
  decided_by?: Rule;
  cautions: Caution[];
}

interface Finding {
  path: string;
  why: string;
  line?: number;
  masked?: string;
}

interface Commit {
  id: string;
  subject: string;
}

interface ChangedFile {
  path: string;
  was?: string;
  status: 'added' | 'changed' | 'deleted' | 'renamed';
  binary: boolean;
  added: number;
  removed: number;
  diff: string;
  cut: boolean;
  needs_consent?: boolean;
  version: string;
}

interface DiffPage {
  diff: string;
  next: number;
  size: number;
}

interface RepositoryReport {
  name: string;
  folder: string;
  summary?: string;
  notes?: string[];
  files?: ChangedFile[];
  refused?: Finding[];
  sensitive?: Finding[];
  secrets?: Finding[];
  excluded?: string[];
  undone?: Finding[];
  unpushed?: Commit[];
  merged?: Commit[];
}

type Action = 'show' | 'apply' | 'push';

interface ProposalRequest {
  action: Action;
  branch: string;
  from: string;
  exclude: string[];
}

interface Other {
  repository: string;
  from?: string;
  text: string;
}

interface Inventory {
  files: number;
  items: string[];
  tag: string;
}

interface Proposal {
  id?: string;
  diff_id?: string;
  time: string;
  others?: Other[];
  left_out?: { text: string }[];
  repositories: RepositoryReport[];
  fixes?: string;
}

interface Consent {
  accept_sensitive: boolean;
  accept_secrets: boolean;
  accept_unpushed: boolean;
  accept_undone: boolean;
  message: string;
  pull_request: string;
}

interface Carried {
  outcomes?: { text: string; link?: string }[];
  failure?: string;
  warning?: string;
}

type Change =
  | { type: 'request'; data: RequestRecord }
  | { type: 'pending'; data: Pending }
  | { type: 'rule'; data: Rule & { removed: boolean } }
  | { type: 'session'; data: Session };
