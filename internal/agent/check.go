package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/cmdline"
)

var (
	validName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,39}$`)
	// These three have no character that a shell or a Dockerfile treats specially, and none starts like a flag.
	validPackage       = regexp.MustCompile(`^(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*$`)
	validVersion       = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)
	validDebianPackage = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$`)
)

// Check returns the first mistake in an entry. Its error starts with the key that has the mistake.
func (d Definition) Check() error {
	if !validName.MatchString(d.Name) {
		return errors.New("an agent's name has at most 40 small letters, digits and hyphens, and starts with a letter")
	}
	return cmp.Or(d.CheckPackages(), d.checkArguments(), d.checkPaths(), d.checkProfiles(), d.checkSideHosts(),
		inKey("home_variables", checkEach(d.HomeVariables, checkVariable)),
		d.checkTemplates(),
		inKey("each_repository", d.EachRepository.checkTemplates(repositoryValue)),
		inKey("with_task", d.WithTask.checkTemplates(taskValue)))
}

// CheckPackages fails unless the names of the packages and the version are safe in a shell command.
func (d Definition) CheckPackages() error {
	switch {
	case d.Package == "" && d.Version == "" && !d.SharedImage:
	case !validPackage.MatchString(d.Package):
		return fmt.Errorf("package: %+.80q is no npm package's name, like @scope/name; its version goes under version", d.Package)
	case !validVersion.MatchString(d.Version):
		return fmt.Errorf("version: %+.80q is no exact version, like 1.2.3", d.Version)
	}
	return inKey("debian_packages", checkEach(d.DebianPackages, func(name string) error {
		if !validDebianPackage.MatchString(name) {
			return fmt.Errorf("%+.80q is no Debian package's name", name)
		}
		return nil
	}))
}

func (d Definition) checkArguments() error {
	if len(d.Command) > 0 && (d.Command[0] == "" || strings.ContainsAny(d.Command[0], " \t\n")) {
		return errors.New("command: write the program and each argument as an item, like [agent, chat]")
	}
	usesID := false
	for _, arg := range d.Resume {
		usesID = usesID || strings.Contains(arg, cmdline.IDPlaceholder)
		if reference.MatchString(strings.ReplaceAll(arg, cmdline.IDPlaceholder, "")) {
			return fmt.Errorf("resume: the only value here is %s", cmdline.IDPlaceholder)
		}
	}
	switch {
	case usesID && d.ConversationID == nil:
		return fmt.Errorf("resume: %s needs the key conversation_id", cmdline.IDPlaceholder)
	case len(d.Resume) > 0 && len(d.Conversation)+len(d.Databases) == 0:
		return errors.New("resume: there is nothing to resume unless conversation names the agent's files")
	case d.ConversationID != nil:
		if _, err := d.ConversationID.Compile(); err != nil {
			return inKey("conversation_id: path", err)
		}
	}
	return inKey("grammar", d.syntax().Check())
}

func (d Definition) checkPaths() error {
	var databases []string
	for _, database := range d.Databases {
		databases = append(databases, database.Path)
	}
	return cmp.Or(
		inKey("conversation", checkEach(d.Conversation, checkPattern)),
		inKey("not_stored", checkEach(d.NotStored, checkPattern)),
		inKey("secret_files", checkEach(d.SecretFiles, checkPattern)),
		inKey("databases", checkEach(databases, checkHomePath)))
}

func (d Definition) checkProfiles() error {
	if len(d.Profiles) == 0 {
		return fmt.Errorf("profiles: name those that the agent can use, among %s", strings.Join(inject.AIProfiles(), ", "))
	}
	for _, profile := range d.Profiles {
		if !slices.Contains(inject.AIProfiles(), profile.Name) {
			return fmt.Errorf("profiles: %+.80q is no profile for a model; those are %s", profile.Name, strings.Join(inject.AIProfiles(), ", "))
		}
		if err := profile.checkTemplates(); err != nil {
			return inKey("profiles: "+profile.Name, err)
		}
	}
	return nil
}

func (d Definition) checkSideHosts() error {
	return inKey("side_hosts", checkEach(d.SideHosts, func(name string) error {
		_, err := allowlist.ParseHost(name)
		return err
	}))
}

// checkTemplates takes the names of the values that exist only in this part of an entry.
func (s Setup) checkTemplates(ownValues ...string) error {
	// The samples differ from real values in nothing that matters to JSON.
	v := Sandbox{Home: "/home"}.values(SessionCredential{StandIn: "x", BaseURL: "x", Region: "x", Project: "x"})
	for _, name := range ownValues {
		v[name] = "x"
	}
	checkMap := func(templates map[string]string, checkName func(string) error) error {
		return checkEach(slices.Sorted(maps.Keys(templates)), func(name string) error {
			return cmp.Or(checkName(name), inKey(name, v.check(templates[name], path.Ext(name) == ".json")))
		})
	}
	return cmp.Or(
		inKey("env", checkMap(s.Env, checkVariable)),
		inKey("files", checkMap(s.Files, checkHomePath)),
		inKey("system_files", checkMap(s.SystemFiles, checkSystemPath)))
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func checkVariable(name string) error {
	if !variableName.MatchString(name) {
		return fmt.Errorf("%+.40q is no variable's name", name)
	}
	return nil
}

func checkHomePath(name string) error {
	first, _, _ := strings.Cut(name, "/")
	switch {
	case !fs.ValidPath(name), name == ".", first == "~", strings.ContainsAny(name, "\\\x00\n$"):
		return fmt.Errorf("%+.80q is no path inside the home: write it like .agent/sessions, with no ~, $, .. or slash at either end", name)
	case first == ".sandstile":
		return fmt.Errorf("%+.80q is in Sandstile's own folder", name)
	}
	return nil
}

func checkPattern(pattern string) error {
	if _, err := path.Match(pattern, ""); err != nil {
		return fmt.Errorf("%+.80q is no valid pattern", pattern)
	}
	return checkHomePath(pattern)
}

// sandstileFolders are the folders under /etc in which a sandbox gets its session and its certificates.
var sandstileFolders = []string{"sandstile", "ssl", "pki"}

func checkSystemPath(name string) error {
	rest, inEtc := strings.CutPrefix(name, "/etc/")
	folder, _, inFolder := strings.Cut(rest, "/")
	switch {
	case !inEtc, !inFolder, checkHomePath(rest) != nil:
		return fmt.Errorf("%+.80q is not in a folder under /etc, like /etc/agent/settings.json", name)
	case slices.Contains(sandstileFolders, folder):
		return fmt.Errorf("Sandstile itself writes to /etc/%s", folder) //nolint:staticcheck // Sandstile is a proper noun.
	}
	return nil
}

func checkEach(items []string, check func(string) error) error {
	for _, item := range items {
		if err := check(item); err != nil {
			return err
		}
	}
	return nil
}

// inKey puts a key's name before an error that is not nil.
func inKey(key string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}
