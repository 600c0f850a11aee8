//go:build e2e && linux

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// A registry is an npm registry with small packages.
type registry struct {
	names       []string
	files       map[string][]byte // by path
	connections atomic.Int64
}

func newRegistry(packages int) (*registry, error) {
	r := &registry{files: map[string][]byte{}}
	for i := range packages {
		name := fmt.Sprint("package-", i)
		identity := fmt.Sprintf(`"name":%q,"version":"1.0.0"`, name)
		tarball, err := createTarball(map[string]string{
			"package/package.json": "{" + identity + "}",
			"package/index.js":     "module.exports = " + string(item.body),
		})
		if err != nil {
			return nil, err
		}
		path, sum := "/"+name+"/-/"+name+"-1.0.0.tgz", sha512.Sum512(tarball)
		r.names = append(r.names, name)
		r.files[path] = tarball
		r.files["/"+name] = fmt.Appendf(nil,
			`{"name":%q,"dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{%s,"dist":{"tarball":%q,"integrity":"sha512-%s"}}}}`,
			name, identity, "https://"+registryHost.name+path, base64.StdEncoding.EncodeToString(sum[:]))
	}
	return r, nil
}

func createTarball(files map[string]string) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for name, content := range files {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(archive, content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}

func (r *registry) serve(listener net.Listener) error {
	server := &http.Server{Handler: r, ErrorLog: log.New(io.Discard, "", 0), ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			r.connections.Add(1)
		}
	}}
	return server.Serve(listener)
}

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if file, ok := r.files[request.URL.Path]; ok {
		_, _ = w.Write(file) // After an error, npm reports the truncated response.
	} else {
		http.NotFound(w, request)
	}
}

// measureInstall times `npm install` in a new folder, which also holds npm's cache.
func measureInstall(ctx context.Context, t *trial) (measurements, error) {
	registry, project := t.origins.registry, filepath.Join(string(t.home), "project")
	dependencies := `{"dependencies":{"` + strings.Join(registry.names, `":"1.0.0","`) + `":"1.0.0"}}`
	if err := errors.Join(os.Mkdir(project, 0o755), t.home.write("project/package.json", []byte(dependencies))); err != nil {
		return nil, err
	}
	npm := exec.CommandContext(ctx, "npm", "install", "--registry=https://"+registryHost.name, "--cafile="+t.home.path(rootsFile),
		"--fetch-retries=0", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
	npm.Dir, npm.Env = project, []string{"HOME=" + project, "PATH=" + os.Getenv("PATH")}
	if proxy := t.clients[0].proxy; proxy != nil {
		npm.Env = append(npm.Env, "HTTPS_PROXY="+proxy.String())
	}

	connections, began := registry.connections.Load(), time.Now()
	if _, err := combinedOutput(npm); err != nil {
		return nil, err
	}
	took := time.Since(began)
	t.requests.Add(registry.connections.Load() - connections) // The proxy must have recorded a tunnel for each.
	for _, name := range registry.names {
		if _, err := os.Stat(filepath.Join(project, "node_modules", name, "index.js")); err != nil {
			return nil, err
		}
	}
	return measurements{installTime: took.Seconds()}, nil
}
