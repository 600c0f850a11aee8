package store

import (
	"database/sql"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/reserve"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 1000, time.UTC)

func openAt(t testing.TB, path string) *Store {
	s := testnet.Must(Open(t.Context(), path, reserveBeside(path)))(t)
	t.Cleanup(func() { testnet.Check(t, s.Close()) })
	return s
}

func reserveBeside(path string) *reserve.Reserve { return reserve.In(filepath.Dir(path)) }

func putWithRules(t *testing.T, s *Store, session Session, rules ...Rule) error {
	changes := []Change{{Session: &session}}
	for _, rule := range rules {
		changes = append(changes, Change{Rule: &rule})
	}
	return s.Apply(t.Context(), reserve.Ordinary, changes...)
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(allowlist.Rule{}, netip.AddrPort{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEveryFieldSurvivesAReopening(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd #name %41?.db")
	session := Session{
		ID: "s_1", Name: "one", Kind: "proxy", Configured: true, KeepsInspect: true, Hold: new(time.Second), Password: "password", Created: noon,
		Keys: []Key{{Credential: "claude", Targets: []string{"api.anthropic.com:443"}, StandIn: "sandstile_x"}},
	}
	ended := Session{ID: "s_0", Name: "one", Created: noon, Ended: noon.Add(time.Hour)}
	rule := func(id, session string) Rule {
		return Rule{ID: id, Session: session, Action: allowlist.Deny, Rule: testnet.Must(allowlist.ParseRule("*.a.test:22"))(t), Source: "api", Created: noon}
	}
	record := filter.Record{
		ID: 7, Session: "s_1", Time: noon, Kind: filter.KindHTTP, Method: "GET", Host: "a.test", Port: 80, Path: "/'; DROP TABLE records; --",
		Address: netip.MustParseAddrPort("[2606:2800::1]:80"), Outcome: filter.Failed, Reason: filter.Cut, Detail: "why", Rule: "*",
		Read: true, Credential: "claude", Status: 200, Open: true, BytesSent: 1 << 40, BytesReceived: 2, Duration: 3 * time.Microsecond,
	}
	tallies := Tallies{{"s_1", HourOf(noon)}: 1}

	s := openAt(t, path)
	testnet.Check(t, putWithRules(t, s, ended, rule("r_0", "s_0")))
	testnet.Check(t, putWithRules(t, s, session, rule("r_1", "s_1")))
	testnet.Check(t, s.Apply(t.Context(), reserve.Ordinary, Change{Rule: new(rule("r_2", ""))}))
	testnet.Check(t, s.PutRecords(t.Context(), []filter.Record{{ID: 7, Session: "s_1"}, record}, tallies))
	testnet.Check(t, s.Close())

	s = openAt(t, path)
	wantEqual(t, testnet.Must(s.Sessions(t.Context()))(t), []Session{ended, session})
	wantEqual(t, testnet.Must(s.OpenSessions(t.Context()))(t), []Session{session})
	wantEqual(t, testnet.Must(s.RulesInForce(t.Context()))(t), []Rule{rule("r_1", "s_1"), rule("r_2", "")})
	wantEqual(t, testnet.Must(s.Records(t.Context(), RecordQuery{RecordFilter: RecordFilter{Session: "s_1"}, Limit: 9}))(t), []filter.Record{record})
	wantEqual(t, testnet.Must(s.Tallies(t.Context(), HourOf(noon)))(t), tallies)
	wantEqual(t, testnet.Must(query(t.Context(), s, lastColumn(1), "PRAGMA journal_mode"))(t), []string{"wal"})
}

func TestEveryWriteAsksMacOSForAFullSync(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	for pragma, want := range map[string]string{"synchronous": "2", "fullfsync": "1", "checkpoint_fullfsync": "1"} {
		wantEqual(t, testnet.Must(collect(t.Context(), s.writer, lastColumn(1), "PRAGMA "+pragma))(t), []string{want})
	}
}

func lastColumn(columns int) func(*sql.Rows) (string, error) {
	return func(rows *sql.Rows) (last string, err error) {
		into := make([]any, columns)
		for i := range into {
			into[i] = &last
		}
		return last, rows.Scan(into...)
	}
}

func TestASessionAndItsRulesAreStoredTogetherOrNotAtAll(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	twice := Rule{ID: "r_1", Session: "s_1"}
	testnet.WantError(t, putWithRules(t, s, Session{ID: "s_1"}, twice, twice), "UNIQUE")
	wantEqual(t, testnet.Must(s.Sessions(t.Context()))(t), nil)
}

func TestExpire(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	old := noon.Add(-time.Hour)
	for _, session := range []Session{{ID: "s_open"}, {ID: "s_gone", Ended: old}, {ID: "s_recent", Ended: noon}, {ID: "s_kept", Ended: old, Kept: true}} {
		testnet.Check(t, putWithRules(t, s, session, Rule{ID: "r" + session.ID, Session: session.ID}))
	}
	records := []filter.Record{{ID: 1, Session: "s_open", Time: old, Open: true}}
	for range 3 * spanSize {
		records = append(records, filter.Record{ID: int64(len(records) + 1), Session: "s_gone", Time: old, Path: strings.Repeat("x", 200)})
	}
	records = append(records, filter.Record{ID: 9000, Session: "s_open", Time: noon})
	testnet.Check(t, s.PutRecords(t.Context(), records, Tallies{{"s_open", 1}: 1, {"s_open", 2}: 1}))
	testnet.Check(t, s.exec(t.Context(), "PRAGMA wal_checkpoint"))
	full := testnet.Must(fileSize(s.path))(t)
	column := func(statement string) []string {
		return testnet.Must(query(t.Context(), s, lastColumn(1), statement))(t)
	}

	testnet.Check(t, s.Expire(t.Context(), noon, noon, 2))
	wantEqual(t, column("SELECT id FROM records ORDER BY id"), []string{"1", "9000"})
	wantEqual(t, column("SELECT id FROM sessions UNION ALL SELECT session FROM rules ORDER BY 1"), []string{"s_kept", "s_kept", "s_open", "s_open", "s_recent", "s_recent"})
	wantEqual(t, column("SELECT hour FROM tallies"), []string{"2"})
	wantEqual(t, column("SELECT first FROM spans"), []string{"0", "8192"})
	if size := testnet.Must(fileSize(s.path))(t); size > 30*4096 || full < 60*4096 {
		t.Errorf("the file went from %d to %d bytes, want most of it given back", full, size)
	}

	testnet.Check(t, s.Expire(t.Context(), noon.Add(time.Hour), noon.Add(time.Hour), 2))
	wantEqual(t, testnet.Must(s.LastRecordID(t.Context()))(t), 9000) // an id is never used again
}

func TestRecordsFromTheFutureDoNotStopExpiry(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	records := make([]filter.Record, expireChunk+1)
	for i := range records {
		records[i] = filter.Record{ID: int64(i + 1), Time: noon.AddDate(10, 0, 0)}
	}
	records[expireChunk].Time = noon.Add(-time.Hour)
	testnet.Check(t, s.PutRecords(t.Context(), records, nil))
	testnet.Check(t, s.Expire(t.Context(), noon, noon, 0))
	wantEqual(t, testnet.Must(s.Records(t.Context(), RecordQuery{Limit: 1}))(t)[0].ID, expireChunk)
}
