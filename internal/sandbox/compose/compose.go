// Package compose turns a project's Compose files into services that are safe to start beside a
// sandbox.
//
// The files are untrusted, because an agent may have written them. [Load] reads nothing outside the
// repository, takes no variable from the host, and refuses every key that it does not know to be
// harmless. Its result is a [Model], which cannot express a privilege or a path on the host.
//
// Start reading at [Load]. It reads the YAML documents (project.go), merges what they say about each
// service (definition.go), and checks the result (builder.go and service.go). The list of allowed keys
// is in keys.go.
package compose

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/sirupsen/logrus"
)

// Problems is an error that lists all that is wrong with a project, so that the user can mend it in one go.
type Problems []error

func (p Problems) Error() string { return errors.Join(p...).Error() }

// Load merges one or more files inside the repository, as Compose does, and then checks the chosen
// services and their dependencies. If chosen is empty, it takes the services that Compose would start
// by default. If it refuses anything in them, the error is of type [Problems].
func Load(ctx context.Context, files []string, repository string, chosen []string) (model Model, err error) {
	// compose-go logs its warnings through logrus, which nothing else in this program uses.
	logrus.SetOutput(io.Discard)
	defer func() {
		// compose-go makes type assertions on some values before it validates them, and so can panic.
		if cause := recover(); cause != nil {
			model, err = Model{}, fmt.Errorf("%s has a value of the wrong type (%v): check it with `docker compose config`", strings.Join(files, " or "), cause)
		}
	}()
	root, err := realPath(repository)
	if err != nil {
		return Model{}, err
	}
	var paths []string
	for _, file := range files {
		folder, err := realPath(filepath.Dir(file))
		if err != nil {
			return Model{}, err
		}
		path := filepath.Join(folder, filepath.Base(file))
		if _, err := repoRoot(root).resolvePath(path); err != nil {
			return Model{}, err
		}
		paths = append(paths, path)
	}
	paths, notices := addOverrideFile(paths)
	p, err := openProject(repoRoot(root), paths)
	if err != nil {
		return Model{}, err
	}
	return buildModel(ctx, p, chosen, notices)
}
