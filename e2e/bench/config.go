//go:build e2e && linux

package main

import (
	"bytes"
	"embed"
	"fmt"
	"text/template"
)

// fewRules is the size of every allowlist but one.
const fewRules = 10

var (
	//go:embed config
	configFiles embed.FS
	configs     = template.Must(template.ParseFS(configFiles, "config/*"))
)

// render writes a file of the folder config into the home. Its template finds own at .Own.
func (t *trial) render(name string, own any) error {
	var text bytes.Buffer
	err := configs.ExecuteTemplate(&text, name, struct {
		Home                        home
		Listen, API, RealKey, Roots string
		Credential                  string
		Allowed                     []string
		Intercept                   bool
		Own                         any
	}{
		Home: t.home, Listen: proxyAddress, API: apiHost.name, RealKey: realKey, Roots: t.home.path(rootsFile),
		Credential: credential, Allowed: allowlist(fewRules, true), Intercept: t.work.intercepts, Own: own,
	})
	if err != nil {
		return err
	}
	return t.home.write(name, text.Bytes())
}

// allowlist returns so many names: the hosts', and then others that nothing asks for.
// Sandstile needs none for apiHost, which its credential opens.
func allowlist(size int, withAPI bool) (names []string) {
	for _, h := range allHosts {
		if h != apiHost || withAPI {
			names = append(names, h.name)
		}
	}
	for i := len(names); i < size; i++ {
		names = append(names, fmt.Sprintf("host-%d.site-%d.example.com", i, i%1000))
	}
	return names
}
