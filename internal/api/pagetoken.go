package api

import "time"

// PageCodeLifetime is the default and the maximum time for which a [PageCode] is valid.
const PageCodeLifetime = 10 * time.Minute

// A PageCodeSpec is a request for a new [PageCode].
type PageCodeSpec struct {
	Seconds int `json:"seconds,omitempty" minimum:"1" maximum:"600" doc:"How many seconds the code is valid for. The default is 600"`
}

// A PageCode is a single-use code that signs one browser tab in to the web page. The tab
// exchanges it for a [PageToken].
type PageCode struct {
	Code    string    `json:"code" doc:"The single-use code. To sign in, open /#code=CODE on the admin listener"`
	Expires time.Time `json:"expires"`
}

// Link returns the sign-in link for the admin listener whose URL is base. The code is in
// the fragment, which browsers do not send, so it appears in no access log.
func (c PageCode) Link(base string) string { return base + "/#code=" + c.Code }

// A PageToken is a bearer token that permits only the calls that the web page makes.
type PageToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}
