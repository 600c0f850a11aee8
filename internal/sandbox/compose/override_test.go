package compose

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"
)

func loadFiles(t *testing.T, repository, names string) (Model, error) {
	var files []string
	for name := range strings.FieldsSeq(names) {
		files = append(files, filepath.Join(repository, name))
	}
	return Load(t.Context(), files, repository, nil)
}

// This test has compose-go's loader merge the same files into one, and expects the same services from
// both.
func TestLoadMergesFilesLikeCompose(t *testing.T) {
	const first = `services:
  db:
    image: postgres:${TAG}
    command: [postgres, -F]
    environment: {A: first, B: first}
    env_file: first.env
    ports: ["5432:5432"]
    volumes: ["./init:/init", "data:/data"]
    healthcheck: {test: [CMD, ready], interval: 1s}
  app:
    image: app
    depends_on: {db: {condition: service_healthy}, tool: {condition: service_started, required: false}}
  twin: {extends: app}
  tool: {image: tool, profiles: [tools]}
volumes: {data: {}}
-- .env --
TAG=16
-- first.env --
C=first
-- second.env --
C=second
-- more/.env --
TAG=unread
-- more/second.yaml --
`
	for name, second := range map[string]string{
		"values and lists":      `services: {db: {image: "other:$TAG", command: [other], environment: [B=second], ports: ["1:1", "5432:5432"], healthcheck: {retries: 9}}}`,
		"paths from the first":  `services: {db: {env_file: second.env, volumes: ["./other:/init", "./more:/more"]}}`,
		"reset":                 `services: {db: {ports: !reset [], environment: {A: !reset null}}, twin: !reset null}`,
		"override":              `services: {db: {ports: !override ["1:1"], environment: !override {D: d}}, app: !override {image: new}}`,
		"a whole section":       `services: !override {new: {image: new}}`,
		"empty keys":            `services: {db: {environment: , ports: , volumes: , command: }, app: }`,
		"part of a dependency":  `services: {app: {depends_on: {db: {restart: true}, tool: {condition: service_healthy}}}}`,
		"the base of extends":   `services: {app: {user: nobody}}`,
		"a service of its own":  `services: {new: {image: new, depends_on: [db], volumes: ["data:/data"]}}`,
		"profiles":              `services: {tool: {profiles: !reset []}, twin: {profiles: [off]}}`,
		"an empty second file":  `services: {}`,
		"extends in the second": `services: {app: {image: newer}, new: {extends: app}}`,
	} {
		t.Run(name, func(t *testing.T) {
			repository := newRepository(t, first+second)
			got, err := loadFiles(t, repository, "compose.yaml more/second.yaml")
			must(t, err)

			folder, err := realPath(repository)
			must(t, err)
			merged, err := loader.LoadModelWithContext(t.Context(), types.ConfigDetails{
				WorkingDir: folder, Environment: types.Mapping{"TAG": "16"},
				ConfigFiles: types.ToConfigFiles([]string{filepath.Join(folder, "compose.yaml"), filepath.Join(folder, "more/second.yaml")}),
			}, func(o *loader.Options) { o.SetProjectName("made-up", true) })
			must(t, err)
			text, err := yaml.Marshal(merged)
			must(t, err)
			must(t, os.WriteFile(filepath.Join(repository, "merged.yaml"), text, 0o600))
			theirs, err := loadFiles(t, repository, "merged.yaml")
			must(t, err)
			wantEqual(t, got.Services, theirs.Services)
		})
	}
}

func TestLoadSelectsOverrideFileLikeCompose(t *testing.T) {
	const notMerged = " is not merged: name it with another --compose if it should be"
	for _, c := range []struct{ present, named, image, notices string }{
		{"compose.yaml compose.override.yaml", "compose.yaml", "compose.override.yaml", "compose.override.yaml is merged into compose.yaml, as Compose does"},
		{"compose.yml docker-compose.override.yaml", "compose.yml", "docker-compose.override.yaml", "docker-compose.override.yaml is merged into compose.yml, as Compose does"},
		{"docker-compose.yml docker-compose.override.yml", "docker-compose.yml", "docker-compose.override.yml", "docker-compose.override.yml is merged into docker-compose.yml, as Compose does"},
		{"docker-compose.yaml compose.override.yaml compose.override.yml", "docker-compose.yaml", "compose.override.yml",
			"compose.override.yml is merged into docker-compose.yaml, as Compose does; compose.override.yaml" + notMerged},
		{"compose.yaml compose.override.yaml", "compose.yaml compose.override.yaml", "compose.override.yaml", ""},
		{"compose.yaml compose.override.yaml", "compose.yaml compose.yaml", "compose.yaml", "compose.override.yaml" + notMerged},
		{"compose.yaml compose.override.yaml ci.yaml", "compose.yaml ci.yaml", "ci.yaml", "compose.override.yaml" + notMerged},
		{"compose.yaml compose.override.yaml ci.yaml", "ci.yaml", "ci.yaml", "compose.override.yaml" + notMerged},
		{"compose.yaml compose.override.yaml docker-compose.yml", "docker-compose.yml", "docker-compose.yml", "compose.override.yaml" + notMerged},
		{"a.yaml b.yaml", "a.yaml b.yaml a.yaml", "a.yaml", ""},
	} {
		t.Run(c.named+" among "+c.present, func(t *testing.T) {
			var files strings.Builder
			for name := range strings.FieldsSeq(c.present) {
				files.WriteString("-- dev/" + name + " --\nservices: {db: {image: " + name + "}}\n")
			}
			model, err := loadFiles(t, newRepository(t, files.String()), "dev/"+strings.ReplaceAll(c.named, " ", " dev/"))
			must(t, err)
			wantEqual(t, model.Services[0].Image, c.image)
			wantEqual(t, strings.Join(model.Notices, "; "), c.notices)
		})
	}
	wantEqual(t, defaultNames, cli.DefaultFileNames)
	wantEqual(t, overrideNames, cli.DefaultOverrideFileNames)
}

func TestLoadChecksMergedResult(t *testing.T) {
	const inFirst, inSecond = `compose.yaml:4: service "db": `, `compose.override.yaml:3: service "db": `
	for _, c := range []struct{ first, second, want string }{
		{"user: a", "privileged: true", inSecond + "privileged: not allowed"},
		{"privileged: false", "privileged: true", inSecond + "privileged: not allowed"},
		{"privileged: true", "user: a", inFirst + "privileged: not allowed"},
		{"privileged: true", "privileged: false", ""},
		{"cap_add: [SYS_ADMIN]", "cap_add: !reset []", ""},
		{"cap_add: [SYS_ADMIN]", "cap_add: []", inFirst + "cap_add: not allowed"},
		{"volumes: [../outside:/a]", "volumes: [./a:/a]", ""},
		{"volumes: [../outside:/a]", "volumes: [./b:/b]", inFirst + "volumes: * is outside"},
		{"volumes: ['../outside:${A:-/a}']", "volumes: [./b:/b]", inFirst + "volumes: * is outside"},
		{"volumes: [./a:/a]", "volumes: [../outside:/a]", inSecond + "volumes: * is outside"},
		{"env_file: ../outside/file", "env_file: [{path: a.env, required: false}]", inFirst + "env_file: * is outside"},
		{"environment: [-e=1]", "environment: {A: a}", inFirst + `environment: "-e" cannot be used`},
		{"user: a", "privilegd: true", inSecond + "*privilegd is no key of Compose"},
		{"volumes: [data:/a]\nvolumes: {data: {}}", "user: a\nvolumes: {data: {external: true}}", `compose.override.yaml:4: volume "data": external: not allowed`},
	} {
		t.Run(c.first+" and "+c.second, func(t *testing.T) {
			_, err := load(t, withService(c.first)+"-- compose.override.yaml --\nservices:\n  db:\n    "+c.second)
			if c.want == "" {
				must(t, err)
			} else {
				wantRefusals(t, err, c.want)
			}
		})
	}
}

func TestLoadRefusesOverrideFileOutsideRepository(t *testing.T) {
	repository := newRepository(t, withService("")+"-- compose.override.yaml -> ../outside/file --")
	for _, names := range []string{"compose.yaml", "compose.yaml ../outside/file"} {
		_, err := loadFiles(t, repository, names)
		wantRefusals(t, err, "* outside the repository")
	}
}
