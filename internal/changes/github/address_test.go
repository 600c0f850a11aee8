package github

import "testing"

func TestParseAddressAcceptsOnlyHostedURLs(t *testing.T) {
	shop := Address{"github.com", "acme/shop.js"}
	for url, want := range map[string]Address{
		"https://github.com/acme/shop.js":              shop,
		"https://me:token@github.com/acme/shop.js.git": shop,
		"git@github.com:acme/shop.js.git":              shop,
		"ssh://git@github.com:22/acme/shop.js/":        shop,
		"/srv/acme/shop.git":                           {},
		"file:///acme/shop":                            {},
		"C:/acme/shop":                                 {},
		"https://github.com/acme/shop?x=y":             {},
	} {
		if got, _ := ParseAddress(url); got != want {
			t.Errorf("%s: got %v, want %v", url, got, want)
		}
	}
}
