package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

const (
	// serviceStartTimeout is added to the time that a service's own health check allows it.
	serviceStartTimeout       = 2 * time.Minute
	servicePollInterval       = 300 * time.Millisecond
	defaultHealthCheckTimeout = 30 * time.Second
)

// serviceCapabilities are what an image's entrypoint needs to give its folders to another user
// and then become that user.
var serviceCapabilities = []string{"--cap-add=CHOWN", "--cap-add=DAC_OVERRIDE", "--cap-add=FOWNER", "--cap-add=SETGID", "--cap-add=SETUID"}

// serviceHostname returns a service's hostname, cut to the length of a DNS label.
func serviceHostname(service compose.Service) string {
	return fmt.Sprintf("%.63s", cmp.Or(service.Hostname, service.Name))
}

// startServices starts the Compose services in order. It returns once all of them have started,
// and those that have a health check are healthy.
func (l *Launcher) startServices(ctx context.Context) error {
	started := map[string]compose.Service{}
	createdVolumes := map[sandbox.Role]bool{}
	for _, service := range l.Recipe.Services.Services {
		for _, dependency := range service.DependsOn {
			if other, ok := started[dependency.Service]; ok {
				if err := l.waitForService(ctx, other, dependency.Condition); err != nil {
					return err
				}
			}
		}
		if err := l.startService(ctx, service, createdVolumes); err != nil {
			return fmt.Errorf("the service %s: %w", service.Name, err)
		}
		started[service.Name] = service
	}
	for _, service := range l.Recipe.Services.Services {
		if err := l.waitForService(ctx, service, compose.Healthy); err != nil {
			return err
		}
	}
	return nil
}

func (l *Launcher) startService(ctx context.Context, service compose.Service, createdVolumes map[sandbox.Role]bool) error {
	e, role := l.engine(), sandbox.ServiceRole(service.Name)
	mountFlags, err := l.createServiceVolumes(ctx, service, createdVolumes)
	if err != nil {
		return err
	}
	args := slices.Concat(e.ConfinementFlags(l.Run.Resources, l.Plan, role), l.networkFlags(role), serviceCapabilities,
		serviceFlags(service), mountFlags, imageAndCommand(service))
	if err := e.Create(ctx, args); err != nil {
		return err
	}
	if err := l.copyServiceFiles(ctx, service); err != nil {
		return err
	}
	if l.Plan.Engine == sandbox.Podman {
		if err := l.addFilesThatPodmanOmits(ctx, service); err != nil {
			return err
		}
	}
	return e.Start(ctx, l.name(role))
}

// serviceFlags returns the flags for a service's own options, except for its volumes and entrypoint.
func serviceFlags(service compose.Service) []string {
	// Unlike the other containers, a service has a log, which tells why it has failed.
	flags := []string{"--log-driver=json-file", "--log-opt=max-size=1m", fmt.Sprint("--init=", service.Init)}
	for _, name := range slices.Sorted(maps.Keys(service.Env)) {
		flags = append(flags, "--env="+name+"="+service.Env[name])
	}
	for _, folder := range service.Tmpfs {
		flags = append(flags, "--tmpfs="+folder)
	}
	if service.User != "" {
		flags = append(flags, "--user="+service.User)
	}
	if service.WorkDir != "" {
		flags = append(flags, "--workdir="+service.WorkDir)
	}
	if service.ShmSize > 0 {
		flags = append(flags, fmt.Sprint("--shm-size=", service.ShmSize))
	}
	if service.Health != nil {
		// checkService runs the check itself, because --health-cmd needs a shell in the image.
		flags = append(flags, "--no-healthcheck")
	}
	return flags
}

// imageAndCommand returns the last arguments of create for a service. The flag --entrypoint
// takes one word, so the other words of an entrypoint go in front of the command.
func imageAndCommand(service compose.Service) []string {
	image := []string{"--", service.Image}
	switch {
	case service.Entrypoint == nil:
		return slices.Concat(image, service.Command)
	case len(service.Entrypoint) == 0:
		return slices.Concat([]string{"--entrypoint="}, image, service.Command)
	default:
		return slices.Concat([]string{"--entrypoint=" + service.Entrypoint[0]}, image, service.Entrypoint[1:], service.Command)
	}
}

// createServiceVolumes creates those of a service's named volumes that are not in created, and
// adds them to it. It returns the flags that mount all of the service's volumes.
func (l *Launcher) createServiceVolumes(ctx context.Context, service compose.Service, created map[sandbox.Role]bool) ([]string, error) {
	e, r := l.engine(), l.Run.Resources
	var flags []string
	for _, volume := range service.Volumes {
		if volume.Name == "" {
			// Docker refuses to make an anonymous volume read-only.
			flags = append(flags, engine.AnonymousVolumeFlag(volume.Target))
			continue
		}
		role := sandbox.Role("volume-" + volume.Name)
		if !created[role] {
			if err := e.CreateVolume(ctx, r, role); err != nil {
				return nil, err
			}
			created[role] = true
		}
		mode := engine.ReadWrite
		if volume.ReadOnly {
			mode = engine.ReadOnly
		}
		flags = append(flags, e.MountAtFlag(r, role, volume.Target, mode))
	}
	isSecretsFolder := func(v compose.Volume) bool { return v.Target == secretsFolder }
	if !slices.Contains(service.Tmpfs, secretsFolder) && !slices.ContainsFunc(service.Volumes, isSecretsFolder) {
		flags = append(flags, engine.AnonymousVolumeFlag(secretsFolder))
	}
	return flags, nil
}

// copyServiceFiles copies in the files that the Compose file would have mounted from the repository.
func (l *Launcher) copyServiceFiles(ctx context.Context, service compose.Service) error {
	if len(service.Copies) == 0 {
		return nil
	}
	repository, err := os.OpenRoot(l.Recipe.ServicesFrom)
	if err != nil {
		return err
	}
	defer repository.Close()
	role := sandbox.ServiceRole(service.Name)
	mounts, err := l.engine().MountTargets(ctx, l.name(role))
	if err != nil {
		return err
	}
	for _, file := range service.Copies {
		// The archive must be unpacked inside the volume that the file belongs in.
		folder := innermostMount(mounts, file.Target)
		file.Target = cmp.Or(strings.TrimPrefix(file.Target, folder), ".")
		if err := l.copyInto(ctx, role, folder, func(a *archive) { a.err = file.WriteTo(a.writer, repository) }); err != nil {
			return err
		}
	}
	return nil
}

// innermostMount returns the deepest of mounts that contains target, or "/" if none does.
func innermostMount(mounts []string, target string) string {
	for target != "/" && !slices.Contains(mounts, target) {
		target = path.Dir(target)
	}
	return target
}

// addFilesThatPodmanOmits gives a service what Docker would have made by itself: the resolver's
// files, and the working folder if the image lacks it.
func (l *Launcher) addFilesThatPodmanOmits(ctx context.Context, service compose.Service) error {
	role := sandbox.ServiceRole(service.Name)
	// Copying an empty archive into a folder shows whether the folder exists.
	lacksWorkDir := service.WorkDir != "" && l.copyInto(ctx, role, service.WorkDir, func(*archive) {}) != nil
	return l.copyInto(ctx, role, "/", func(a *archive) {
		l.host(role).addResolverFiles(a)
		if lacksWorkDir {
			a.addFolder(service.WorkDir)
		}
	})
}

var errNotReady = errors.New("it is not ready")

// waitForService waits until a service meets a condition. Its error has the end of the service's log.
func (l *Launcher) waitForService(ctx context.Context, service compose.Service, condition compose.Condition) error {
	deadline := time.Now().Add(serviceStartTimeout)
	if check := service.Health; check != nil {
		deadline = deadline.Add(check.StartPeriod + time.Duration(check.Retries)*check.Interval)
	}
	err := l.checkService(ctx, service, condition)
	for errors.Is(err, errNotReady) && time.Now().Before(deadline) {
		time.Sleep(servicePollInterval)
		err = l.checkService(ctx, service, condition)
	}
	if err == nil {
		return nil
	}
	log := l.engine().LogTail(ctx, l.name(sandbox.ServiceRole(service.Name)))
	return fmt.Errorf("the service %s: %w; it said: %.1000s", service.Name, err, cmp.Or(log, "nothing"))
}

// checkService returns nil if a service meets a condition, and errNotReady if it may do so later.
// A service that has exited with 0 meets every condition.
func (l *Launcher) checkService(ctx context.Context, service compose.Service, condition compose.Condition) error {
	e, container := l.engine(), l.name(sandbox.ServiceRole(service.Name))
	state, err := e.State(ctx, container)
	switch {
	case err != nil:
		return err
	case !state.Running && state.ExitCode != 0:
		return fmt.Errorf("it has exited with %d", state.ExitCode)
	case !state.Running, condition == compose.Started:
		return nil
	case condition == compose.Completed:
		return errNotReady
	case state.HealthPending:
		if !e.RunHealthCheck(ctx, container) {
			return errNotReady
		}
	case service.Health != nil:
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(service.Health.Timeout, defaultHealthCheckTimeout))
		defer cancel()
		if e.Exec(ctx, container, service.Health.Test, nil) != nil {
			return errNotReady
		}
	}
	return nil
}

// publishedPorts returns the arguments of `sandstile inside wait`, each like 5433=db:5432.
func (l *Launcher) publishedPorts() []string {
	var args []string
	for _, service := range l.Recipe.Services.Services {
		for _, port := range service.Ports {
			args = append(args, fmt.Sprintf("%d=%s:%d", port.Published, service.Name, port.Target))
		}
	}
	return args
}
