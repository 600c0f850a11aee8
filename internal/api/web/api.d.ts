// These are the admin API's types, for type-checking the page's scripts. Each interface declares
// only the fields that the page uses, and names its schema in the OpenAPI document.
// TestPageTypesMatchSchemas in internal/api/server compares the fields and enumerations with that schema.

type Outcome = 'pending' | 'allowed' | 'blocked' | 'refused' | 'failed';

type Reason =
  | 'not_allowed' | 'denied'
  | 'reserved_address' | 'name_mismatch' | 'foreign_credential' | 'route_not_listed' | 'read_only' | 'model_not_allowed' | 'malformed' | 'limit'
  | 'dns_error' | 'connect_error' | 'tls_error' | 'credential_error' | 'cut';

/** Schema: PageRecord */
interface Page<Item> {
  items: Item[];
  next: string;
}

type Ending = 'exited' | 'failed' | 'user' | 'idle' | 'turn' | 'disk' | 'disk_full' | 'abandoned' | 'serve_stopped' | 'serve_restarted';

/** Schema: Session */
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
  usage_by_model: ModelUsage[];
  token_budget: number | null;
}

/** Schema: ModelUsage */
interface ModelUsage {
  model: string;
  usage: Usage;
}

/** Schema: Push */
interface Push {
  id: string;
  time: string;
  state: 'started' | 'done' | 'failed';
  failure?: string;
  repositories?: PushResult[];
}

/** Schema: PushResult */
interface PushResult {
  name: string;
  text?: string;
  link?: string;
  failure?: string;
}

/** Schema: Usage */
interface Usage {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  estimated: boolean;
}

/** Schema: Caution */
interface Caution {
  kind: 'look_alike' | 'punycode' | 'shared_suffix' | 'ai_host' | 'provider_tool' | 'uninspected' | 'upload' | 'no_credential';
  text: string;
}

/** Schema: Pending */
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

/** Schema: Decision */
interface Decision {
  action: 'allow' | 'deny';
  scope: 'session' | 'always';
}

/** Schema: RuleSpec */
interface RuleSpec extends Decision {
  rule: string;
  session?: string;
}

/** A rule with the name of its session, which the page needs in order to describe it. */
type NamedRuleSpec = RuleSpec & Pick<Rule, 'session_name'>;

/** Schema: Rule */
interface Rule extends RuleSpec {
  id: string;
  session_name?: string;
  source: 'config' | 'api' | 'decision';
  created: string;
}

/** Schema: MadeRule */
interface MadeRule extends Rule {
  existed?: boolean;
  warning?: string;
}

/** Schema: Record */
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
  backend: string;
}

/** Schema: Explanation */
interface Explanation {
  reason: Reason | '';
  needed_rule: string;
  decided_by?: Rule;
  cautions: Caution[];
}

/** Schema: Finding */
interface Finding {
  path: string;
  why: string;
  line?: number;
  masked?: string;
}

/** Schema: Commit */
interface Commit {
  id: string;
  subject: string;
}

/** Schema: File */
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

/** Schema: DiffPage */
interface DiffPage {
  diff: string;
  next: number;
  size: number;
}

/** Schema: Report */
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

type ProposalAction = 'show' | 'apply' | 'push';

/** Schema: Request */
interface ProposalRequest {
  action: ProposalAction;
  branch: string;
  from: string;
  exclude: string[];
}

/** Schema: OtherWork */
interface OtherWork {
  repository: string;
  from?: string;
  text: string;
}

/** Schema: Inventory */
interface Inventory {
  files: number;
  items: string[];
  tag: string;
}

/** Schema: Proposal */
interface Proposal {
  id?: string;
  diff_id?: string;
  time: string;
  others?: OtherWork[];
  left_out?: { text: string }[];
  repositories: RepositoryReport[];
  fixes?: string;
}

/** Schema: Consent */
interface Consent {
  accept_sensitive: boolean;
  accept_secrets: boolean;
  accept_unpushed: boolean;
  accept_undone: boolean;
  message: string;
  pull_request: string;
}

/** Schema: ConsentResult */
interface ConsentResult {
  outcomes?: { text: string; link?: string }[];
  failure?: string;
  warning?: string;
}

/** An event from /v1/events. */
type ServerEvent =
  | { type: 'request'; data: RequestRecord }
  | { type: 'pending'; data: Pending }
  | { type: 'rule'; data: Rule & { removed: boolean } }
  | { type: 'session'; data: Session };
