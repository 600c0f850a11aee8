package home

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const mavenSettings = ".m2/settings.xml"

// MavenProxyID begins the id of each proxy that [SetMavenProxies] is given.
const MavenProxyID = "sandstile-"

// SetMavenProxies puts <proxy> elements ahead of any others in the user's settings for
// Maven in dir, in place of those from an earlier call. The rest of the text stays.
func SetMavenProxies(dir, proxies string) error {
	return edit(dir, mavenSettings, 0o600, func(theirs []byte) ([]byte, error) { return addMavenProxies(theirs, proxies) })
}

// An element is where a part of an XML document is, by offsets.
type element struct {
	path              string // like /settings/proxies
	start, inner, end int    // inner is after the start tag
}

func addMavenProxies(theirs []byte, proxies string) ([]byte, error) {
	if len(bytes.TrimSpace(theirs)) == 0 {
		theirs = []byte("<settings>\n</settings>\n")
	}
	elements, err := elementsOf(theirs)
	if err != nil {
		return nil, err
	}
	find := func(path string) int {
		return slices.IndexFunc(elements, func(e element) bool { return e.path == path })
	}
	parent := find("/settings/proxies")
	if parent < 0 {
		parent, proxies = find("/settings"), "<proxies>"+proxies+"</proxies>"
	}
	if parent < 0 {
		return nil, errors.New("it has no <settings>")
	}

	p := elements[parent]
	if p.inner == p.end { // as in <proxies/>
		endTag := "</" + p.path[strings.LastIndex(p.path, "/")+1:] + ">"
		return slices.Concat(theirs[:p.end-len("/>")], []byte(">"+proxies+endTag), theirs[p.end:]), nil
	}
	content, copied := slices.Concat(theirs[:p.inner], []byte(proxies)), p.inner
	for _, e := range elements {
		if e.path == "/settings/proxies/proxy" && e.start >= copied && bytes.Contains(theirs[e.inner:e.end], []byte("<id>"+MavenProxyID)) {
			content, copied = append(content, theirs[copied:e.start]...), e.end
		}
	}
	return append(content, theirs[copied:]...), nil
}

// elementsOf returns those of the first three levels, in the order in which they end.
func elementsOf(document []byte) (elements []element, err error) {
	const levels = 3
	decoder := xml.NewDecoder(bytes.NewReader(document))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil } // the offsets must be the file's
	for open := []element{{}}; ; {
		start := int(decoder.InputOffset())
		token, err := decoder.Token()
		switch token := token.(type) {
		case xml.StartElement:
			if len(open) > levels {
				err = decoder.Skip()
			} else {
				open = append(open, element{path: open[len(open)-1].path + "/" + token.Name.Local, start: start, inner: int(decoder.InputOffset())})
			}
		case xml.EndElement:
			closed := open[len(open)-1]
			closed.end = int(decoder.InputOffset())
			elements, open = append(elements, closed), open[:len(open)-1]
		}
		if errors.Is(err, io.EOF) {
			return elements, nil
		}
		if err != nil { // whose text may quote a secret
			line, _ := decoder.InputPos()
			return nil, fmt.Errorf("line %d is not well-formed XML in UTF-8", line)
		}
	}
}
