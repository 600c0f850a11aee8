package compose

import (
	"slices"
	"time"
)

// A Model describes the services that passed the checks. It round-trips through JSON, so that a
// resumed session need not read the Compose file again.
type Model struct {
	Services []Service `json:"services"`         // in start order: dependencies first
	Notices  []string  `json:"notices,omitzero"` // sentences on how the sandbox differs from the file
}

// A Service describes one container. None of its strings contains a NUL. Only command arguments and
// the values in Env may start with a hyphen or contain a line break.
type Service struct {
	Name       string            `json:"name"`
	Image      string            `json:"image"`
	Aliases    []string          `json:"aliases,omitzero"`
	Entrypoint []string          `json:"entrypoint,omitzero"` // nil for the image's, empty for none
	Command    []string          `json:"command,omitzero"`    // nil for the image's, empty for none
	Env        map[string]string `json:"env,omitzero"`
	User       string            `json:"user,omitzero"`
	WorkDir    string            `json:"work_dir,omitzero"`
	Hostname   string            `json:"hostname,omitzero"`
	DependsOn  []Dependency      `json:"needs,omitzero"`
	Health     *HealthCheck      `json:"health,omitzero"` // nil if the file has no test; the image may have one
	Ports      []Port            `json:"ports,omitzero"`
	Volumes    []Volume          `json:"volumes,omitzero"`
	Copies     []Copy            `json:"copies,omitzero"`   // sorted by target, so parents come first
	Tmpfs      []string          `json:"tmpfs,omitzero"`    // mount points, without options
	ShmSize    int64             `json:"shm_size,omitzero"` // in bytes; 0 for the engine's default
	Init       bool              `json:"init,omitzero"`
}

// Names returns the host names of the service: its name and then its aliases.
func (s Service) Names() []string { return append([]string{s.Name}, s.Aliases...) }

// A Dependency makes a service wait until another service meets a condition.
type Dependency struct {
	Service   string    `json:"service"`
	Condition Condition `json:"until"`
}

// A Condition is a state of a service that another service can wait for.
type Condition string

// These are the conditions of depends_on.
const (
	Started   Condition = "started"
	Healthy   Condition = "healthy"
	Completed Condition = "completed" // exited with status 0
)

// HealthCheck says how to test that a service is ready, with Docker's defaults filled in.
type HealthCheck struct {
	Test        []string      `json:"test"` // argument list, including the shell for CMD-SHELL
	Interval    time.Duration `json:"interval"`
	Timeout     time.Duration `json:"timeout"`
	StartPeriod time.Duration `json:"start_period"`
	Retries     int           `json:"retries"`
}

// A Port is a service's TCP port, published on the sandbox's own loopback.
type Port struct {
	Published uint16 `json:"published"`
	Target    uint16 `json:"target"`
}

// A Volume is a mount of a volume that is created for the sandbox. Services that use the same name
// share it.
type Volume struct {
	Name     string `json:"name,omitzero"` // empty for an anonymous volume
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitzero"`
}

// Hosts returns the services' names and aliases, sorted.
func (m Model) Hosts() []string {
	var hosts []string
	for _, service := range m.Services {
		hosts = append(hosts, service.Names()...)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
