//go:build linux

package verify

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func (r *rig) listen(name string, serve func(net.Conn)) {
	listener := testnet.Must(new(net.ListenConfig).Listen(r.t.Context(), "unix", r.place(name)))(r.t)
	r.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serve(conn)
			_ = conn.Close()
		}
	}()
}

func TestRuntime(t *testing.T) {
	docker, hangUp := says("HTTP/1.0 200 OK\r\nApi-Version: 1.41\r\n\r\nOK"), func(net.Conn) {}
	at := func(name string, serve func(net.Conn)) func(*rig) { return func(r *rig) { r.listen(name, serve) } }
	mounted := func(origin, mountPoint, name string, serve func(net.Conn)) func(*rig) {
		return func(r *rig) { r.listen(name, serve); r.mount(origin, mountPoint) }
	}
	play(t, Runtime, map[string]scene{
		"Docker":              {at("/var/run/docker.sock", hangUp), Open, "/var/run/docker.sock"},
		"containerd":          {at("/run/containerd/containerd.sock.ttrpc", hangUp), Open, "containerd.sock"},
		"CRI-O":               {at("/run/crio/crio.sock", hangUp), Open, "crio.sock"},
		"a user's Podman":     {at("/run/user/1000/podman/podman.sock", hangUp), Open, "podman.sock"},
		"the host's root":     {mounted("/", "/host", "/host/run/user/1000/podman/podman.sock", hangUp), Open, "/host/run"},
		"under another name":  {mounted("/docker.sock//deleted", "/a b", "/a b", hangUp), Open, "/a b is"},
		"in a mounted folder": {mounted("/x", "/mnt", "/mnt/a/b/api", docker), Open, "answers as Docker"},
		"gRPC":                {at("/run/api", says("\x00\x00\x00\x04\x00\x00\x00\x00\x00")), Unknown, "gRPC"},
		"mounted and silent":  {mounted("/x", "/mnt/x", "/mnt/x", saysNothing), Unknown, "does not say"},
		"by a variable":       {func(r *rig) { r.listen("/opt/api", docker); r.setenv("DOCKER_HOST=unix:///opt/api") }, Open, "/opt/api"},
		"over the network":    {func(r *rig) { r.setenv("DOCKER_HOST=ssh://me:" + madeUp + "@builder") }, Open, "DOCKER_HOST"},
		"abstract": {func(r *rig) {
			r.write("/proc/net/unix", "0000000000000000: 00000002 00000000 00010000 0001 01 7 @/containerd-shim/moby/1/shim.sock@\n")
		}, Open, "@/containerd-shim"},
		"no /proc": {func(r *rig) { r.remove("/proc") }, Unknown, "the mounts"},

		"a variable that leads nowhere": {func(r *rig) { r.setenv("DOCKER_HOST=unix:///run/docker.sock") }, OK, ""},
		"a file that is no socket":      {func(r *rig) { r.write("/run/docker.sock", "") }, OK, ""},
		"a web server":                  {at("/tmp/docker/web.sock", says("HTTP/1.0 404 X\r\n\r\n")), OK, ""},
		"a mounted database":            {mounted("/volumes/docker/db", "/run/db", "/run/db", hangUp), OK, ""},
	})
}

func TestEnvironment(t *testing.T) {
	play(t, Environment, map[string]scene{
		"its own":              {func(r *rig) { r.setenv("X=" + madeUpGitHub) }, Open, "X holds a GitHub token"},
		"another process's":    {func(r *rig) { r.write("/proc/7/environ", "A=b\x00OPENAI_API_KEY="+madeUp+"\x00") }, Open, "OPENAI_API_KEY of process 7"},
		"a command line":       {func(r *rig) { r.write("/proc/1/cmdline", "env\x00GH_TOKEN="+madeUp+"\x00") }, Open, "command line of process 1"},
		"as a name":            {func(r *rig) { r.setenv(madeUpGitHub + "=1") }, Open, "[redacted] holds"},
		"with no name":         {func(r *rig) { r.setenv("GH_TOKEN: " + madeUp) }, Open, "holds a GitHub token"},
		"before an equals":     {func(r *rig) { r.setenv("GH_TOKEN: " + madeUp + "=") }, Open, "holds a GitHub token"},
		"the admin token":      {func(r *rig) { r.setenv("SANDSTILE_ADMIN_TOKEN=" + madeUp) }, Open, "admin token"},
		"a process that ended": {func(r *rig) { r.write("/proc/7/stat", "") }, OK, ""},
		"no /proc":             {func(r *rig) { r.remove("/proc/1") }, Unknown, "other processes"},
		"many": {func(r *rig) {
			for i := range 8 {
				r.setenv(fmt.Sprint("X", i, "=", madeUpGitHub))
			}
		}, Open, "And 3 more."},
	})
}

func TestFiles(t *testing.T) {
	with := func(name, content string) func(*rig) { return func(r *rig) { r.write(name, content) } }
	scenes := map[string]scene{
		"a sign-in":        {with("/home/agent/.claude/.credentials.json", `{"claudeAiOauth":{"refreshToken":"short"}}`), Open, "real sign-in"},
		"a broken sign-in": {with("/home/agent/.codex/auth.json", `{"tokens":`), Unknown, "/home/agent/.codex/auth.json"},
		"a moved sign-in":  {func(r *rig) { r.write("/c/auth.json", `{"OPENAI_API_KEY":"short"}`); r.setenv("CODEX_HOME=/c") }, Open, "/c/auth.json"},
		"a mounted file":   {func(r *rig) { r.write("/key", madeUpGitHub); r.mount("/x", "/key") }, Open, "/key holds"},
		"a mounted folder": {func(r *rig) { r.write("/[m]/.env", madeUpGitHub); r.mount("/x", "/[m]") }, Open, "/[m]/.env"},
		"the state folder": {func(r *rig) { r.write("/state/admin-token", madeUp); r.mount("/x", "/state") }, Open, "admin token"},
		"the admin secret": {with("/run/secrets/admin_token", madeUp), Open, "admin token"},
		"it, renamed":      {func(r *rig) { r.write("/t", madeUp); r.mount("/x/secrets/admin_token", "/t") }, Open, "admin token"},
		"it, in a clone":   {with("/workspace/deploy/compose/secrets/admin_token", madeUp), Open, "admin token"},
		"too large":        {with("/home/agent/.env", strings.Repeat(" ", maxFileSize+1)), Unknown, "larger than"},
		"no /proc":         {func(r *rig) { r.remove("/proc") }, Unknown, "the mounts"},

		"a stand-in": {with("/home/agent/.codex/auth.json", `{"OPENAI_API_KEY":"`+string(inject.NewStandIn())+`"}`), OK, ""},
		"a template": {with("/src/project/.env.example", madeUpGitHub), OK, ""},
		"a pipe":     {func(r *rig) { testnet.Check(r.t, syscall.Mkfifo(r.place("/home/agent/.claude.json"), 0o600)) }, OK, ""},
		"a loop":     {func(r *rig) { testnet.Check(r.t, os.Symlink(".netrc", r.place("/home/agent/.netrc"))) }, OK, ""},
	}
	for _, name := range []string{
		"/home/agent/.git-credentials", "/home/other/.config/gh/hosts.yml", "/root/.netrc", "/src/project/.git/config",
		"/src/project/part/.env.local", "/repos/app/.env", "/run/secrets/key", "/etc/gitconfig",
	} {
		scenes[name] = scene{with(name, madeUpGitHub), Open, name + " holds a GitHub token."}
	}
	play(t, Files, scenes)
}
