//go:build e2e

package e2e

import (
	"io"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestRunCreatesIsolatedSandboxAndRemovesIt(t *testing.T) { forEachEngine(t, testRun) }

func testRun(t *testing.T, m *machine) {
	m.importPostgresImage("postgres")
	for _, name := range []string{"allowed.example.com", "new.example.com"} {
		m.serveHTTPS(name, testnet.TextHandler("hello from "+name))
	}
	m.serveHTTPS("cut.example.com", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	m.run("head -c 20000000 /dev/urandom >large")
	m.serveHTTPS("large.example.com", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, filepath.Join(m.home, "large")) })
	m.writeFile(".claude/CLAUDE.md", "a ticked note")
	m.writeFile(".claude/skills/named/SKILL.md", "a skill for one run")
	m.writeFile(".claude/skills/other/SKILL.md", "a skill that is not ticked")
	m.writeFile(".docker/config.json", `{"proxies":{"default":{"httpsProxy":"http://me:made-up-login@proxy.example.com:8080"}}}`)
	m.run("{ cat /etc/hosts; echo 93.184.216.250 made-up-private.example.com; } >/run/hosts && mount --bind /run/hosts /etc/hosts")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount("/etc/hosts", syscall.MNT_DETACH)) })
	m.startServe()
	m.run("sandstile notes add ~/.claude/CLAUDE.md")

	t.Run("parallel", func(t *testing.T) {
		subtests := map[string]func(*machine){
			"has a copy of the repository and nothing else": testSandboxContents,
			"reaches the network only through the proxy":    testSandboxEgress,
			"transfers large data unchanged":                testLargeTransfers,
			"has a terminal":                                testRunOnTerminal,
			"has services":                                  testServices,
			"has unusual services":                          testUnusualServices,
			"ends during its start":                         testEndsDuringStart,
			"ends when idle":                                testEndsWhenIdle,
		}
		if m.engine == sandbox.Podman {
			subtests["checks Podman's configuration"] = testPodmanConfiguration
		}
		// These subtests hardly depend on the engine, so only -full repeats them on Podman.
		if m.engine == sandbox.Docker || *full {
			maps.Copy(subtests, map[string]func(*machine){
				"reaches an outside database":      testDatabaseClient,
				"copies unusual checkouts":         testUnusualCheckouts,
				"refuses credentials and mistakes": testRunRefusals,
				"resumes and discards":             testResumeAndDiscard,
				"ends on request":                  testEndsOnRequest,
				"waits for its own engine":         testWaitsForOwnEngine,
				"ends after a long turn":           testEndsAfterLongTurn,
				"ends when its command is killed":  testEndsWhenAbandoned,
				"keeps what cannot be stored":      testUnstorableFilesStayInVolume,
			})
		}
		for name, test := range subtests {
			m.parallelSubtest(t, name, test)
		}
	})
	// This subtest runs last, because it adds a credential.
	t.Run("asks questions on the first run", func(t *testing.T) { testFirstRunQuestions(m.forSubtest(t)) })
	m.assertEngineEmpty()
}

func testSandboxContents(m *machine) {
	out := m.run("export PRIVATE=made-up-private GIVEN=given SSH_AUTH_SOCK=/tmp/agent; "+inSandbox("--name has --note skills/named --env GIVEN --env SET=set --cpus 0.5 --memory 256m --pids 99", `
		pwd; git log --format=%s; git status --short; cat kept.txt; git config -l; env; cat /run/secrets/* /etc/passwd || true; cat /proc/1/environ /etc/hosts ~/.claude/CLAUDE.md; find ~ /repos -type f; touch ~/.claude/skills/named/own
		id; grep -e ^Cap -e NoNewPrivs /proc/self/status; cd /sys/fs/cgroup; for limit in cpu.max memory.max pids.max cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes pids/pids.max; do cat $limit 2>/dev/null || true; done
		for folder in / /etc /sandstile; do if touch $folder/x 2>/dev/null; then echo can write; fi; done; grep -c BEGIN /etc/ssl/certs/ca-certificates.crt /usr/local/share/ca-certificates/*
		cat /proc/self/mountinfo`),
		"Session has (s_", "after 15m", "a turn of 2h", "/repos/shop\nsecond\nfirst\n M kept.txt\n?? new.txt\none\ntwo\nuncommitted\n", "user.name=Made Up",
		"GIVEN=given", "SET=set", "ANTHROPIC_API_KEY=sandstile_", "a ticked note", "skills/named/SKILL.md", "uid=1000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1",
		"\n50000", "\n268435456\n", "\n99\n", "sandstile.crt:1")
	for _, leak := range []string{"made-up-private", "SSH_AUTH", fakeGitHubToken, "alias.private", "made-up-login", "notes.local", "other/SKILL.md", "can write", "docker.sock", ":/repos/shop:", m.home} {
		if strings.Contains(out, leak) {
			m.t.Errorf("the sandbox has %q:\n%s", leak, out)
		}
	}
	m.assertRemoved("", "has", "exited")
	m.run("sandstile diff has", "There are no changes.")
}

func testSandboxEgress(m *machine) {
	address := m.Addr("allowed.example.com").String()
	m.run("("+inSandbox("--unattended --name out --inspect --allow allowed.example.com --allow cut.example.com", `
		curl -sS https://allowed.example.com/; echo
		env -i /usr/local/bin/curl -sS https://allowed.example.com/; echo ' directly, by the system roots'
		curl -s https://blocked.example.com/ || true; curl -s https://cut.example.com/ || echo ' was cut'
		nslookup c2VjcmV0.example.net >/dev/null || true
		curl -sSk -m 2 --noproxy '*' https://`+address+`/ || echo no route; exit 7`)+"); echo exit $?",
		"hello from allowed.example.com\nhello from allowed.example.com directly", "half was cut", "no route", "Blocked: blocked.example.com (requests: 1)", "exit 7")
	if lookups := strings.ToLower(strings.Join(m.Lookups(), " ")); strings.Contains(lookups, "c2vjcmv0") || strings.Contains(lookups, "blocked") {
		m.t.Errorf("looked up %s", lookups)
	}
	m.run("sandstile log out", "allowed.example.com", "blocked.example.com")
}

// testLargeTransfers sends 20 MB through each of the sandbox's stdin, stdout, network and patch. All
// of that passes through the engine's stdin and stdout, and the reader of stdout stalls for a while.
func testLargeTransfers(m *machine) {
	m.run(`set -e; git clone -q shop much; cd much; cp ~/large copied
		sandstile run --name much --allow large.example.com -- sh -ec 'cat >typed; curl -sS -o fetched https://large.example.com/; cmp copied typed; cat fetched; echo apart >&2' <~/large 2>errors |
			{ dd bs=1 count=1 >printed; sleep 3; cat >>printed; }
		cat errors; sandstile diff much | git apply; cmp ~/large typed; cmp ~/large fetched; cmp ~/large printed`, "apart\n")
}

// testUnusualCheckouts copies a linked worktree, and a shallow clone with a detached HEAD.
func testUnusualCheckouts(m *machine) {
	m.run(`git clone -q shop source && git -C source worktree add -q ../linked -b side && git clone -q --depth 1 file://$PWD/shop shallow && cd shallow &&
		git checkout -q --detach && git config http.extraheader "AUTHORIZATION: bearer ` + fakeGitHubToken + `" && echo needed >it.local`)
	m.run("sandstile run --name odd --repo linked --repo shallow --copy shallow/it.local "+scriptArgs(`git branch --show-current; git log --format=%s; echo a >a.txt
		cd ../shallow; git log --format=%s; git status | head -1; cat it.local; echo b >b.txt; echo more >>it.local; if grep -r ghp_ /repos; then exit 1; fi`),
		"side\nsecond\nfirst\nsecond\n", "\nneeded\n")
	if patch := m.run("sandstile diff odd", "# linked, from ", "+++ b/a.txt", "# shallow, from ", "+++ b/b.txt"); strings.Contains(patch, "it.local") {
		m.t.Errorf("the patch has a file from --copy:\n%s", patch)
	}
	m.run("sandstile diff odd --only linked | git -C linked apply && cat linked/a.txt", "a")
}

func testRunRefusals(m *machine) {
	m.run("git clone -q shop leaky && cd leaky && echo " + fakeGitHubToken + " >token.local")
	for flags, phrase := range map[string]string{
		"--env GH=" + fakeGitHubToken + " -- true":           "--env GH holds",
		"--env ANTHROPIC_API_KEY=mine -- true":               "only stand-ins",
		"--copy token.local -- echo it ran":                  "--copy token.local:1 holds",
		"--name leaks --env DOCKER_HOST=none -- echo it ran": "did not pass: runtime is open",
		"--image absent -- true":                             "there is no image absent",
		"--state state -- true":                              "the state folder",
		"codex":                                              "codex has no credential",
	} {
		if out := m.run("cd leaky && ! sandstile run "+flags, phrase); strings.Contains(out, fakeGitHubToken) || strings.Contains(out, "it ran") {
			m.t.Errorf("run %s printed %s", flags, out)
		}
	}
	m.assertRemoved("", "leaks", "failed")
}

func testResumeAndDiscard(m *machine) {
	m.run("git clone -q shop moving && cd moving && echo mine >>kept.txt && sandstile run --name again --allow allowed.example.com " + scriptArgs(`
		echo first >work.txt; rm gone.txt; git add work.txt; git commit -qm "by the agent"; mkdir -p ~/.claude/projects/p; echo said >~/.claude/projects/p/talk.jsonl
		echo other >~/other; echo $ANTHROPIC_API_KEY >stand-in`))
	if patch := m.run("sandstile diff again", "+first", "-old"); strings.Contains(patch, "mine") {
		m.t.Errorf("the patch has the user's own work:\n%s", patch)
	}
	id := m.run("cd moving && git commit -qam later && echo later >kept.txt && " + m.sessionIDScript("", "again"))
	m.run("sandstile resume again "+scriptArgs(`cat kept.txt work.txt ~/.claude/projects/p/talk.jsonl; test ! -e gone.txt -a ! -e ~/other -a $ANTHROPIC_API_KEY != $(cat stand-in)
		curl -sS https://allowed.example.com/; echo second >>work.txt`), "s_"+strings.TrimSpace(id), "one\ntwo\nmine\nfirst\nsaid\nhello from allowed")
	m.run("sandstile diff again", "+first\n+second", "-old")
	m.run("sandstile discard again && sandstile log again && test ! -e .local/state/sandstile/sandboxes/s_"+id, "allowed.example.com")
	m.runFailing("sandstile diff again", "nothing is kept")
	m.runFailing("sandstile resume again", "nothing is kept")
}

func testRunOnTerminal(m *machine) {
	m.writeFile("terminal.sh", "cd shop; sandstile run --name terminal -- sh; echo exit $?; cat")
	term := m.startTerminal(120, 40, "sh terminal.sh")
	defer term.killServer()
	enter := func(line string, phrases ...string) {
		m.t.Helper()
		term.sendKeys(shellQuote(line) + " Enter")
		term.eventuallyShows(phrases...)
	}
	term.eventuallyShows("Its page: http://127.0.0.1:3129/", "/repos/shop $")
	enter("stty size", "40 120")
	m.run(term.tmux + "resize-window -x 100 -y 30")
	enter("until stty size | grep '^30'; do sleep 0.1; done", "30 100")
	enter("echo asle$()ep; sleep 600", "asleep")
	term.sendKeys("C-c")
	enter("echo interrupted $?", "interrupted 130")

	enter("curl -sS https://new.example.com/")
	m.eventually(term.tmux+"display -p '#{window_bell_flag} #{pane_title}'", "1 Sandstile: 1 pending: READ new.example.com")
	m.run("sandstile allow new.example.com --session terminal")
	term.eventuallyShows("hello from new.example.com")
	m.eventually(term.tmux + "display -p '#{pane_title}' | grep -v pending")
	enter("exit 3", "changes are kept", "exit 3\n")
	m.assertRemoved("", "terminal", "exited")
}

// testFirstRunQuestions answers the questions of an agent's first run. The image has no agent, so
// the error about the missing program shows that run got past the questions.
func testFirstRunQuestions(m *machine) {
	m.run("git clone -q shop first && touch first/requirements.txt")
	m.writeFile("first/package-lock.json", `{"packages": {"node_modules/a": {"resolved": "https://locked.example.com/a.tgz"}}}`)
	m.writeFile("first/.npmrc", "@theirs:registry=https://theirs.example.com/")
	m.writeFile(".npmrc", "registry=https://npm.example.com/\n@mine:registry=https://scope.example.com/\nhttps-proxy=http://other.example.com")
	m.writeFile(".config/pip/pip.conf", "[global]\nindex-url = https://me:made-up@pip.example.com/simple\nproxy = http://other.example.com\nextra-index-url =\n  https://more.example.com")
	npmDefaultRegistry := strings.TrimSpace(m.run("cd / && npm config get registry --userconfig /dev/null"))
	npmDefaultHost := assert.Must(url.Parse(npmDefaultRegistry))(m.t).Host
	m.writeFile("first.sh", "cd first; sandstile run --name first codex; sandstile run --name second -- curl -sS http://sandstile.invalid/; echo done; cat")
	term := m.startTerminal(200, 60, "sh first.sh")
	defer term.killServer()
	for _, prompt := range []struct{ question, answer string }{{"Type a number", "1"}, {"Paste the key", realKey}, {"Allow them in", "y"}, {"Allow these hosts in", "y"}} {
		term.eventuallyShows(prompt.question)
		term.sendKeys(prompt.answer + " Enter")
	}
	term.eventuallyShows(`"codex": executable file not found`, "Allowed:\n  READ ", "\n  READ locked.example.com\n", "done")
	// m.run also fails if the screen shows the pasted key.
	shown := m.run(term.tmux+"capture-pane -p -J -S -",
		"READ "+npmDefaultHost+" (from npm's settings)", "READ npm.example.com (from npm's settings)", "READ scope.example.com (from npm's settings)",
		"READ pip.example.com (from pip3's settings)", "READ more.example.com (from pip3's settings)",
		"READ theirs.example.com (from .npmrc)", "READ locked.example.com (from package-lock.json)")
	if strings.Contains(shown, "other.example.com") || strings.Contains(shown, "me:made-up") {
		m.t.Errorf("the offer has more of the settings than their registries' hosts:\n%s", shown)
	}
	m.run("sandstile credentials", "codex-api-key.secret")
}

// testPodmanConfiguration checks that run recognises a Podman that is named docker, and refuses
// settings that would share the host's variables or files with the sandbox.
func testPodmanConfiguration(m *machine) {
	m.run("mkdir alias && ln -s $(command -v podman) alias/docker && PATH=~/alias:$PATH && "+inSandbox("", "echo it ran"), "it ran")
	for setting, phrase := range map[string]string{"env_host = true": "your variables", `volumes = ["/run/engine/subscription:/shared"]`: `"/run/engine/subscription"`} {
		m.writeFile("sharing.conf", "[containers]\n"+setting)
		m.runFailing("export CONTAINERS_CONF_OVERRIDE=~/sharing.conf; ("+inSandbox("", "true")+")", phrase, "containers.conf")
	}
}

// testUnstorableFilesStayInVolume checks that files which are too large or unreadable are reported,
// and that the command which Sandstile suggests can still reach them.
func testUnstorableFilesStayInVolume(m *machine) {
	const work = `git checkout -qb fix; echo fixed >>gone.txt; git commit -qam fix; git checkout -q main; git worktree add -qb side /tmp/side
		echo precious >locked.txt; echo in a worktree >/tmp/side/locked.txt; chmod 0 locked.txt /tmp/side/locked.txt; truncate -s 3G dump; echo small >small.txt`
	warnings := []string{"/repos/shop/dump (3.0 GiB) is not stored", "/repos/shop/locked.txt is not stored", "/tmp/side/locked.txt is not stored", "stays in a volume until you discard"}
	m.run("git clone -q shop huge/shop && cd huge/shop && sandstile run --name huge "+scriptArgs(work), warnings...)
	m.run("sandstile apply huge && cat huge/shop/small.txt", append(warnings, "small\n")...)
	m.run("sandstile resume huge "+scriptArgs("test ! -e dump; git show fix:gone.txt; cat small.txt; echo more >>small.txt"), append(warnings, "fixed\nsmall\n")...)

	out := m.run("sandstile diff huge", append(warnings, "+more")...)
	for line := range strings.Lines(out) {
		if _, command, ok := strings.Cut(strings.TrimSpace(line), "discard the session: "); ok {
			out += m.run(strings.Replace(command, " -it ", " --network=none ", 1) + " -c 'cat /repos/shop/locked.txt /tmp/side/locked.txt; ls /repos/shop; true'")
		}
	}
	assert.Contains(m.t, out, "precious\n", "in a worktree\n", "dump\n")
	m.run("sandstile discard huge", "That included /repos/shop/dump")
	m.assertRemoved("", "huge", "exited")
}
