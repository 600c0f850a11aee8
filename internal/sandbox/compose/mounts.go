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

// resolveResource resolves and checks a volume, network, secret or config that the service uses. It
// returns nil if the resource is refused.
func (c *serviceChecker) resolveResource(section, name string, into any) *definition {
	d := c.findDefinition(section, name)
	if len(d.layers) == 0 {
		c.refuse(section, name, "%q is not declared: add it under %s at the top of the file", name, section)
		return nil
	}
	d.unsetVariables = c.unsetVariables
	resolved, err := c.resolve(d, into)
	if err != nil {
		c.refuseResource(err)
		return nil
	}
	keys := refusedKeys(section, resolved)
	for _, key := range keys {
		c.refuseResource(d.errorf(key, "", "not allowed, since a sandbox uses only what is made new for it: remove it"))
	}
	if len(keys) > 0 {
		return nil
	}
	return d
}

// refuseResource records an error about a resource, and names the service that uses it.
func (c *serviceChecker) refuseResource(err error) {
	c.refusals = append(c.refusals, fmt.Errorf("%w (used by %s)", err, c.definition))
}

// addMounts sets the volumes, copies and tmpfs mounts of s.
func (c *serviceChecker) addMounts(s *Service) {
	taken := map[string]bool{}
	target := func(key, written string) string {
		clean := path.Clean(written)
		c.checkSyntax(key, clean, mountTarget)
		if taken[clean] {
			c.refuse(key, clean, "%q is mounted twice: remove one", clean)
		}
		taken[clean] = true
		return clean
	}
	for _, v := range c.config.Volumes {
		switch v.Type {
		case types.VolumeTypeVolume:
			s.Volumes = append(s.Volumes, c.checkVolume(v, target("volumes", v.Target)))
		case types.VolumeTypeBind:
			s.Copies = append(s.Copies, c.copyBindMount(v.Source, target("volumes", v.Target)))
		case types.VolumeTypeTmpfs:
			s.Tmpfs = append(s.Tmpfs, target("volumes", v.Target))
		default:
			c.refuse("volumes", v.Type, "the type %q is not allowed: use volume, bind or tmpfs", v.Type)
		}
	}
	for _, tmpfs := range c.config.Tmpfs {
		written, options, _ := strings.Cut(tmpfs, ":")
		if options != "" {
			c.addNotice("%s gets the tmpfs %q without its options", c.definition, written)
		}
		s.Tmpfs = append(s.Tmpfs, target("tmpfs", written))
	}
	for _, secret := range c.config.Secrets {
		written := absoluteTarget("/run/secrets", cmp.Or(secret.Target, secret.Source))
		s.Copies = append(s.Copies, c.copySecretOrConfig("secrets", secret.Source, target("secrets", written)))
	}
	for _, config := range c.config.Configs {
		written := absoluteTarget("/", cmp.Or(config.Target, config.Source))
		s.Copies = append(s.Copies, c.copySecretOrConfig("configs", config.Source, target("configs", written)))
	}
	slices.SortFunc(s.Copies, func(a, b Copy) int { return strings.Compare(a.Target, b.Target) })
}

// absoluteTarget resolves a relative mount target against folder.
func absoluteTarget(folder, target string) string {
	if path.IsAbs(target) {
		return target
	}
	return path.Join(folder, target)
}

func (c *serviceChecker) checkVolume(v types.ServiceVolumeConfig, target string) Volume {
	if v.Source != "" {
		c.resolveResource("volumes", c.checkSyntax("volumes", v.Source, hostName), &types.VolumeConfig{})
	}
	if v.Volume != nil && v.Volume.Subpath != "" {
		c.refuse("volumes", target, "subpath is not allowed, since a new volume has none: mount all of it")
	}
	return Volume{v.Source, target, v.ReadOnly}
}

// copyBindMount returns the copy that replaces a bind mount.
func (c *serviceChecker) copyBindMount(written, target string) Copy {
	source, err := c.repo.resolveCopySource(written)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.addNotice("%s gets an empty folder at %s, since %q does not exist", c.definition, target, source)
	case err != nil:
		c.refuse("volumes", target, "%w", err)
	default:
		c.addNotice("%s gets a copy of %q at %s, so neither side sees the other's changes", c.definition, source, target)
	}
	return Copy{Source: source, Target: target}
}

// copySecretOrConfig returns the copy that provides a secret or a config at target.
func (c *serviceChecker) copySecretOrConfig(section, name, target string) Copy {
	var config types.FileObjectConfig
	d := c.resolveResource(section, name, &config)
	switch {
	case d == nil:
		return Copy{}
	case config.File != "":
		source, err := c.repo.resolveCopySource(config.File)
		if err != nil {
			c.refuseResource(d.errorf("file", "", "%w", err))
		}
		return Copy{Source: source, Target: target}
	case config.Environment != "":
		value, ok := d.lastLayer().env[config.Environment]
		if !ok {
			c.refuseResource(d.errorf("environment", "", "the variable %q is not set; %s", config.Environment, unsetVariableAdvice))
		}
		return Copy{Content: []byte(value), Target: target}
	}
	return Copy{Content: []byte(config.Content), Target: target}
}
