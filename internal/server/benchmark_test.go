//go:build unix

package server_test

import (
	"database/sql"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var recordCount = flag.Int("records", 5_000_000, "how many records BenchmarkTenTimesTheUsualSize starts with")

const filledDays = 25

// fillDatabase adds 1,000 open sessions, 100,000 rules of which half apply always, and the records.
// The session big has every other record. Two hosts always have the same outcome, so that a filter for
// such a host and another outcome has many records to skip and finds none.
func (ts *testServer) fillDatabase(now time.Time) {
	db := assert.Must(sql.Open("sqlite", ts.path("state", "sandstile.db")))(ts.t)
	defer db.Close()
	numbers := func(count int) string {
		return fmt.Sprintf("WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %d) ", count)
	}
	period := filledDays * 24 * time.Hour
	assert.Must(db.ExecContext(ts.t.Context(), `
		PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000;
		`+numbers(1000)+`INSERT INTO sessions (id, name, kind, configured, inspect, password, keys, created)
		SELECT format('s_%012d', n), iif(n = 1, 'big', 'small-' || n), 'proxy', 0, 0, 'made-up-' || n, '[]', :start FROM numbers;
		`+numbers(100_000)+`INSERT INTO rules
		SELECT format('r_%012d', n), iif(n % 2, format('s_%012d', 1 + n / 2 % 1000), NULL), iif(n % 10, 'allow', 'deny'),
			format('%shost%d.example.org', iif(n % 3, '', '*.'), n), 'api', :start FROM numbers;
		`+numbers(*recordCount)+`INSERT INTO records
		SELECT n, format('s_%012d', iif(n % 2, 1, 2 + n / 2000 % 999)), :start + n * :step, 'tunnel', 'CONNECT',
			CASE WHEN n % 5 < 2 THEN 'allowed.example.com' WHEN n % 5 = 2 THEN 'blocked.example.com' ELSE 'host' || (n / 50 % 1000) || '.example.org' END,
			443, '', '93.184.216.34:443',
			CASE WHEN n % 5 = 2 THEN 'blocked' WHEN n % 55 = 3 THEN 'failed' WHEN n % 55 = 4 THEN 'refused' ELSE 'allowed' END,
			'', '', '*.example.com', '', '', 200, 0, 2000, 50000, 1000, '', '', 0, 0, 0, 0, 0, 0 FROM numbers;
		INSERT INTO sizes SELECT session, 300 * count(*) FROM records GROUP BY session;
		INSERT INTO spans SELECT id / 2048 * 2048, time FROM records WHERE id IN (`+numbers(*recordCount/2048+1)+`
			SELECT min(n * 2048 - 1, (SELECT max(id) FROM records)) FROM numbers);
		PRAGMA journal_mode = WAL`,
		sql.Named("start", now.Add(-period).UnixMicro()), sql.Named("step", period.Microseconds()/int64(*recordCount))))(ts.t)
}

// getWithoutTimeout makes a GET call with no time limit, and discards the body.
func (ts *testServer) getWithoutTimeout(path string) {
	req := assert.Must(http.NewRequestWithContext(ts.t.Context(), http.MethodGet, "http://"+ts.server.Admin+path, nil))(ts.t)
	req.Header.Set("Authorization", "Bearer "+ts.token)
	req.Close = true
	res := assert.Must(new(http.Transport).RoundTrip(req))(ts.t)
	defer res.Body.Close()
	assert.Must(io.Copy(io.Discard, res.Body))(ts.t)
	if res.StatusCode != http.StatusOK {
		ts.t.Fatalf("%s: got %s", path, res.Status)
	}
}

func (ts *testServer) databaseMiB() (size float64) {
	for _, name := range []string{"sandstile.db", "sandstile.db-wal"} {
		size += float64(assert.Must(os.Stat(ts.path("state", name)))(ts.t).Size()) / (1 << 20)
	}
	return size
}

// A timing has the process's CPU time as well as the wall time, since other work on the machine affects
// that less.
type timing struct{ wall, cpu time.Duration }

func measure(work func()) timing {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	start, used := time.Now(), cpu()
	work()
	return timing{time.Since(start), cpu() - used}
}

// medianAndMax ranks the wall times and the CPU times separately.
func medianAndMax(timings []timing) (median, highest timing) {
	var walls, cpus []time.Duration
	for _, c := range timings {
		walls, cpus = append(walls, c.wall), append(cpus, c.cpu)
	}
	slices.Sort(walls)
	slices.Sort(cpus)
	return timing{walls[len(timings)/2], cpus[len(timings)/2]}, timing{slices.Max(walls), slices.Max(cpus)}
}

func medianOfFive(work func()) timing {
	median, _ := medianAndMax([]timing{measure(work), measure(work), measure(work), measure(work), measure(work)})
	return median
}

// BenchmarkTenTimesTheUsualSize runs once whatever b.N is, since filling the database takes minutes.
// Run it with -benchtime 1x.
func BenchmarkTenTimesTheUsualSize(b *testing.B) {
	const settings = "allow: [live.example.com]\n"
	report := func(what string, c timing) {
		b.ReportMetric(c.wall.Seconds()*1000, what+"-ms")
		b.ReportMetric(c.cpu.Seconds()*1000, what+"-cpu-ms")
	}
	ts, now := newTestServer(b).start(settings), time.Now()
	ts.stop()
	ts.fillDatabase(now)
	b.ReportMetric(0, "ns/op")

	report("start", medianOfFive(func() { ts.start(settings) }))
	b.ReportMetric(ts.databaseMiB(), "MiB")
	report("sessions", medianOfFive(func() { ts.callAPI("GET /v1/sessions", "").want(http.StatusOK) }))
	for _, limit := range []string{"100", "1000"} {
		var times []timing
		for _, query := range everyFilter(now) {
			times = append(times, medianOfFive(func() { ts.callAPI("GET /v1/sessions/big/requests?limit="+limit+query, "").want(http.StatusOK) }))
		}
		_, highest := medianAndMax(times)
		report("slowest-page-of-"+limit, highest)
	}
	for _, name := range []string{"small-2", "big"} {
		report("hosts-of-"+name, measure(func() { ts.getWithoutTimeout("/v1/sessions/" + name + "/hosts") }))
	}
	report("suggest-for-small-2", measure(func() { ts.getWithoutTimeout("/v1/sessions/small-2/suggestion") }))
	report("backup", measure(func() { ts.getWithoutTimeout("/v1/backup") }))

	ts.HTTP("live.example.com", func(http.ResponseWriter, *http.Request) {})
	sandbox := ts.sandbox("default")
	requestsUntil := func(when string, done func() bool) {
		var times []timing
		for ; len(times) == 0 || !done(); time.Sleep(10 * time.Millisecond) {
			times = append(times, measure(func() { sandbox.request("GET http://live.example.com/").want(http.StatusOK) }))
		}
		median, highest := medianAndMax(times)
		report("median-request-"+when, median)
		report("slowest-request-"+when, highest)
	}
	start := time.Now()
	requestsUntil("before", func() bool { return time.Since(start) > 5*time.Second })

	ts.writeConfig(settings + fmt.Sprintf("retention: %dd", filledDays*4/5))
	assert.Must(ts.client.Reload(b.Context()))(b)
	db := assert.Must(sql.Open("sqlite", ts.path("state", "sandstile.db")))(b)
	defer db.Close()
	report("expiring-a-fifth", measure(func() {
		requestsUntil("while-expiring", func() (done bool) {
			assert.NoError(b, db.QueryRowContext(b.Context(), "SELECT min(id) >= ? FROM records", *recordCount/5).Scan(&done))
			return done
		})
	}))
	b.ReportMetric(ts.databaseMiB(), "MiB-after")
}

// everyFilter returns each combination of a host, an outcome, a time and a place to start.
func everyFilter(now time.Time) (queries []string) {
	since := func(ago time.Duration) string { return "&since=" + url.QueryEscape(now.Add(-ago).Format(time.RFC3339)) }
	for _, host := range []string{"", "allowed.example.com", "blocked.example.com", "host7.example.org"} {
		for _, outcome := range []string{"", "allowed", "blocked", "pending"} {
			for _, since := range []string{"", since(time.Minute), since(12 * 24 * time.Hour)} {
				for _, place := range []string{"", "&order=oldest", fmt.Sprint("&cursor=", *recordCount/2)} {
					queries = append(queries, "&host="+host+"&outcome="+outcome+since+place)
				}
			}
		}
	}
	return queries
}
