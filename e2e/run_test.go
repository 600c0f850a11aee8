//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestRunMakesAClosedSandboxAndRemovesIt(t *testing.T) { onEachEngine(t, testRun) }

func testRun(t *testing.T, m *machine) {
	m.importPostgres("postgres")
	for _, name := range []string{"allowed.example.com", "new.example.com"} {
		m.host(name, testnet.Says("hello from "+name))
	}
	m.host("cut.example.com", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	m.run("head -c 20000000 /dev/urandom >large")
	m.host("large.example.com", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, filepath.Join(m.home, "large")) })
	m.write(".claude/CLAUDE.md", "a ticked note")
	m.write(".claude/skills/named/SKILL.md", "a skill for one run")
	m.write(".claude/skills/other/SKILL.md", "a skill that is not ticked")
	m.write(".docker/config.json", `{"proxies":{"default":{"httpsProxy":"http://me:made-up-login@proxy.example.com:8080"}}}`)
	m.run("{ cat /etc/hosts; echo 93.184.216.250 made-up-private.example.com; } >/run/hosts && mount --bind /run/hosts /etc/hosts")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount("/etc/hosts", syscall.MNT_DETACH)) })
	m.start()
	m.run("sandstile notes add ~/.claude/CLAUDE.md")

	t.Run("each", func(t *testing.T) {
		steps := map[string]func(*machine){
			"has a copy and nothing else of the host's": testWhatASandboxHas,
			"has no way out but the filter":             testASandboxsWayOut,
			"carries much, unchanged":                   testMuchIsCarried,
			"has a terminal":                            testRunsTerminal,
			"has services":                              testServices,
			"has odd services":                          testOddServices,
			"ends during its start":                     testEndsDuringItsStart,
			"ends when idle":                            testEndsWhenIdle,
		}
		if m.engine == string(sandbox.Podman) {
			steps["minds how Podman is set up"] = testPodmansSetUp
		}
		if m.engine == string(sandbox.Docker) || *full { // these depend least on the engine
			maps.Copy(steps, map[string]func(*machine){
				"copies odd checkouts":             testOddCheckouts,
				"refuses credentials and mistakes": testWhatRunRefuses,
				"resumes and discards":             testResumeAndDiscard,
				"ends when told":                   testEndsWhenTold,
				"waits for its own engine":         testAnotherEngine,
				"ends after a long turn":           testEndsAfterALongTurn,
				"ends when its command has gone":   testEndsWhenAbandoned,
				"keeps what cannot be stored":      testWhatCannotBeStored,
			})
		}
		for name, test := range steps {
			m.step(t, name, test)
		}
	})
	t.Run("asks at first", func(t *testing.T) { testTheFirstRun(m.within(t)) }) // last, since it adds a credential
	m.wantNothingLeft()
}

func testWhatASandboxHas(m *machine) {
	out := m.run("export PRIVATE=made-up-private GIVEN=given SSH_AUTH_SOCK=/tmp/agent; "+runIn("--name has --note skills/named --env GIVEN --env SET=set --cpus 0.5 --memory 256m --pids 99", `
		pwd; git log --format=%s; git status --short; cat kept.txt; git config -l; env; cat /run/secrets/* /etc/passwd || true; cat /proc/1/environ /etc/hosts ~/.claude/CLAUDE.md; find ~ /repos -type f; touch ~/.claude/skills/named/own
		id; grep -e ^Cap -e NoNewPrivs /proc/self/status; cd /sys/fs/cgroup; for limit in cpu.max memory.max pids.max cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes pids/pids.max; do cat $limit 2>/dev/null || true; done
		for folder in / /etc /sandstile; do if touch $folder/x 2>/dev/null; then echo can write; fi; done; grep -c BEGIN /etc/ssl/certs/ca-certificates.crt /usr/local/share/ca-certificates/*
		cat /proc/self/mountinfo`),
		"Session has (s_", "after 15m", "a turn of 2h", "/repos/shop\nsecond\nfirst\n M kept.txt\n?? new.txt\none\ntwo\nuncommitted\n", "user.name=Made Up",
		"GIVEN=given", "SET=set", "ANTHROPIC_API_KEY=sandstile_", "a ticked note", "skills/named/SKILL.md", "uid=1000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1",
		"\n50000", "\n268435456\n", "\n99\n", "sandstile.crt:1")
	for _, leak := range []string{"made-up-private", "SSH_AUTH", madeUpGitHubToken, "alias.private", "made-up-login", "notes.local", "other/SKILL.md", "can write", "docker.sock", ":/repos/shop:", m.home} {
		if strings.Contains(out, leak) {
			m.t.Errorf("the sandbox has %q:\n%s", leak, out)
		}
	}
	m.wantRemoved("", "has", "exited")
	m.run("sandstile diff has", "There are no changes.")
}

func testASandboxsWayOut(m *machine) {
	direct := m.Addr("allowed.example.com").String()
	m.run("("+runIn("--unattended --name out --inspect --allow allowed.example.com --allow cut.example.com", `
		curl -sS https://allowed.example.com/; echo
		env -i /usr/local/bin/curl -sS https://allowed.example.com/; echo ' directly, by the system roots'
		curl -s https://blocked.example.com/ || true; curl -s https://cut.example.com/ || echo ' was cut'
		nslookup c2VjcmV0.example.net >/dev/null || true
		curl -sSk -m 2 --noproxy '*' https://`+direct+`/ || echo no route; exit 7`)+"); echo exit $?",
		"hello from allowed.example.com\nhello from allowed.example.com directly", "half was cut", "no route", "Blocked: blocked.example.com (requests: 1)", "exit 7")
	if looked := strings.ToLower(strings.Join(m.Lookups(), " ")); strings.Contains(looked, "c2vjcmv0") || strings.Contains(looked, "blocked") {
		m.t.Errorf("looked up %s", looked)
	}
	m.run("sandstile log out", "allowed.example.com", "blocked.example.com")
}

// All of it goes over the engine's stdin and stdout, some to a reader that is late.
func testMuchIsCarried(m *machine) {
	m.run(`set -e; git clone -q shop much; cd much; cp ~/large copied
		sandstile run --name much --allow large.example.com -- sh -ec 'cat >typed; curl -sS -o fetched https://large.example.com/; cmp copied typed; cat fetched; echo apart >&2' <~/large 2>errors |
			{ dd bs=1 count=1 >printed; sleep 3; cat >>printed; }
		cat errors; sandstile diff much | git apply; cmp ~/large typed; cmp ~/large fetched; cmp ~/large printed`, "apart\n")
}

func testOddCheckouts(m *machine) {
	m.run(`git clone -q shop source && git -C source worktree add -q ../linked -b side && git clone -q --depth 1 file://$PWD/shop shallow && cd shallow &&
		git checkout -q --detach && git config http.extraheader "AUTHORIZATION: bearer ` + madeUpGitHubToken + `" && echo needed >it.local`)
	m.run("sandstile run --name odd --repo linked --repo shallow --copy shallow/it.local "+shell(`git branch --show-current; git log --format=%s; echo a >a.txt
		cd ../shallow; git log --format=%s; git status | head -1; cat it.local; echo b >b.txt; echo more >>it.local; if grep -r ghp_ /repos; then exit 1; fi`),
		"side\nsecond\nfirst\nsecond\n", "\nneeded\n")
	if patch := m.run("sandstile diff odd", "# linked, from ", "+++ b/a.txt", "# shallow, from ", "+++ b/b.txt"); strings.Contains(patch, "it.local") {
		m.t.Errorf("the patch has a file from --copy:\n%s", patch)
	}
	m.run("sandstile diff odd --only linked | git -C linked apply && cat linked/a.txt", "a")
}

func testWhatRunRefuses(m *machine) {
	m.run("git clone -q shop leaky && cd leaky && echo " + madeUpGitHubToken + " >token.local")
	for flags, phrase := range map[string]string{
		"--env GH=" + madeUpGitHubToken + " -- true":         "--env GH holds",
		"--env ANTHROPIC_API_KEY=mine -- true":               "only stand-ins",
		"--copy token.local -- echo it ran":                  "--copy token.local:1 holds",
		"--name leaks --env DOCKER_HOST=none -- echo it ran": "did not pass: runtime is open",
		"--image absent -- true":                             "there is no image absent",
		"--state state -- true":                              "the state folder",
		"codex":                                              "codex has no credential",
	} {
		if out := m.run("cd leaky && ! sandstile run "+flags, phrase); strings.Contains(out, madeUpGitHubToken) || strings.Contains(out, "it ran") {
			m.t.Errorf("run %s printed %s", flags, out)
		}
	}
	m.wantRemoved("", "leaks", "failed")
}

func testResumeAndDiscard(m *machine) {
	m.run("git clone -q shop moving && cd moving && echo mine >>kept.txt && sandstile run --name again --allow allowed.example.com " + shell(`
		echo first >work.txt; rm gone.txt; git add work.txt; git commit -qm "by the agent"; mkdir -p ~/.claude/projects/p; echo said >~/.claude/projects/p/talk.jsonl
		echo other >~/other; echo $ANTHROPIC_API_KEY >stand-in`))
	if patch := m.run("sandstile diff again", "+first", "-old"); strings.Contains(patch, "mine") {
		m.t.Errorf("the patch has the user's own work:\n%s", patch)
	}
	id := m.run("cd moving && git commit -qam later && echo later >kept.txt && " + m.idOf("", "again"))
	m.run("sandstile resume again "+shell(`cat kept.txt work.txt ~/.claude/projects/p/talk.jsonl; test ! -e gone.txt -a ! -e ~/other -a $ANTHROPIC_API_KEY != $(cat stand-in)
		curl -sS https://allowed.example.com/; echo second >>work.txt`), "s_"+strings.TrimSpace(id), "one\ntwo\nmine\nfirst\nsaid\nhello from allowed")
	m.run("sandstile diff again", "+first\n+second", "-old")
	m.run("sandstile discard again && sandstile log again && test ! -e .local/state/sandstile/sandboxes/s_"+id, "allowed.example.com")
	m.wantFailure("sandstile diff again", "nothing is kept")
	m.wantFailure("sandstile resume again", "nothing is kept")
}

func testRunsTerminal(m *machine) {
	m.write("terminal.sh", "cd shop; sandstile run --name terminal -- sh; echo exit $?; cat")
	tmux := "tmux -u -S " + m.t.TempDir() + "/tmux "
	m.run(tmux + "new-session -d -x 120 -y 40 'sh terminal.sh'")
	defer m.run(tmux + "kill-server")
	enter := func(line string, phrases ...string) {
		m.t.Helper()
		m.run(tmux + "send-keys " + shellWords(line) + " Enter")
		m.eventually(tmux+"capture-pane -p -J", phrases...)
	}
	m.eventually(tmux+"capture-pane -p -J", "Its page: http://127.0.0.1:3129/", "/repos/shop $")
	enter("stty size", "40 120")
	m.run(tmux + "resize-window -x 100 -y 30")
	enter("until stty size | grep '^30'; do sleep 0.1; done", "30 100")
	enter("echo asle$()ep; sleep 600", "asleep")
	m.run(tmux + "send-keys C-c")
	enter("echo interrupted $?", "interrupted 130")

	enter("curl -sS https://new.example.com/")
	m.eventually(tmux+"display -p '#{window_bell_flag} #{pane_title}'", "1 Sandstile: 1 pending: READ new.example.com")
	m.run("sandstile allow new.example.com --session terminal")
	m.eventually(tmux+"capture-pane -p -J", "hello from new.example.com")
	m.eventually(tmux + "display -p '#{pane_title}' | grep -v pending")
	enter("exit 3", "changes are kept", "exit 3\n")
	m.wantRemoved("", "terminal", "exited")
}

// The first run of an agent has its questions. Its image has no agent, which shows that it got so far.
func testTheFirstRun(m *machine) {
	m.run("git clone -q shop first && touch first/requirements.txt")
	m.write("first/package-lock.json", `{"packages": {"node_modules/a": {"resolved": "https://locked.example.com/a.tgz"}}}`)
	m.write("first/.npmrc", "@theirs:registry=https://theirs.example.com/")
	m.write(".npmrc", "registry=https://npm.example.com/\n@mine:registry=https://scope.example.com/\nhttps-proxy=http://other.example.com")
	m.write(".config/pip/pip.conf", "[global]\nindex-url = https://me:made-up@pip.example.com/simple\nproxy = http://other.example.com\nextra-index-url =\n  https://more.example.com")
	npmsDefault := assert.Must(url.Parse(strings.TrimSpace(m.run("cd / && npm config get registry --userconfig /dev/null"))))(m.t).Host
	m.write("first.sh", "cd first; sandstile run --name first codex; sandstile run --name second -- curl -sS http://sandstile.invalid/; echo done; cat")
	tmux := "tmux -u -S " + m.t.TempDir() + "/tmux "
	m.run(tmux + "new-session -d -x 200 -y 60 'sh first.sh'")
	defer m.run(tmux + "kill-server")
	for _, step := range [][2]string{{"Type a number", "1"}, {"Paste the key", realKey}, {"Allow them in", "y"}, {"Allow these hosts in", "y"}} {
		m.eventually(tmux+"capture-pane -p -J", step[0])
		m.run(tmux + "send-keys " + step[1] + " Enter")
	}
	m.eventually(tmux+"capture-pane -p -J", `"codex": executable file not found`, "Allowed:\n  READ ", "\n  READ locked.example.com\n", "done")
	shown := m.run(tmux+"capture-pane -p -J -S -", // which does not show the key
		"READ "+npmsDefault+" (from npm's settings)", "READ npm.example.com (from npm's settings)", "READ scope.example.com (from npm's settings)",
		"READ pip.example.com (from pip3's settings)", "READ more.example.com (from pip3's settings)",
		"READ theirs.example.com (from .npmrc)", "READ locked.example.com (from package-lock.json)")
	if strings.Contains(shown, "other.example.com") || strings.Contains(shown, "me:made-up") {
		m.t.Errorf("the offer has more of the settings than their registries' hosts:\n%s", shown)
	}
	m.run("sandstile credentials", "codex-api-key.secret")
}

func testServices(m *machine) {
	m.run("git clone -q shop served")
	m.write("served/init/table.sql", "CREATE TABLE items AS SELECT 'from the repository' AS name;\n")
	m.write("served/compose.yaml", `services:
  db:
    image: postgres
    ports: ["5432:5432"]
    volumes: ["./init:/init:ro", "data:/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1], interval: 1s}
  probe:
    image: tools
    environment: {FROM_HOST: "${PRIVATE:-unset}"}
    depends_on: {db: {condition: service_healthy}}
    volumes: [/inner, "./init/table.sql:/inner/sub/table.sql"]
    command: [sh, -c, "{ env; cat /inner/sub/table.sql; nc db 5432 </dev/null && echo knows db; grep CapBnd /proc/self/status; curl -sk -m 2 https://`+m.Addr("allowed.example.com").String()+`/ || echo no way out; } >/tmp/index.html; httpd -f -h /tmp"]
  app: {build: .}
  absent: {image: absent, profiles: [other]}
volumes: {data: {}}
`)
	m.wantFailure("cd served && sandstile run --compose compose.yaml --service absent -- true", "absent; give --pull")
	const ask = `psql -At -U postgres -c 'SELECT name FROM items' -h `
	m.run("cd served && PRIVATE=made-up-private sandstile run --name served --image postgres --compose compose.yaml "+shell(
		ask+"localhost; "+ask+"db; curl -sS --retry 5 --retry-connrefused http://probe/; sed -i 's/image: tools/privileged: true/' compose.yaml"),
		"app", "from the repository\nfrom the repository\n", "FROM_HOST=unset", "CREATE TABLE items", "knows db", "CapBnd:\t00000000000000cb", "no way out")
	m.run("sandstile resume served "+shell("grep privileged compose.yaml; curl -sS --retry 5 --retry-connrefused http://probe/; "+ask+"localhost"), "00000000000000cb", "from the repository")
	m.wantRemoved("", "served", "exited")
}

func testOddServices(m *machine) {
	m.write("checked/Dockerfile", "FROM tools\nHEALTHCHECK --interval=1s CMD [\"test\", \"-e\", \"/tmp/index.html\"]")
	m.run("BUILDAH_FORMAT=docker " + m.engine + " build -q -t checked checked && git clone -q shop odd-services")
	m.write("odd-services/secret.txt", "a service's secret\n")
	m.write("odd-services/init", "#!/bin/sh\nsleep 2; { pwd; cat /run/secrets/*; grep ' /sys/fs/cgroup' /proc/mounts; } >/tmp/index.html; httpd -f -h /tmp")
	m.write("odd-services/compose.yaml", `services:
  twin:
    image: checked
    entrypoint: [/sbin/init]
    working_dir: /not/there
    tmpfs: [/run]
    secrets: [own]
    volumes: ["./init:/sbin/init", {type: volume, target: /masked, read_only: true}]
secrets: {own: {file: secret.txt}}
`)
	out := m.run("cd odd-services && chmod +x init && sandstile run --name twin --compose compose.yaml -- curl -sS --retry 2 --retry-connrefused http://twin/", "/not/there\na service's secret\n", " ro,")
	if strings.Contains(out, "made-up-private") || strings.Contains(out, "cgroup rw,") || strings.Contains(out, "cgroup2 rw,") {
		m.t.Errorf("the service has too much:\n%s", out)
	}
}

func testPodmansSetUp(m *machine) {
	m.run("mkdir alias && ln -s $(command -v podman) alias/docker && PATH=~/alias:$PATH && "+runIn("", "echo it ran"), "it ran")
	for setting, phrase := range map[string]string{"env_host = true": "your variables", `volumes = ["/run/engine/subscription:/shared"]`: `"/run/engine/subscription"`} {
		m.write("sharing.conf", "[containers]\n"+setting)
		m.wantFailure("export CONTAINERS_CONF_OVERRIDE=~/sharing.conf; ("+runIn("", "true")+")", phrase, "containers.conf")
	}
}

func testEndsWhenTold(m *machine) {
	ended := m.startSandbox("", "ended", "", "sleep 600")
	m.run("sandstile diff ended", "+changed by ended") // while it runs
	m.wantFailure("sandstile resume ended", "still running")
	m.run("sandstile session end ended")
	ended.wantExit(1, "because a user asked for that")
	ended.wantKept("user")

	discarded := m.startSandbox("", "discarded", "", "sleep 600")
	m.run("sandstile discard discarded")
	discarded.wantExit(1)
	m.wantRemoved("", "discarded", "user")
	m.wantFailure("sandstile diff discarded", "nothing is kept")

	interrupted := m.startSandbox("", "interrupted", "", "sleep 600")
	assert.NoError(m.t, interrupted.cmd.Process.Signal(syscall.SIGINT))
	interrupted.wantExit(130)
	interrupted.wantKept("exited")
}

// The engine makes a volume anew if a container is created with one that was just removed.
func testEndsDuringItsStart(m *machine) {
	m.write("late/"+m.engine, `#!/bin/sh
		PATH=${PATH#*:}
		[ "$1" = create ] || exec ${0##*/} "$@"
		kill -STOP $PPID; sandstile session end early; ${0##*/} "$@"; kill -CONT $PPID`)
	m.wantFailure("chmod +x late/*; PATH=~/late:$PATH; ("+runIn("--name early", "true")+")", "a user asked for that")
	m.wantRemoved("", "early", "user")
}

func testAnotherEngine(m *machine) {
	const state = "--state ~/switching"
	m.write("switch/"+m.engine, `#!/bin/sh
		if [ -e ~/switch/on ]; then [ "$1" != info ] || echo '{"ID":"another"}'; exit; fi
		PATH=${PATH#*:} exec ${0##*/} "$@"`)
	m.run("chmod +x switch/*")
	m.keepRunning("switching", "env PATH=$HOME/switch:$PATH sandstile serve "+state+" --listen 127.0.0.1:4128 --admin 127.0.0.1:4129")
	m.eventually("sandstile session list "+state, "default")
	s := m.startSandbox(state, "switched", "", "sleep 600")
	m.run("touch switch/on && sandstile session end switched " + state)
	s.wantExit(1, "another engine")
	m.wantFailure("("+runIn(state, "true")+")", "another engine")
	m.run("rm switch/on && sandstile diff switched "+state, "+changed by switched")
	s.wantKept("user")
}

func testEndsWhenIdle(m *machine) {
	const work = "timeout 20 sh -c 'while :; do :; done' || true; echo worked >>work.txt; sleep 600"
	s := m.startSandbox("", "idle", "--idle 12s --cpus 0.3", work)
	s.wantExit(1, "unless something happens", "nothing happened for too long")
	s.wantKept("idle")
	m.run("sandstile diff idle", "+worked")
}

func testEndsAfterALongTurn(m *machine) {
	s := m.startSandbox("", "turn", "--turn 25s", "while sleep 1; do echo busy; done")
	s.wantExit(1, "one turn may last 25s", "one turn took too long")
	s.wantKept("turn")
}

func testEndsWhenAbandoned(m *machine) {
	s := m.startSandbox("", "abandoned", "", "sleep 600")
	assert.NoError(m.t, s.cmd.Process.Kill())
	s.wantKept("abandoned")
	_ = s.cmd.Wait()
}

func TestServesEndLosesNoChangeAndSparesWhatIsNotItsOwn(t *testing.T) { onEachEngine(t, testServesEnd) }

func testServesEnd(t *testing.T, m *machine) {
	const other = "--state ~/other"
	m.keepRunning("other", "sandstile serve "+other+" --listen 127.0.0.1:4128 --admin 127.0.0.1:4129")
	m.eventually("sandstile session list "+other, "default")
	theirs := m.startSandbox(other, "theirs", "", "sleep 600")

	m.write(configFile, "sandbox: {image: tools, store_every: 1s}")
	killed := m.startSandbox("", "killed", "", "sleep 600") // which starts serve
	m.eventually("cat .local/state/sandstile/sandboxes/*/changes", "+changed by killed")
	id := strings.TrimSpace(m.run(m.idOf("", "killed")))
	// A stranger's container has our labels if its image was made from a sandbox.
	m.run(fmt.Sprintf("%s commit sandstile-%s-sandbox copied && %[1]s run -d --name stranger --network none --entrypoint sleep copied 600 && %[1]s volume create strangers", m.engine, id))
	m.run(`kill -STOP $(grep -o '"pid":[0-9]*' .local/state/sandstile/serving.json | cut -d: -f2) &&
		` + m.engine + ` exec sandstile-` + id + `-sandbox sh -c 'echo at the last moment >>work.txt' &&
		kill -KILL $(grep -o '"pid":[0-9]*' .local/state/sandstile/serving.json | cut -d: -f2)`)
	killed.wantExit(1, "Started serve in the background", "no change is lost")
	m.run(m.engine+" inspect -f {{.State.Running}} sandstile-"+id+"-sandbox", "false")
	m.write(configFile, "sandbox: {image: tools}")
	m.start()
	killed.wantKept("serve_restarted")
	m.run("sandstile diff killed", "+at the last moment")

	stopped := m.startSandbox("", "stopped", "", "sleep 600")
	m.run("sandstile stop", "has stopped")
	if left := m.run(m.allParts()); strings.Count(left, "-repos") != 1 {
		t.Errorf("want only the other installation's sandbox, got:\n%s", left)
	}
	assert.NoError(t, m.server.Wait())
	stopped.wantExit(1)
	m.start()
	stopped.wantKept("serve_stopped")

	m.run(theirs.inside("curl -sS --noproxy '*' http://sandstile.invalid/"), "session theirs")
	m.run(fmt.Sprintf("%s exec stranger true && %[1]s kill stranger && %[1]s rm -fv stranger && %[1]s volume rm strangers && sandstile session end theirs %s", m.engine, other))
	theirs.wantExit(1)
	theirs.wantKept("user")
	m.wantNothingLeft()
}

func TestRealAgentsEditAndReviewInTheDefaultImage(t *testing.T) {
	if *full {
		onEachEngine(t, testRealAgents)
	} else {
		testRealAgents(t, newSandboxMachine(t, sandbox.Docker))
	}
}

func testRealAgents(t *testing.T, m *machine) {
	m.importAgents("docker.io/library/node:24-bookworm")
	p := newProvider(m)
	p.set(func() { p.command = "echo by the agent >>kept.txt" })
	m.write("key", realKey)
	m.write("shop/.codex/config.toml", "sandbox_mode = 'read-only'") // which must not count
	m.write(claudeOAuth.source, claudeOAuth.signIn(realKey, time.Now().Add(time.Hour)))
	m.write(configFile, "credentials: [{name: claude, profile: claude-oauth, file: ~/"+claudeOAuth.source+"}, {name: codex, profile: codex-api-key, file: ~/key}]")
	m.start()
	m.run(runIn("", "true"), "Getting the image sandstile-sandbox:", "npm was asked to install --global @anthropic-ai/claude-code@2")

	t.Run("each", func(t *testing.T) {
		m.step(t, "as in the manual", func(m *machine) {
			m.run("set -e; git clone -q shop manual; cd manual\n"+recipeIn(m.t, "reference/run.md", "Unattended")+"git apply fix.patch; cat kept.txt", "two\nby the agent\n")
		})
		for _, agent := range []string{"claude", "codex"} {
			m.step(t, "resumed "+agent, func(m *machine) { testResumedAgent(m, p, agent) })
			m.step(t, agent, func(m *machine) {
				m.run("cd shop && sandstile run --unattended --name "+agent+" "+agent+" -- hi", maskedAnswer, map[string]string{"claude": "within the turn limit"}[agent])
				// The mock calls for no tool in a conversation that has the tool's output.
				m.run("sandstile resume --unattended "+agent+" -- again", maskedAnswer)
				if patch := m.run("sandstile diff "+agent, " uncommitted\n+by the agent\n"); strings.Count(patch, "\n+") != 2 {
					m.t.Errorf("want the one line, got:\n%s", patch)
				}
				m.run("sandstile log --json "+agent, `"credential":"`+agent+`"`)

				tmux := "tmux -u -S " + m.t.TempDir() + "/tmux "
				m.run(tmux + "new-session -d -x 200 -y 50 'cd shop; sandstile run --name live-" + agent + " " + agent + " -- hi; cat'")
				defer m.run(tmux + "kill-server")
				// A whole turn with no key pressed. The prompt would prove less: Codex shows it before its questions too.
				m.eventually(tmux+"capture-pane -p -J", maskedAnswer)
				m.run("sandstile session end live-" + agent)
			})
		}
	})
	m.run("cat shop/kept.txt; ! grep agent shop/kept.txt")
	testReviews(t, m, p)
	m.wantNothingLeft()
}
