package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// The end-to-end tests run some of the manual's examples. The tests in this file check all of them, without running any.

// readManual returns the text of each page, by its path.
func readManual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*.md", "../../docs/*/*.md"} {
		for _, name := range assert.Must(filepath.Glob(pattern))(t) {
			pages[name] = string(assert.Must(os.ReadFile(name))(t))
		}
	}
	return pages
}

// codeBlocks returns the contents of the fenced blocks whose language matches a regular expression.
func codeBlocks(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestManualCommandsAreValid(t *testing.T) {
	invocation := regexp.MustCompile(`(?m)(?:^(?:\$ |\w+=\S+ )?|\$\(|&& )sandstile ((?:"[^"]*"|'[^']*'|[^#|&;<>)\n])+)`)
	word := regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
	found := 0
	for name, page := range readManual(t) {
		for _, match := range invocation.FindAllStringSubmatch(strings.Join(codeBlocks(page, "(?:sh|console)"), ""), -1) {
			args := word.FindAllString(match[1], -1)
			for i := range args {
				args[i] = strings.Trim(args[i], `"'`)
			}
			found++
			cmd, rest, err := newRootCommand().Find(args)
			if err == nil {
				err = cmd.ParseFlags(rest)
			}
			if err == nil {
				err = cmd.ValidateArgs(cmd.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: sandstile %s: %v", name, match[1], err)
			}
		}
	}
	if found < 40 {
		t.Errorf("found only %d commands", found)
	}
}

func TestManualConfigurationsAreValid(t *testing.T) {
	notSandstileConfig := regexp.MustCompile(`(?m)^(args|services|scrape_configs):`)
	found := 0
	for name, page := range readManual(t) {
		for _, block := range codeBlocks(page, "yaml") {
			if notSandstileConfig.MatchString(block) {
				continue
			}
			found++
			file := filepath.Join(t.TempDir(), "config.yaml")
			assert.NoError(t, os.WriteFile(file, []byte(block), 0o600))
			if _, err := config.Load(file); err != nil && !strings.Contains(block, "include:") { // Included files do not exist here.
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	if found < 8 {
		t.Errorf("found only %d configurations", found)
	}
}

func TestManualLinksResolve(t *testing.T) {
	pages := readManual(t)
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor := regexp.MustCompile(`[^\w -]`)
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target := name
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(name), match[1])
			}
			anchors := map[string]bool{"": true}
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				anchors[strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")] = true
			}
			if _, err := os.Stat(target); err != nil || !anchors[match[2]] {
				t.Errorf("%s: %s leads nowhere", name, match[0])
			}
		}
	}
}
