package limits

import "fmt"

// A Resource is something that a session can run out of.
type Resource string

// These are the resources.
const (
	Connections   Resource = "connections"
	Descriptors   Resource = "file descriptors"
	SessionMemory Resource = "session memory"
	TotalMemory   Resource = "total memory"
	// HeldUploads is the memory for the bodies of HTTP/2 requests that wait for a decision.
	HeldUploads Resource = "memory for held uploads"
)

// An Error says that a session has reached a limit.
type Error struct {
	Resource Resource
	Limit    int64 // the configured limit, or zero if the resource has none
}

func (e *Error) Error() string { return fmt.Sprintf("the session is out of %s", e.Resource) }
