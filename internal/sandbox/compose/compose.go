// Package compose turns a project's Compose file into services that are safe to
// start beside a sandbox.
//
// The file is untrusted, since an agent may have written it. [Load] reads nothing
// outside the repository, takes no variable from the host, and refuses every key
// that it does not know to be harmless. What passes is a [Model], which has no way
// to name a privilege or a path of the host.
package compose

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/sirupsen/logrus"
)

// Load merges one or more files inside the repository, as Compose does, and then checks the
// chosen services and those that they depend on. With none chosen, it takes those that Compose would start.
// The error has every refusal, one on each line.
func Load(ctx context.Context, files []string, repository string, chosen []string) (model Model, err error) {
	logrus.SetOutput(io.Discard) // compose-go warns through it, and nothing else uses it
	defer func() {
		// compose-go asserts the types of some values before it validates them.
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
		if _, err := tree(root).find(path); err != nil {
			return Model{}, err
		}
		paths = append(paths, path)
	}
	paths, notices := withOverride(paths)
	p, err := openProject(tree(root), paths)
	if err != nil {
		return Model{}, err
	}
	if model, err = check(ctx, p, chosen); err != nil {
		return Model{}, err
	}
	model.Notices = append(notices, model.Notices...)
	return model, nil
}
