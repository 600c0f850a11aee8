//go:build e2e && linux

package main

import (
	"bytes"
	"embed"
	"fmt"
	"text/template"
)

// fewRules is the size of the allowlist, except in the subject that has many rules.
const fewRules = 10

var (
	//go:embed config
	configFiles embed.FS
	configs     = template.Must(template.ParseFS(configFiles, "config/*"))
)

// writeConfig renders a template from the folder config into the home. The template finds the
// proxy's own settings, extra, at .Extra.
func (t *trial) writeConfig(name string, extra any) error {
	var text bytes.Buffer
	err := configs.ExecuteTemplate(&text, name, struct {
		Home                        home
		Listen, API, RealKey, Roots string
		Credential                  string
		Allowed                     []string
		Intercept                   bool
		Extra                       any
	}{
		Home: t.home, Listen: proxyAddress, API: apiHost.name, RealKey: realKey, Roots: t.home.path(rootsFile),
		Credential: credentialName, Allowed: allowedNames(fewRules, true), Intercept: t.workload.intercepts, Extra: extra,
	})
	if err != nil {
		return err
	}
	return t.home.write(name, text.Bytes())
}

// allowedNames returns size host names: first those of the origins, and then unused ones. Sandstile
// needs no rule for apiHost, because its credential allows that host.
func allowedNames(size int, withAPI bool) (names []string) {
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
