package toolsetup

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/home"
)

const mavenSettingsFile = ".m2/settings.xml"

// mavenProxyID is the prefix of the ids of Sandstile's proxies, by which they are recognised later.
const mavenProxyID = "sandstile-"

// setMavenProxies inserts <proxy> elements ahead of any others in the user's Maven settings in the
// home dir. It removes those of a previous call, and leaves the rest of the text unchanged.
func setMavenProxies(dir, proxies string) error {
	return home.EditFile(dir, mavenSettingsFile, 0o600, func(existing []byte) ([]byte, error) { return addMavenProxies(existing, proxies) })
}

// An xmlElement is the position of an element in a document, as byte offsets.
type xmlElement struct {
	path                     string // such as /settings/proxies
	start, contentStart, end int
}

func addMavenProxies(existing []byte, proxies string) ([]byte, error) {
	if len(bytes.TrimSpace(existing)) == 0 {
		existing = []byte("<settings>\n</settings>\n")
	}
	elements, err := parseXMLElements(existing)
	if err != nil {
		return nil, err
	}
	find := func(path string) int {
		return slices.IndexFunc(elements, func(e xmlElement) bool { return e.path == path })
	}
	parent := find("/settings/proxies")
	if parent < 0 {
		parent, proxies = find("/settings"), "<proxies>"+proxies+"</proxies>"
	}
	if parent < 0 {
		return nil, errors.New("it has no <settings>")
	}

	p := elements[parent]
	if p.contentStart == p.end { // self-closing, as in <proxies/>
		endTag := "</" + p.path[strings.LastIndex(p.path, "/")+1:] + ">"
		return slices.Concat(existing[:p.end-len("/>")], []byte(">"+proxies+endTag), existing[p.end:]), nil
	}
	content, copied := slices.Concat(existing[:p.contentStart], []byte(proxies)), p.contentStart
	for _, e := range elements {
		isProxy := e.path == "/settings/proxies/proxy" && e.start >= copied
		if isProxy && bytes.Contains(existing[e.contentStart:e.end], []byte("<id>"+mavenProxyID)) {
			// The copy skips this proxy, which is from a previous call.
			content = append(content, existing[copied:e.start]...)
			copied = e.end
		}
	}
	return append(content, existing[copied:]...), nil
}

// parseXMLElements returns the elements of the first three levels, in the order of their end tags.
func parseXMLElements(document []byte) (elements []xmlElement, err error) {
	const levels = 3
	decoder := xml.NewDecoder(bytes.NewReader(document))
	// The input is not converted, because the offsets must refer to the file's own bytes.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	for open := []xmlElement{{}}; ; {
		start := int(decoder.InputOffset())
		token, err := decoder.Token()
		switch token := token.(type) {
		case xml.StartElement:
			if len(open) > levels {
				err = decoder.Skip()
			} else {
				open = append(open, xmlElement{path: open[len(open)-1].path + "/" + token.Name.Local, start: start, contentStart: int(decoder.InputOffset())})
			}
		case xml.EndElement:
			closed := open[len(open)-1]
			closed.end = int(decoder.InputOffset())
			elements = append(elements, closed)
			open = open[:len(open)-1]
		}
		if errors.Is(err, io.EOF) {
			return elements, nil
		}
		// The decoder's message is left out, because it may quote a secret.
		if err != nil {
			line, _ := decoder.InputPos()
			return nil, fmt.Errorf("line %d is not well-formed XML in UTF-8", line)
		}
	}
}

// mavenProxies returns a <proxy> element for each scheme, because Maven prefers a proxy whose protocol
// matches.
func mavenProxies(proxy *url.URL, bypass []string) string {
	var text strings.Builder
	add := func(name, value string) { fmt.Fprintf(&text, "<%s>%s</%[1]s>", name, html.EscapeString(value)) }
	for _, scheme := range proxySchemes {
		text.WriteString("<proxy>")
		add("id", mavenProxyID+scheme)
		add("protocol", scheme)
		add("host", proxy.Hostname())
		add("port", proxy.Port())
		if password, ok := proxy.User.Password(); ok {
			add("username", proxy.User.Username())
			add("password", password)
		}
		add("nonProxyHosts", strings.Join(bypass, "|"))
		text.WriteString("</proxy>")
	}
	return text.String()
}
