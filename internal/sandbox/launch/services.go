package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

const (
	servicePause = 300 * time.Millisecond
	// servicePatience is added to what a service's own health check allows it.
	servicePatience = 2 * time.Minute
)

// dropFromRoot is what an entrypoint needs to hand its folders to another user, and become that.
var dropFromRoot = []string{"--cap-add=CHOWN", "--cap-add=DAC_OVERRIDE", "--cap-add=FOWNER", "--cap-add=SETGID", "--cap-add=SETUID"}

func roleOf(service string) sandbox.Role { return sandbox.Role("service-" + service) }

func hostnameOf(service compose.Service) string {
	return fmt.Sprintf("%.63s", cmp.Or(service.Hostname, service.Name))
}

// startServices returns once each has started, and is healthy if it has a check.
func (s *Sandbox) startServices(ctx context.Context) error {
	services, made := map[string]compose.Service{}, map[sandbox.Role]bool{}
	for _, service := range s.Recipe.Services.Services {
		for _, need := range service.Needs {
			if needed, ok := services[need.Service]; ok {
				if err := s.await(ctx, needed, need.Until); err != nil {
					return err
				}
			}
		}
		if err := s.startService(ctx, service, made); err != nil {
			return fmt.Errorf("the service %s: %w", service.Name, err)
		}
		services[service.Name] = service
	}
	for _, service := range s.Recipe.Services.Services {
		if err := s.await(ctx, service, compose.Healthy); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) startService(ctx context.Context, service compose.Service, made map[sandbox.Role]bool) error {
	parts, role := s.Stay.Resources, roleOf(service.Name)
	args := slices.Concat(parts.Confined(role, s.Plan), s.joinRelay(role), dropFromRoot, serviceFlags(service))
	for _, volume := range service.Volumes {
		if volume.Name == "" {
			args = append(args, unnamedVolume(volume.Target)) // which Docker does not make read-only
			continue
		}
		named := sandbox.Role("volume-" + volume.Name)
		if !made[named] {
			if err := s.makeVolume(ctx, named); err != nil {
				return err
			}
			made[named] = true
		}
		args = append(args, parts.MountAt(s.Plan.Engine, named, volume.Target, !volume.ReadOnly))
	}
	if !slices.Contains(service.Tmpfs, secretsFolder) && !slices.ContainsFunc(service.Volumes, func(v compose.Volume) bool { return v.Target == secretsFolder }) {
		args = append(args, unnamedVolume(secretsFolder))
	}
	command := service.Command
	if service.Entrypoint != nil {
		first := min(1, len(service.Entrypoint))
		args, command = append(args, "--entrypoint="+strings.Join(service.Entrypoint[:first], "")), slices.Concat(service.Entrypoint[first:], command)
	}
	args = slices.Concat(args, []string{"--", service.Image}, command)
	if err := s.create(ctx, args...); err != nil {
		return err
	}
	if len(service.Copies) > 0 {
		if err := s.copyFiles(ctx, service); err != nil {
			return err
		}
	}
	if s.Plan.Engine == engine.Podman {
		if err := s.addWhatDockerWould(ctx, service); err != nil {
			return err
		}
	}
	return s.Plan.Engine.Run(ctx, "start", parts.Name(role))
}

// addWhatDockerWould gives a service its resolver's files, and its work folder if that is missing.
func (s *Sandbox) addWhatDockerWould(ctx context.Context, service compose.Service) error {
	role := roleOf(service.Name)
	missing := service.WorkDir != "" && s.copyInto(ctx, role, service.WorkDir, func(*archive) {}) != nil
	return s.copyInto(ctx, role, "/", func(a *archive) {
		if s.addResolverFiles(a, role); missing {
			a.folder(service.WorkDir)
		}
	})
}

func (s *Sandbox) copyFiles(ctx context.Context, service compose.Service) error {
	repository, err := os.OpenRoot(s.Recipe.ServicesFrom)
	if err != nil {
		return err
	}
	defer repository.Close()
	role := roleOf(service.Name)
	c, err := s.inspect(ctx, role) // for the image's volumes too
	if err != nil {
		return err
	}
	for _, each := range service.Copies {
		folder := c.volumeWith(each.Target)
		each.Target = cmp.Or(strings.TrimPrefix(each.Target, folder), ".")
		if err := s.copyInto(ctx, role, folder, func(a *archive) { a.err = each.WriteTo(a.Writer, repository) }); err != nil {
			return err
		}
	}
	return nil
}

func serviceFlags(service compose.Service) []string {
	// Its last words are kept, to say why it has failed.
	flags := []string{"--log-driver=json-file", "--log-opt=max-size=1m", fmt.Sprint("--init=", service.Init)}
	for _, name := range slices.Sorted(maps.Keys(service.Env)) {
		flags = append(flags, "--env="+name+"="+service.Env[name])
	}
	for _, folder := range service.Tmpfs {
		flags = append(flags, "--tmpfs="+folder)
	}
	for flag, value := range map[string]string{"--user=": service.User, "--workdir=": service.WorkDir} {
		if value != "" {
			flags = append(flags, flag+value)
		}
	}
	if service.ShmSize > 0 {
		flags = append(flags, fmt.Sprint("--shm-size=", service.ShmSize))
	}
	if service.Health != nil {
		flags = append(flags, "--no-healthcheck") // await runs it, since the flag for one needs a shell
	}
	return flags
}

var errNotYet = errors.New("it is not ready")

func (s *Sandbox) await(ctx context.Context, service compose.Service, until compose.Condition) error {
	patience := servicePatience
	if h := service.Health; h != nil {
		patience += h.StartPeriod + time.Duration(h.Retries)*h.Interval
	}
	err := errNotYet
	for began := time.Now(); errors.Is(err, errNotYet) && time.Since(began) < patience; {
		if err = s.look(ctx, service, until); errors.Is(err, errNotYet) {
			time.Sleep(servicePause)
		}
	}
	if err == nil {
		return nil
	}
	said, _ := s.Plan.Engine.Command(ctx, "logs", "--tail=5", s.Stay.Resources.Name(roleOf(service.Name))).CombinedOutput()
	return fmt.Errorf("the service %s: %w; it said: %.1000s", service.Name, err, cmp.Or(strings.Join(strings.Fields(string(said)), " "), "nothing"))
}

func (s *Sandbox) look(ctx context.Context, service compose.Service, until compose.Condition) error {
	e, name := s.Plan.Engine, s.Stay.Resources.Name(roleOf(service.Name))
	out, err := e.Output(ctx, "inspect", "--format", "{{.State.Running}} {{.State.ExitCode}} {{with .State.Health}}{{.Status}}{{end}}", name)
	var running bool
	var code int
	_, _ = fmt.Sscan(out, &running, &code)
	switch {
	case err != nil:
		return err
	case !running && code != 0:
		return fmt.Errorf("it has exited with %d", code)
	case !running, until == compose.Started:
		return nil
	case until == compose.Completed:
		return errNotYet
	case strings.HasSuffix(out, "starting"), strings.HasSuffix(out, "unhealthy"):
		// Podman leaves the image's check to systemd, which may not be there.
		if e != engine.Podman || e.Run(ctx, "healthcheck", "run", name) != nil {
			return errNotYet
		}
	case service.Health != nil:
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(service.Health.Timeout, 30*time.Second))
		defer cancel()
		if e.Run(ctx, append([]string{"exec", name}, service.Health.Test...)...) != nil {
			return errNotYet
		}
	}
	return nil
}

// publishedPorts are the arguments of `inside wait`.
func (s *Sandbox) publishedPorts() (args []string) {
	for _, service := range s.Recipe.Services.Services {
		for _, port := range service.Ports {
			args = append(args, fmt.Sprintf("%d=%s:%d", port.Published, service.Name, port.Target))
		}
	}
	return args
}
