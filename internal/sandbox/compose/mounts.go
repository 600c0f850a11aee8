package compose

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// use resolves and checks the volume, network, secret or config that the service
// names. It returns nil if that is refused.
func (c *checker) use(section, name string, into any) *definition {
	d := c.define(section, name)
	if len(d.layers) == 0 {
		c.refuse(section, name, "%q is not declared: add it under %s at the top of the file", name, section)
		return nil
	}
	d.unset = c.unset
	resolved, err := c.resolve(d, into)
	if err != nil {
		c.blame(err)
		return nil
	}
	keys := refusedKeys(section, resolved)
	for _, key := range keys {
		c.blame(d.errorf(key, "", "not allowed, since a sandbox uses only what is made new for it: remove it"))
	}
	if len(keys) > 0 {
		return nil
	}
	return d
}

// blame refuses the service for what is wrong with something that it uses.
func (c *checker) blame(err error) {
	c.refusals = append(c.refusals, fmt.Errorf("%w (used by %s)", err, c.definition))
}

func (c *checker) mount(s *Service) {
	taken := map[string]bool{}
	target := func(key, given string) string {
		clean := path.Clean(given)
		if c.matching(key, clean, mountTarget); taken[clean] {
			c.refuse(key, clean, "%q is mounted twice: remove one", clean)
		}
		taken[clean] = true
		return clean
	}
	for _, v := range c.config.Volumes {
		switch v.Type {
		case types.VolumeTypeVolume:
			s.Volumes = append(s.Volumes, c.volume(v, target("volumes", v.Target)))
		case types.VolumeTypeBind:
			s.Copies = append(s.Copies, c.bind(v.Source, target("volumes", v.Target)))
		case types.VolumeTypeTmpfs:
			s.Tmpfs = append(s.Tmpfs, target("volumes", v.Target))
		default:
			c.refuse("volumes", v.Type, "the type %q is not allowed: use volume, bind or tmpfs", v.Type)
		}
	}
	for _, tmpfs := range c.config.Tmpfs {
		given, options, _ := strings.Cut(tmpfs, ":")
		if options != "" {
			c.notice("%s gets the tmpfs %q without its options", c.definition, given)
		}
		s.Tmpfs = append(s.Tmpfs, target("tmpfs", given))
	}
	for _, secret := range c.config.Secrets {
		given := within("/run/secrets", cmp.Or(secret.Target, secret.Source))
		s.Copies = append(s.Copies, c.file("secrets", secret.Source, target("secrets", given)))
	}
	for _, config := range c.config.Configs {
		given := within("/", cmp.Or(config.Target, config.Source))
		s.Copies = append(s.Copies, c.file("configs", config.Source, target("configs", given)))
	}
	slices.SortFunc(s.Copies, func(a, b Copy) int { return strings.Compare(a.Target, b.Target) })
}

func within(folder, target string) string {
	if path.IsAbs(target) {
		return target
	}
	return path.Join(folder, target)
}

func (c *checker) volume(v types.ServiceVolumeConfig, target string) Volume {
	if v.Source != "" {
		c.use("volumes", c.matching("volumes", v.Source, hostName), &types.VolumeConfig{})
	}
	if v.Volume != nil && v.Volume.Subpath != "" {
		c.refuse("volumes", target, "subpath is not allowed, since a new volume has none: mount all of it")
	}
	return Volume{v.Source, target, v.ReadOnly}
}

func (c *checker) bind(given, target string) Copy {
	source, err := c.tree.source(given)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.notice("%s gets an empty folder at %s, since %q does not exist", c.definition, target, source)
	case err != nil:
		c.refuse("volumes", target, "%w", err)
	default:
		c.notice("%s gets a copy of %q at %s, so neither side sees the other's changes", c.definition, source, target)
	}
	return Copy{Source: source, Target: target}
}

// file returns the copy of a secret or a config.
func (c *checker) file(section, name, target string) Copy {
	var config types.FileObjectConfig
	d := c.use(section, name, &config)
	switch {
	case d == nil:
		return Copy{}
	case config.File != "":
		source, err := c.tree.source(config.File)
		if err != nil {
			c.blame(d.errorf("file", "", "%w", err))
		}
		return Copy{Source: source, Target: target}
	case config.Environment != "":
		value, ok := d.last().env[config.Environment]
		if !ok {
			c.blame(d.errorf("environment", "", "the variable %q is not set; %s", config.Environment, setItInEnv))
		}
		return Copy{Content: []byte(value), Target: target}
	}
	return Copy{Content: []byte(config.Content), Target: target}
}
