package compose

import (
	"slices"
	"time"
)

// A Model is what was checked. It round-trips through JSON, so that a resume need
// not read the Compose file again.
type Model struct {
	Services []Service `json:"services"`         // each after those that it depends on
	Notices  []string  `json:"notices,omitzero"` // where the sandbox departs from the file
}

// A Service is one container. None of its text holds a NUL. Only the arguments of
// its commands and the values in Env may start with a hyphen or hold a line break.
type Service struct {
	Name       string            `json:"name"`
	Image      string            `json:"image"`
	Aliases    []string          `json:"aliases,omitzero"`
	Entrypoint []string          `json:"entrypoint,omitzero"` // nil: the image's; empty: none
	Command    []string          `json:"command,omitzero"`    // nil: the image's; empty: none
	Env        map[string]string `json:"env,omitzero"`
	User       string            `json:"user,omitzero"`
	WorkDir    string            `json:"work_dir,omitzero"`
	Hostname   string            `json:"hostname,omitzero"`
	Needs      []Need            `json:"needs,omitzero"`
	Health     *Health           `json:"health,omitzero"` // nil: the file gives no test, though the image may
	Ports      []Port            `json:"ports,omitzero"`
	Volumes    []Volume          `json:"volumes,omitzero"`
	Copies     []Copy            `json:"copies,omitzero"`   // each after those that it lies within
	Tmpfs      []string          `json:"tmpfs,omitzero"`    // targets, with no options
	ShmSize    int64             `json:"shm_size,omitzero"` // in bytes; 0: the engine's default
	Init       bool              `json:"init,omitzero"`
}

// Names returns those by which it is reached.
func (s Service) Names() []string { return append([]string{s.Name}, s.Aliases...) }

// A Need is what another service must reach before this one starts.
type Need struct {
	Service string    `json:"service"`
	Until   Condition `json:"until"`
}

// A Condition is a point in a service's life.
type Condition string

// The conditions of depends_on.
const (
	Started   Condition = "started"
	Healthy   Condition = "healthy"
	Completed Condition = "completed" // it has exited with 0
)

// Health says how to tell that a service is ready. Docker's defaults are filled in.
type Health struct {
	Test        []string      `json:"test"` // an argument list, with a shell already in it if need be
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

// A Volume is made new for the sandbox. Services that give one name share it.
type Volume struct {
	Name     string `json:"name,omitzero"` // "": anonymous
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
