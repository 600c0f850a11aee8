package github

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// A Discussion is the text of an issue or a pull request with its comments. Anyone may have written it, so it is untrusted.
type Discussion struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
	Post
	Comments []Post `json:"comments"` // oldest first
}

// A Post is a description, a comment or a review.
type Post struct {
	Author string    `json:"author"`
	Role   string    `json:"role"` // the author's relation to the repository, such as OWNER or NONE
	Time   time.Time `json:"time"`
	State  string    `json:"state,omitempty"` // set for an issue, a pull request or a review
	Path   string    `json:"path,omitempty"`  // set for a comment on a line
	Line   int       `json:"line,omitempty"`
	Text   string    `json:"text"`
}

// An apiPost has the fields that the REST API returns for an issue, a comment or a review.
type apiPost struct {
	Title, Body, State, Path string
	Line                     int
	User                     Account
	Role                     string    `json:"author_association"`
	Created                  time.Time `json:"created_at"`
	Submitted                time.Time `json:"submitted_at"`
	PullRequest              *struct{} `json:"pull_request"` // not nil if the issue is a pull request
}

func (p apiPost) toPost() Post {
	return Post{Author: p.User.Login, Role: p.Role, Time: cmp.Or(p.Created, p.Submitted), State: p.State, Path: p.Path, Line: p.Line, Text: p.Body}
}

// Discussion returns the discussion of an issue or a pull request. For a pull request, it includes the reviews and their comments.
func (r Repository) Discussion(ctx context.Context, number int) (Discussion, error) {
	issue, err := callAPI[apiPost](ctx, r, r.apiPath("/issues/%d", number), nil)
	if err != nil {
		return Discussion{}, fmt.Errorf("#%d of %s: %w", number, r.FullName, err)
	}
	d := Discussion{Number: number, Title: issue.Title, Post: issue.toPost(), Comments: []Post{}}
	pathFormats := []string{"/issues/%d/comments"}
	if issue.PullRequest != nil {
		pathFormats = append(pathFormats, "/pulls/%d/reviews", "/pulls/%d/comments")
	}
	for _, format := range pathFormats {
		pages, err := callAPIPages[[]apiPost](ctx, r, r.apiPath(format, number), nil, "--paginate")
		if err != nil {
			return Discussion{}, fmt.Errorf("the comments on #%d of %s: %w", number, r.FullName, err)
		}
		for _, comment := range slices.Concat(pages...) {
			d.Comments = append(d.Comments, comment.toPost())
		}
	}
	slices.SortStableFunc(d.Comments, func(a, b Post) int { return a.Time.Compare(b.Time) })
	return d, nil
}
