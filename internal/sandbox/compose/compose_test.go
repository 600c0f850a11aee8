package compose

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"
)

// outsideContent is the content of every file outside the repository. It is neither valid YAML nor a
// valid env file, so reading it would change the error.
const outsideContent = "{ made-up: 'secret"

// newRepository creates a repository from a txtar archive, whose leading comment becomes compose.yaml.
// A file named "a -> b" becomes a symlink. A folder named outside is created next to the repository.
func newRepository(t testing.TB, files string) string {
	t.Helper()
	repository := filepath.Join(t.TempDir(), "repository")
	archive := txtar.Parse([]byte(files))
	for _, file := range append(archive.Files,
		txtar.File{Name: "compose.yaml", Data: archive.Comment},
		txtar.File{Name: "../outside/file", Data: []byte(outsideContent)},
		txtar.File{Name: "../outside/.env", Data: []byte(outsideContent)},
	) {
		name, link, isLink := strings.Cut(file.Name, " -> ")
		path := filepath.Join(repository, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if !isLink {
			must(t, os.WriteFile(path, file.Data, 0o600))
		} else if err := os.Symlink(link, path); err != nil {
			t.Skip("no links here:", err)
		}
	}
	return repository
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, files string, chosen ...string) (Model, error) {
	t.Helper()
	repository := newRepository(t, files)
	return Load(t.Context(), []string{filepath.Join(repository, "compose.yaml")}, repository, chosen)
}

func mustLoad(t *testing.T, files string, chosen ...string) Model {
	t.Helper()
	model, err := load(t, files, chosen...)
	must(t, err)
	return model
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// shopFiles returns the txtar archive of a typical project, which loads as shopModel.
func shopFiles(t testing.TB) string {
	text, err := os.ReadFile("testdata/shop.yaml")
	must(t, err)
	return strings.ReplaceAll(string(text), "\r", "") + `-- .env --
DB_PORT=5433
DB_PASSWORD="made up"
-- db.env --
POSTGRES_USER=shop_${DB_PORT}
PGPORT=1
-- init/schema.sql --
`
}

var shopModel = Model{
	Services: []Service{{
		Name: "cache", Image: "redis:7", Aliases: []string{"redis"}, Hostname: "redis", Init: true,
		Command: []string{"--save", ""},
		Health:  &HealthCheck{[]string{"redis-cli", "ping"}, 30 * time.Second, 30 * time.Second, time.Minute, 3},
		Ports:   []Port{{6379, 6379}},
		Volumes: []Volume{{Target: "/data"}},
		Tmpfs:   []string{"/tmp"},
	}, {
		Name: "db", Image: "postgres:16-alpine", Aliases: []string{"shop-db", "database"}, ShmSize: 128 << 20,
		Env:     map[string]string{"POSTGRES_DB": "shop", "POSTGRES_USER": "shop_5433", "POSTGRES_PASSWORD_FILE": "/run/secrets/password", "PGPORT": "5432"},
		Health:  &HealthCheck{[]string{"/bin/sh", "-c", "pg_isready -U $POSTGRES_USER"}, 5 * time.Second, 30 * time.Second, 0, 10},
		Ports:   []Port{{5433, 5432}},
		Volumes: []Volume{{Name: "data", Target: "/var/lib/postgresql/data"}},
		Copies:  []Copy{{Source: "init", Target: "/docker-entrypoint-initdb.d"}, {Content: []byte("made up"), Target: "/run/secrets/password"}},
	}, {
		Name: "migrate", Image: "ghcr.io/example/migrate:4", User: "1000:1000", WorkDir: "/work",
		Entrypoint: []string{},
		Command:    []string{"migrate", "-path", "/my migrations", "up"},
		DependsOn:  []Dependency{{"db", Healthy}},
		Copies:     []Copy{{Content: []byte("port=5433"), Target: "/settings"}},
	}},
	Notices: []string{
		`service "db" gets a copy of "init" at /docker-entrypoint-initdb.d, so neither side sees the other's changes`,
		`service "web" is left out, since it has build: only ready images are started`,
	},
}

func TestLoadTypicalProject(t *testing.T) {
	model := mustLoad(t, shopFiles(t))
	wantEqual(t, model, shopModel)
	wantEqual(t, model.Hosts(), []string{"cache", "database", "db", "migrate", "redis", "shop-db"})
}

func TestLoadAcceptsWindowsEncodings(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for name, encode := range map[string]func([]byte) ([]byte, error){"BOM": unicode.UTF8BOM.NewEncoder().Bytes, "UTF-16": utf16.NewEncoder().Bytes} {
		t.Run(name, func(t *testing.T) {
			repository := newRepository(t, shopFiles(t))
			for _, file := range []string{"compose.yaml", ".env", "db.env"} {
				text, err := os.ReadFile(filepath.Join(repository, file))
				must(t, err)
				text, err = encode([]byte(strings.ReplaceAll(string(text), "\n", "\r\n")))
				must(t, err)
				must(t, os.WriteFile(filepath.Join(repository, file), text, 0o600))
			}
			model, err := Load(t.Context(), []string{filepath.Join(repository, "compose.yaml")}, repository, nil)
			must(t, err)
			wantEqual(t, model, shopModel)
		})
	}
}

func roundTrip(t *testing.T, model Model) (stored Model) {
	text, err := json.Marshal(model)
	must(t, err)
	must(t, json.Unmarshal(text, &stored))
	return stored
}

func TestModelRoundTripsThroughJSON(t *testing.T) { wantEqual(t, roundTrip(t, shopModel), shopModel) }

func serviceNames(model Model) string {
	var names []string
	for _, service := range model.Services {
		names = append(names, service.Name)
	}
	return strings.Join(names, " ")
}

func TestLoadChecksOnlySelectedServices(t *testing.T) {
	const file = `services:
  a: {image: a, depends_on: {z: {condition: service_completed_successfully}, tool: {condition: service_started, required: false}}}
  app: {build: ., depends_on: [z]}
  bad: {image: "${IMAGE:?}", pid: host, typo: 1, extends: {file: ../outside/file, service: x}}
  tool: {image: a, profiles: [tools]}
  z: {image: a}
`
	for chosen, names := range map[string]string{"a": "z a", "app": "z", "tool": "tool", "z a z": "z a"} {
		wantEqual(t, serviceNames(mustLoad(t, file, strings.Fields(chosen)...)), names)
	}
	wantEqual(t, mustLoad(t, file, "a").Services[1].DependsOn, []Dependency{{"z", Completed}})
	if _, err := load(t, file, "y"); err == nil || !strings.Contains(err.Error(), `no service "y": choose among ["a" "app"`) {
		t.Errorf("an unknown service got %v", err)
	}
}

func TestLoadReadsProfilesFromEnvFile(t *testing.T) {
	wantEqual(t, serviceNames(mustLoad(t, `services:
  a: {image: a, profiles: [one]}
  b: {image: a, profiles: [two]}
-- .env --
COMPOSE_PROFILES=two,three
`)), "b")
}

func TestLoadIgnoresHostEnvironment(t *testing.T) {
	t.Setenv("TOKEN", "made-up-host-value")
	t.Setenv("COMPOSE_PROFILES", "other")
	model := mustLoad(t, `services:
  a:
    image: a
    command: ["$TOKEN", "${TOKEN:-default}"]
    environment: [TOKEN, OWN]
    env_file: a.env
  b: {image: a, profiles: [other]}
-- .env --
OWN=own$TOKEN
-- a.env --
TOKEN
FROM_FILE=${TOKEN}
`)
	wantEqual(t, model, Model{
		Services: []Service{{Name: "a", Image: "a", Command: []string{"", "default"}, Env: map[string]string{"OWN": "own", "FROM_FILE": ""}}},
		Notices:  []string{"the variable TOKEN is not set and counts as empty; " + unsetVariableAdvice},
	})
}

func TestLoadFollowsIncludeAndExtends(t *testing.T) {
	model := mustLoad(t, `include:
  - db/compose.yaml
  - {path: [cache/compose.yaml, cache/more.yaml], env_file: cache/other.env, project_directory: .}
services:
  db:
    environment: {B: main}
  worker:
    extends: {file: base/worker.yaml, service: worker}
    build: !reset null
    privileged: !reset null
    ports: !override ["2:2"]
    volumes: ["${PWD}/own:/own"]
-- db/compose.yaml --
include: [../compose.yaml]
services:
  db: {image: "postgres:$TAG", environment: [A=included, B=included], volumes: ["./init:/init"]}
-- db/.env --
TAG=16
-- cache/compose.yaml --
services:
  cache: {image: "redis:$TAG", volumes: ["./conf:/conf"]}
---
services:
  cache: {user: redis}
-- cache/more.yaml --
services:
  cache: {init: true}
-- cache/other.env --
TAG=7
-- base/worker.yaml --
services:
  worker: {extends: {file: ../common.yaml, service: common}, build: ., privileged: true, ports: ["1:1"], volumes: ["./jobs:/jobs"]}
-- common.yaml --
services:
  common: {extends: plain, env_file: common.env}
  plain: {image: worker}
-- common.env --
C=common
`)
	wantEqual(t, model.Services, []Service{
		{Name: "cache", Image: "redis:7", User: "redis", Init: true, Copies: []Copy{{Source: "conf", Target: "/conf"}}},
		{Name: "db", Image: "postgres:16", Env: map[string]string{"A": "included", "B": "main"}, Copies: []Copy{{Source: "db/init", Target: "/init"}}},
		{Name: "worker", Image: "worker", Env: map[string]string{"C": "common"}, Ports: []Port{{2, 2}},
			Copies: []Copy{{Source: "base/jobs", Target: "/jobs"}, {Source: "own", Target: "/own"}}},
	})
}

func TestLoadResolvesSymlinksInCopySources(t *testing.T) {
	model := mustLoad(t, `services:
  a: {image: a, volumes: ["./link/sub:/sub", ".:/app"], secrets: [{source: key, target: k}]}
secrets:
  key: {file: link/key}
-- link -> real --
-- real/key --
-- .env/bin/python --
`)
	wantEqual(t, model.Services[0].Copies, []Copy{{Source: ".", Target: "/app"}, {Source: "real/key", Target: "/run/secrets/k"}, {Source: "real/sub", Target: "/sub"}})
}

// withService returns a Compose file with the single service "db". The given keys start at line 4.
func withService(keys string) string {
	return "services:\n  db:\n    image: postgres\n    " + keys + "\n"
}

func TestLoadReportsNotices(t *testing.T) {
	for keys, notice := range map[string]string{
		"restart: always\n    privileged: false\n    cap_add: []\n    cap_drop: [ALL]\n    mem_limit: 1g\n    x-own: 1": "",
		"network_mode: bridge\n    labels: [a=b]\n    command: $$HOME ${A:-$B}":                                         "",
		`ports: ["53:53/udp", "54:54/udp"]`:              `service "db" has UDP ports, which are not published: reach them by the service's name`,
		"ports: [5432]":                                  `service "db" names no port to publish 5432 on: reach it as db:5432`,
		"deploy: {replicas: 3}":                          `service "db" runs once, not 3 times`,
		"platform: linux/amd64":                          `service "db" runs on the engine's own platform, whether or not that is "linux/amd64"`,
		"read_only: true":                                `service "db" can write to its own files: read_only is ignored`,
		"tmpfs: ['/t:size=1m,exec']":                     `service "db" gets the tmpfs "/t" without its options`,
		"volumes: [./data:/data]":                        `service "db" gets an empty folder at /data, since "data" does not exist`,
		"networks: {default: {ipv4_address: 192.0.2.1}}": `service "db" does not get its fixed address: reach it by name`,
		"networks: [a, b]\nnetworks: {a: , b: }":         "the networks a, b become one, so every service can reach every other",
		"depends_on: [app]\n  app: {build: .}": `service "app" is left out, since it has build: only ready images are started` + "\n" +
			`service "db" starts without "app", which it depends on`,
	} {
		t.Run(keys, func(t *testing.T) { wantEqual(t, strings.Join(mustLoad(t, withService(keys)).Notices, "\n"), notice) })
	}
}

func TestLoadFailsWhenCancelled(t *testing.T) {
	repository := newRepository(t, withService(""))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Load(ctx, []string{filepath.Join(repository, "compose.yaml")}, repository, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	repository := newRepository(f, shopFiles(f))
	file := filepath.Join(repository, "compose.yaml")
	f.Add(txtar.Parse([]byte(shopFiles(f))).Comment)
	f.Add([]byte(withService("extends: {file: compose.yaml, service: b}\n  b: {tmpfs: /t, volumes: [./init/..:/a]}\ninclude: [compose.yaml]")))
	f.Fuzz(func(t *testing.T, text []byte) {
		must(t, os.WriteFile(file, text, 0o600))
		model, err := Load(t.Context(), []string{file}, repository, nil)
		if err != nil {
			if strings.Contains(err.Error(), outsideContent) && !strings.Contains(string(text), outsideContent) {
				t.Errorf("a file outside was read: %v", err)
			}
			return
		}
		wantEqual(t, roundTrip(t, model).Services, model.Services)
		for _, s := range model.Services {
			for _, word := range append([]string{s.Name, s.Image, s.User, s.WorkDir, s.Hostname}, s.Aliases...) {
				if strings.HasPrefix(word, "-") || strings.ContainsAny(word, "\x00\r\n") {
					t.Errorf("%q passed", word)
				}
			}
			for _, c := range s.Copies {
				if c.Source != "" && !filepath.IsLocal(c.Source) {
					t.Errorf("%q passed", c.Source)
				}
			}
		}
	})
}
