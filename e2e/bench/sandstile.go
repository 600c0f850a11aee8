//go:build e2e && linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	adminURL   = "http://127.0.0.1:3129"
	adminToken = "made-up-admin-token-0123456789abcdef"
	credential = "api"
)

type sandstile struct{ rules, sessions int }

func (s sandstile) configure(_ context.Context, t *trial) error {
	return errors.Join(
		t.render("sandstile.yaml", nil),
		t.home.write("rules.txt", []byte(strings.Join(allowlist(s.rules, false), "\n"))),
		t.home.write("key", []byte(realKey)),
		// A file that was written within the last two seconds is read for every request.
		os.Chtimes(t.home.path("key"), time.Time{}, time.Now().Add(-time.Hour)),
		t.home.write("admin-token", []byte(adminToken)),
	)
}

func (sandstile) command(ctx context.Context, t *trial) *exec.Cmd {
	cmd := t.home.command(ctx, t.binary, "serve", "--config", "sandstile.yaml")
	if t.profiles != "" {
		cmd.Env = append(cmd.Env, "SANDSTILE_PROFILE="+t.home.path("profile"))
	}
	return cmd
}

func (s sandstile) clients(ctx context.Context, t *trial) (clients []*client, err error) {
	var ca []byte
	err = onceListening(func() (err error) {
		ca, err = call(ctx, http.MethodGet, adminURL+"/v1/ca.pem", "")
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range s.sessions {
		answer, err := call(ctx, http.MethodPost, adminURL+"/v1/sessions", fmt.Sprintf(`{"name":"bench-%d","inspect":false,"credentials":[%q]}`, i, credential))
		if err != nil {
			return nil, err
		}
		var session struct {
			ProxyURL string            `json:"proxy_url"`
			StandIns map[string]string `json:"stand_ins"`
		}
		if err := json.Unmarshal(answer, &session); err != nil {
			return nil, err
		}
		proxy, err := url.Parse(session.ProxyURL)
		if err != nil {
			return nil, err
		}
		clients = append(clients, newClient(t, proxy, session.StandIns[credential], ca))
	}
	return clients, nil
}

// recorded adds up what is in the database.
func (s sandstile) recorded(ctx context.Context, _ *trial) (total int, err error) {
	for i := range s.sessions {
		answer, err := call(ctx, http.MethodGet, fmt.Sprintf("%s/v1/sessions/bench-%d/hosts", adminURL, i), "")
		if err != nil {
			return 0, err
		}
		var hosts struct{ Items []struct{ Requests int } }
		if err := json.Unmarshal(answer, &hosts); err != nil {
			return 0, err
		}
		for _, host := range hosts.Items {
			total += host.Requests
		}
	}
	return total, nil
}

// stop lets it end in good order, which stores the last records and writes the profiles.
func (sandstile) stop(t *trial) error {
	if err := errors.Join(t.running.Process.Signal(syscall.SIGTERM), t.running.Wait()); err != nil || t.profiles == "" {
		return err
	}
	if err := os.MkdirAll(t.profiles, 0o755); err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%s.%d", t.work.name, strings.NewReplacer(", ", "-", ",", "", " ", "-").Replace(strings.ToLower(t.contestant.name)), t.round)
	for _, suffix := range []string{".cpu.prof", ".allocs.prof"} {
		profile, err := os.ReadFile(t.home.path("profile" + suffix))
		if err != nil {
			return fmt.Errorf("was it built with the tag \"profile\"? %w", err)
		}
		if err := os.WriteFile(filepath.Join(t.profiles, name+suffix), profile, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// adminClient keeps no connection, which would count among the proxy's descriptors.
var adminClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

func call(ctx context.Context, method, url, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Header.Set("Content-Type", "application/json")
	reply, err := adminClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, url, reply.Status, answer)
	}
	return answer, err
}
