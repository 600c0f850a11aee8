// Package sandbox describes the sandboxes that `sandstile run` makes: their plan, the names of
// their containers and volumes, and the paths and jobs inside them. It holds only data. The work
// is done by the packages beneath it, and this comment is the map of those.
//
// # Two processes
//
// The command (`sandstile run`, `resume` or `review`) builds a sandbox with package launch,
// because it has the user's files and terminal. `sandstile serve` then looks after the sandbox
// with package supervisor, because it outlives the command and can save the work whatever happens
// to that. The two talk over the admin API, and both reach Docker or Podman through package engine.
//
// # Types
//
// Two types describe a sandbox:
//
//   - A [Plan] says what the sandbox is made from. It contains the [Settings], which are the
//     configurable image and limits, and an encoded launch.Recipe, which is the rest of the
//     command's arguments and is opaque to serve.
//   - [Resources] says what its containers and volumes are called.
//
// The other types only carry those two. A launch.Launcher builds a sandbox from them, and the
// supervisor's run watches it. The supervisor's metadata is the file in which the plan waits for a
// resume. api.SandboxRun is serve's answer to opening a sandbox, and has the resources.
// api.StoredSandbox is its answer to a question about stored work, and has the plan.
//
// # A sandbox's life
//
// A session has one sandbox at a time. One sandbox's life is called a run.
//
//  1. Open. The command sends a plan. Supervisor.Open opens a session, writes the metadata and
//     answers with the resources. From here on the command sends a heartbeat every second.
//  2. Build. Launcher.Build creates and initialises the volumes, copies the repositories into
//     them, and creates the relays. A relay is a small container that owns a network namespace
//     with no way out (package loopback).
//  3. Start. Supervisor.Start attaches to the stdin and stdout of the sandbox's relay, and serves
//     the filter over them (package relay). Launcher.Build then starts the services and the
//     sandbox's own container, and verifies from the inside that it is closed (package verify).
//  4. Work. The agent runs. The supervisor stores its changes every few minutes, and enforces the
//     idle, turn and disk limits (package disk).
//  5. End. The run ends when the agent exits, a limit is reached, the heartbeats stop, a user ends
//     the session, the relay fails or serve stops.
//  6. Tear down. The supervisor removes the containers, stores the changes and the conversation,
//     and only then removes the volumes. If serve crashes or a step fails, the volumes stay and
//     the supervisor's reaper tries again.
//  7. Resume or discard. Supervisor.Resume begins another run at step 1, which gets the stored
//     changes in step 2. Supervisor.Discard deletes them.
package sandbox
