package api

import (
	"time"
)

// PageCodeLifetime is how long a page code is good for, unless less was asked for.
const PageCodeLifetime = 10 * time.Minute

// A PageCode lets one browser tab in.
type PageCode struct {
	Code    string    `json:"code" doc:"Open /#code=CODE on the admin listener"`
	Expires time.Time `json:"expires"`
}

// Link returns the page's link on the admin listener at base. A browser sends no
// fragment, so the code is in no log.
func (c PageCode) Link(base string) string { return base + "/#code=" + c.Code }

// A PageToken is a bearer token for the calls that the page makes.
type PageToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// A PageCodeSpec describes a code to be made.
type PageCodeSpec struct {
	Seconds int `json:"seconds,omitempty" minimum:"1" maximum:"600" doc:"How long it is good for; default: 600"`
}
