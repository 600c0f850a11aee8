package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/server/session"
)

// Settings are what the configuration says under sandbox, or a run's flags make of that.
type Settings struct {
	Image      string            `json:"image" doc:"Empty in the configuration for the default one"`
	CPUs       float64           `json:"cpus" exclusiveMinimum:"0"`
	Memory     int64             `json:"memory" minimum:"1" doc:"In bytes"`
	PIDs       int               `json:"pids" minimum:"1"`
	Disk       int64             `json:"disk,omitempty" minimum:"1" doc:"In bytes, for the sandbox and its services together. Without it, the configuration's"`
	Idle       duration.Duration `json:"idle" doc:"How long nothing may happen"`
	Turn       duration.Duration `json:"turn" doc:"How long the agent may stay active with no input"`
	StoreEvery duration.Duration `json:"store_every"`
}

// Defaults are the settings where the configuration is silent.
var Defaults = Settings{
	CPUs: 4, Memory: 8 << 30, PIDs: 4096, Disk: 20 << 30,
	Idle: duration.Duration(15 * time.Minute), Turn: duration.Duration(2 * time.Hour), StoreEvery: duration.Duration(3 * time.Minute),
}

// A Plan is what a sandbox is made from. It is kept for a resume.
type Plan struct {
	Engine       engine.Engine       `json:"engine" enum:"docker,podman"`
	EngineID     string              `json:"engine_id,omitempty" doc:"Which one that command led to"`
	Settings     Settings            `json:"settings"`
	Unenforced   []engine.Controller `json:"unenforced,omitempty" enum:"cpu,memory,pids" doc:"The limits for which the engine has no controller"`
	Repositories []repo.Source       `json:"repositories" nullable:"false"`
	Review       bool                `json:"review,omitempty" doc:"Its session is read-only, and nothing of it is kept"`
	Recipe       json.RawMessage     `json:"recipe" doc:"The rest, which only run and resume read"`
}

// ForHelper loosens tight limits, which must not cost the changes.
func (p Plan) ForHelper() Plan {
	const memory = 2 << 30
	p.Settings.PIDs, p.Settings.Memory = max(p.Settings.PIDs, Defaults.PIDs), max(p.Settings.Memory, memory)
	return p
}

// checkEngine fails if the command now leads to another engine, where the sandbox's
// absence would mean nothing.
func (p Plan) checkEngine(ctx context.Context) error {
	if p.EngineID == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	machine, err := p.Engine.Machine(ctx)
	if err == nil && machine.ID != p.EngineID {
		err = errOtherEngine
	}
	return err
}

var errOtherEngine = errors.New("serve reaches another engine than the sandbox's: switch the context back, or restart serve with the same DOCKER_HOST or CONTAINER_HOST")

// A Stay is one sandbox of a session. A resume begins another.
type Stay struct {
	ID       string          `json:"id"`
	Session  session.Session `json:"session"`
	Parts    Parts           `json:"parts"`
	Warnings []string        `json:"warnings,omitempty"`
}

// A Pulse tells serve, every second, that the command which made a sandbox is still there.
type Pulse struct {
	Input  bool `json:"input" doc:"The user has typed since the last one"`
	Output bool `json:"output" doc:"The sandbox has printed since the last one"`
}

// News is the answer to a pulse.
type News struct {
	Ending  session.Ending    `json:"ending,omitempty" doc:"Set once the stay is over"`
	Near    session.Ending    `json:"near,omitempty" enum:"idle,turn" doc:"A limit that will soon end it"`
	Left    duration.Duration `json:"left" doc:"Until then"`
	Disk    disk.Warning      `json:"disk,omitzero" required:"false"`
	Pending []string          `json:"pending" nullable:"false" doc:"The rules of its pending entries"`
}

// Kept describes what a sandbox's session has to be resumed from.
type Kept struct {
	Plan         Plan      `json:"plan"`
	Stored       time.Time `json:"stored,omitzero" required:"false" doc:"When its changes last were"`
	Conversation bool      `json:"conversation"`
	repo.Rest
}
