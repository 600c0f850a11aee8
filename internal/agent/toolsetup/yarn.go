package toolsetup

import (
	"bytes"
	"errors"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/internal/agent/home"
)

const (
	yarnSettingsFile = ".yarnrc.yml"
	yarnHostsKey     = "networkSettings"
	// yarnMark is the comment above each of Sandstile's hosts, by which they are recognised later.
	yarnMark = "# Sandstile writes this host for each session."
)

// setYarnBypass turns the proxy off for some hosts in the user's Yarn settings in the home dir, because
// Yarn 2 and later have no variable for that. It removes the hosts of a previous call.
func setYarnBypass(dir string, patterns []string) error {
	return home.EditFile(dir, yarnSettingsFile, 0o600, func(existing []byte) ([]byte, error) { return addYarnBypass(existing, patterns) })
}

func addYarnBypass(existing []byte, patterns []string) ([]byte, error) {
	var document yaml.Node
	if yaml.Unmarshal(existing, &document) != nil { // The library's message may quote a secret.
		return nil, errors.New("it is not valid YAML")
	}
	var edited bytes.Buffer
	if len(document.Content) == 0 { // The file has only comments, which the parser has dropped.
		edited.Write(append(bytes.TrimSpace(existing), '\n'))
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	settings := document.Content[0]
	if settings.Kind != yaml.MappingNode {
		return nil, errors.New("it is no mapping")
	}
	hosts := yamlValue(settings, yarnHostsKey)
	if hosts == nil {
		hosts = &yaml.Node{Kind: yaml.MappingNode}
		settings.Content = append(settings.Content, yamlText(yarnHostsKey), hosts)
	}
	if hosts.Kind != yaml.MappingNode {
		return nil, errors.New(yarnHostsKey + " is no mapping")
	}

	entries := slices.Chunk(hosts.Content, 2)
	hosts.Content = nil
	settings.Style, hosts.Style = 0, 0 // Only the block style keeps a comment with its key.
	for entry := range entries {
		if entry[0].HeadComment != yarnMark {
			hosts.Content = append(hosts.Content, entry...)
		}
	}
	direct := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{yamlText("httpProxy"), yamlText(""), yamlText("httpsProxy"), yamlText("")}}
	for _, pattern := range patterns {
		if yamlValue(hosts, pattern) == nil {
			hosts.Content = append(hosts.Content, &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: pattern, HeadComment: yarnMark}, direct)
		}
	}
	encoder := yaml.NewEncoder(&edited)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&document), encoder.Close())
	return bytes.TrimLeft(edited.Bytes(), "\n"), err
}

func yamlText(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// yamlValue returns the value of a key in a mapping, or nil.
func yamlValue(mapping *yaml.Node, key string) *yaml.Node {
	for entry := range slices.Chunk(mapping.Content, 2) {
		if entry[0].Value == key {
			return entry[1]
		}
	}
	return nil
}
