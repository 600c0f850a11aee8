package config_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestAnOverlargeFileIsRefusedBeforeItCostsMuch(t *testing.T) {
	newHome(t)
	full := func(unit string) string { return "allow: [" + strings.Repeat(unit, (16<<20-10)/len(unit)) }
	const marks, structure, deep = "limit of 1050000 values, comments and punctuation marks", "limit of 10000 keys, brackets", "nested too deeply"
	for _, c := range []struct{ name, text, want string }{
		{"brackets", full("["), marks},
		{"commas", full("a,"), marks},
		{"quotes", full(`""`), marks},
		{"comments", full("#\n"), marks},
		{"block list", "allow:\n" + strings.Repeat("- a.test\n", session.MaxRules+1), ":200002: the configuration is over the limit of 200000 rules"},
		{"flow list", "allow: [a.test]\ndeny: [" + strings.Repeat("b.test,", session.MaxRules) + "]", ":2: the configuration is over the limit of 200000 rules"},
		{"other list", "reserved: [" + strings.Repeat("a,", 210_000) + "]", "limit of 210000 keys and values"},
		{"keys", strings.Repeat("a: b\n", 10_001), structure},
		{"empty items", strings.Repeat("-\n", 10_001), structure},
		{"nested brackets", strings.Repeat("[", 9_000), deep},
		{"nested dashes", strings.Repeat("- ", 9_000), deep},
		{"long key", strings.Repeat("k", 100_000) + ": [" + strings.Repeat("a,", 2_000) + "]", deep},
	} {
		t.Run(c.name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := load(t, c.text)
			runtime.ReadMemStats(&after)
			testnet.WantError(t, err, c.want)
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 250 && !testnet.RaceDetector {
				t.Errorf("it allocated %d MiB, want at most 250", allocated)
			}
		})
	}
}

func TestAFullListOfRulesLoadsBesideManyKeys(t *testing.T) {
	newHome(t)
	var text strings.Builder
	text.WriteString("credentials:\n")
	for i := range 200 {
		name := strings.Repeat("a", 1+i%20) + strings.Repeat("b", i/20)
		text.WriteString("- name: " + name + "\n  host: a.test\n  header: X\n  routes: [GET a.test/*]\n  env: A\n  stand_in_env: " + strings.ToUpper(name) + "_KEY\n")
	}
	text.WriteString("allow: &all\n" + strings.Repeat("- a.test:22 # why, and [who]\n", session.MaxRules))
	if got := len(testnet.Must(load(t, text.String()))(t).Allow); got != session.MaxRules {
		t.Errorf("got %d rules, want %d", got, session.MaxRules)
	}
}
