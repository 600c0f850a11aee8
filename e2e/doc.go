//go:build e2e

// Package e2e tests the built sandstile program together with real outside programs: curl,
// git, package managers, the agents' CLIs, Chromium, Docker, Podman and Kubernetes.
//
// # Running the tests
//
// The tests need Linux and root, and must be started by the script e2e/run. It installs the
// outside programs, builds sandstile and the tests, and passes its arguments to the test binary:
//
//	e2e/run                                # all tests
//	e2e/run -test.run='^TestNpmInstalls$'  # one test
//	e2e/run -test.run=AFlood -full         # at the size that the manual reports
//	e2e/run -test.run=None -test.bench=.   # the benchmarks of this package
//
// # The test network
//
// e2e/run starts the tests in new network, mount and PID namespaces, which have no link to
// the outside. TestMain then routes every IPv4 address to the loopback interface, and points
// /etc/resolv.conf at 127.0.0.1. Each test runs a DNS server there, which gives every test
// host an address that looks public. So sandstile runs unchanged, with its real resolver,
// dialer and check for reserved addresses, and yet every connection ends at a test server.
//
// Top-level tests run one at a time, because they share the ports of that namespace. A test
// that needs a container engine starts its own Docker or Podman. No image can be pulled, so
// the tests build their images from busybox and the programs of this machine.
//
// # Writing a test
//
// Most tests start with a machine: a new HOME in which `sandstile serve` runs. The test then
// runs shell scripts there, as a user would:
//
//	m := newMachine(t)
//	m.serveHTTPS("example.com", handler)
//	m.run("sandstile allow example.com --always")
//	m.run(inSession("default", "curl -sS https://example.com/"), "expected output")
//
// A helper's trailing string arguments, called phrases, must all appear in the output. Helpers
// whose names start with "in" only build a script, and do not run it.
//
// The shared helpers are in the files harness_NAME_test.go:
//
//	namespace  TestMain, the test network and the flag -full
//	machine    machine: a HOME, its files and its test hosts
//	serve      starting, stopping and inspecting `sandstile serve`
//	shell      running scripts, in the foreground or the background
//	http       HTTP clients and handlers in Go
//	repo       the files of this repository, and the manual's code blocks
//	terminal   terminal: a program on a pseudo-terminal, in tmux
//	browser    browserTab: Chromium, driven with mouse and keyboard
//	page       the parts of the web UI that several tests use
//	tools      toolFixture: a session and an origin server for a tool like git or npm
//	origin     the content on that origin: pages, a git repository and an npm package
//	agent      agentFixture: Claude Code or Codex, signed in to a fake provider
//	provider   fakeProvider: the model APIs of Anthropic and OpenAI
//	replies    replyScript: the events that the fake provider sends
//	matrix     agentCase and providerCase: which agent is tested with which provider
//	github     fakeGitHub: git over HTTPS, and the API that gh uses
//	squid      a company's strict Squid, as the upstream proxy
//	engine     Docker, Podman and the test images
//	sandbox    runningSandbox: `sandstile run` on a test repository
//	netns      netns: a further network namespace
//	topology   topology: a sandbox's network, built without an engine
//	cluster    cluster: a Kubernetes API server
//	kubenode   kubeNode: a Kubernetes node with a real kubelet
//	flood      floodFixture: one session that floods serve while another must keep working
//	rawconn    rawConn and h2Conn: HTTP written by hand
//
// The other files hold the tests, and are named for their subject. A function whose name starts
// with a lower-case "test" is a subtest. Subtests share one machine where its set-up is slow.
//
//	agent_*      Claude Code, Codex and the providers' SDKs through the proxy
//	changes_*    getting work out of a sandbox: diff, apply and push
//	cli_*        the commands on a terminal
//	deploy_*     the files in deploy/, and the release's configuration
//	faults_*     crashes, full disks, floods and network failures
//	isolation_*  `sandstile verify`, `sandstile exec` and the addresses that serve listens on
//	manual       the manual's first examples
//	page_*       the web UI
//	proxy_*      rules, interception, reserved addresses and upstream proxies
//	sandbox_*    `sandstile run`, `resume` and `review`
//	tools_*      everyday tools through the proxy
//
// The folder bench holds the benchmark against other proxies, and sdk a client of the
// providers' SDKs. The folders agents, clients and page pin the npm packages that e2e/run installs.
package e2e
