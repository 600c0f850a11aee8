package github

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// A Discussion is the text of an issue or a pull request. Anyone may have written it.
type Discussion struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
	Post
	Comments []Post `json:"comments"` // oldest first
}

// A Post is what one account has written.
type Post struct {
	Author string    `json:"author"`
	Role   string    `json:"role"` // in the repository, like OWNER or NONE
	Time   time.Time `json:"time"`
	State  string    `json:"state,omitempty"` // of the issue, or of a review
	Path   string    `json:"path,omitempty"`  // for a comment on a line
	Line   int       `json:"line,omitempty"`
	Text   string    `json:"text"`
}

// A wirePost has the fields of an issue, a comment or a review.
type wirePost struct {
	Title, Body, State, Path string
	Line                     int
	User                     Account
	Role                     string    `json:"author_association"`
	Created                  time.Time `json:"created_at"`
	Submitted                time.Time `json:"submitted_at"`
	PullRequest              *struct{} `json:"pull_request"`
}

func (w wirePost) post() Post {
	return Post{w.User.Login, w.Role, cmp.Or(w.Created, w.Submitted), w.State, w.Path, w.Line, w.Body}
}

// Discussion returns that of an issue, or that of a pull request with its reviews.
func (r Repository) Discussion(ctx context.Context, number int) (Discussion, error) {
	first, err := one[wirePost](ctx, r, r.path("/issues/%d", number), nil)
	if err != nil {
		return Discussion{}, fmt.Errorf("#%d of %s: %w", number, r.FullName, err)
	}
	d := Discussion{Number: number, Title: first.Title, Post: first.post(), Comments: []Post{}}
	lists := []string{"/issues/%d/comments"}
	if first.PullRequest != nil {
		lists = append(lists, "/pulls/%d/reviews", "/pulls/%d/comments")
	}
	for _, list := range lists {
		pages, err := call[[]wirePost](ctx, r, r.path(list, number), nil, "--paginate")
		if err != nil {
			return Discussion{}, fmt.Errorf("the comments on #%d of %s: %w", number, r.FullName, err)
		}
		for _, comment := range slices.Concat(pages...) {
			d.Comments = append(d.Comments, comment.post())
		}
	}
	slices.SortStableFunc(d.Comments, func(a, b Post) int { return a.Time.Compare(b.Time) })
	return d, nil
}
