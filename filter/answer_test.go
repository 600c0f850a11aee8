package filter_test

import (
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestAptAndPipGetARefusalInTheStatusLine(t *testing.T) {
	s := newRig(t).inspected()
	for _, agent := range []string{"User-Agent: Debian APT-HTTP/1.3 (2.6.1)", "User-Agent: pip/23.0.1 {}"} {
		get := func(http1Only bool, url string) answer {
			return read(s.client(http1Only).Do(s.request(http.MethodGet, url, nil, agent))).want(t, http.StatusForbidden, "'READ a.test'")
		}
		for _, url := range []string{"http://a.test/", "https://a.test/"} {
			testnet.WantText(t, get(true, url).Status, "(Sandstile: ", "'READ a.test'")
		}
		get(false, "https://a.test/")
	}
}
