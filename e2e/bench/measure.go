//go:build e2e && linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

func measureTunnels(ctx context.Context, t *trial) (figures, error) {
	l, err := t.load(workers, func(worker, n int) error {
		return t.clients[(worker+n*workers)%len(t.clients)].visit(ctx)
	})
	if err != nil {
		return nil, err
	}
	return l.figures(tunnelRate), nil
}

func measureBulk(ctx context.Context, t *trial) (figures, error) {
	w, err := t.clients[0].tunnel(ctx, bulkHost)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	block := make([]byte, blockSize)
	l, err := t.load(1, func(int, int) error {
		if err := w.send(ping); err != nil {
			return err
		}
		for range blocksPerPing {
			if _, err := io.ReadFull(w.Conn, block); err != nil {
				return err
			}
			if !bytes.Equal(block, t.origins.block) {
				return errors.New("the tunnel changed a block")
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	const gigabytes = blockSize * blocksPerPing / 1e9
	return figures{bulkRate: l.perSecond() * gigabytes, bulkCPU: l.cpuEach() / gigabytes}, nil
}

// measureIntercepted has each worker take turns among its share of the connections,
// which are spread over the sessions.
func measureIntercepted(connections int) func(context.Context, *trial) (figures, error) {
	share := (connections + workers - 1) / workers
	return func(ctx context.Context, t *trial) (figures, error) {
		if err := checkMasking(ctx, t); err != nil {
			return nil, err
		}
		wires, requests := make([]*wire, share*workers), make([][]byte, share*workers)
		defer closeAll(wires)
		get := func(i int) error {
			t.requests.Add(1)
			return wires[i].get(requests[i], item)
		}
		err := together(len(wires), func(i int) (err error) {
			c := t.clients[i%len(t.clients)]
			requests[i] = c.apiGet(itemPath)
			if wires[i], err = c.api(ctx); err != nil {
				return err
			}
			return get(i)
		})
		if err != nil {
			return nil, err
		}
		l, err := t.load(workers, func(worker, n int) error { return get(worker*share + n%share) })
		if err != nil {
			return nil, err
		}
		return l.figures(interceptedRate), nil
	}
}

// checkMasking makes sure that the replies which are measured pass through Sandstile's mask.
func checkMasking(ctx context.Context, t *trial) error {
	if t.contestant.kind != sandstileKind {
		return nil
	}
	w, err := t.clients[0].api(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	body, err := t.open(w, echoPath)
	if err != nil {
		return err
	}
	defer body.Close()
	echo, err := io.ReadAll(body)
	if err == nil && bytes.Contains(echo, []byte(realKey)) {
		return errors.New("the real key was not masked")
	}
	return err
}

// open gets a path of apiHost through net/http's parser, where its cost does not matter.
func (t *trial) open(w *wire, path string) (io.ReadCloser, error) {
	t.requests.Add(1)
	if err := w.send(t.clients[0].apiGet(path)); err != nil {
		return nil, err
	}
	reply, err := http.ReadResponse(w.in, nil)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("GET %s: %s", path, reply.Status), reply.Body.Close())
	}
	return reply.Body, nil
}

func measureStream(ctx context.Context, t *trial) (figures, error) {
	w, err := t.clients[0].api(ctx)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	var delays []float64
	_, err = repeat(1, t.time, func(int, int) error {
		body, err := t.open(w, eventsPath)
		if err != nil {
			return err
		}
		defer body.Close()
		events := bufio.NewReader(body)
		for range eventsPerGet {
			delay, err := readEvent(events)
			if err != nil {
				return err
			}
			delays = append(delays, 1e6*delay.Seconds())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return figures{eventDelay: median(delays), addedDelay: median(delays)}, nil
}

// readEvent returns how long the next event took to arrive in whole.
func readEvent(events *bufio.Reader) (time.Duration, error) {
	data, err := events.ReadString('\n')
	if err != nil {
		return 0, err
	}
	blank, err := events.ReadString('\n')
	if err != nil {
		return 0, err
	}
	arrived := time.Since(epoch)
	var sent time.Duration
	_, err = fmt.Sscanf(data+blank, eventFormat, &sent)
	return arrived - sent, err
}

func measurePlain(ctx context.Context, t *trial) (figures, error) {
	c, wires := t.clients[0], make([]*wire, workers)
	defer closeAll(wires)
	l, err := t.load(workers, func(worker, _ int) (err error) {
		if wires[worker] == nil {
			if wires[worker], err = c.dial(ctx, plainHost); err != nil {
				return err
			}
		}
		t.requests.Add(1)
		err = wires[worker].get(c.plainGet, item)
		if t.contestant.kind == tinyproxyKind { // it serves one request a connection
			err, wires[worker] = errors.Join(err, wires[worker].Close()), nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return l.figures(plainRate), nil
}

func measureIdle(ctx context.Context, t *trial) (figures, error) {
	time.Sleep(t.settle)
	before, err := t.usage()
	if err != nil {
		return nil, err
	}
	wires := make([]*wire, t.idleTunnels)
	defer closeAll(wires)
	use := func(i int) error { return wires[i].exchange(ping, pong) }
	err = together(len(wires), func(i int) (err error) {
		if wires[i], err = t.clients[0].tunnel(ctx, tunnelHost); err != nil {
			return err
		}
		return use(i)
	})
	if err != nil {
		return nil, err
	}
	time.Sleep(t.settle)
	after, err := t.usage()
	if err != nil {
		return nil, err
	}
	tunnels := float64(len(wires))
	return figures{
		idleMemory:      float64(after.resident-before.resident) / (1 << 10) / tunnels,
		idleDescriptors: float64(after.descriptors-before.descriptors) / tunnels,
	}, together(len(wires), use) // a tunnel that was dropped would cost nothing
}

func measureRest(ctx context.Context, t *trial) (figures, error) {
	first := t.startUp
	if err := t.stop(ctx); err != nil {
		return nil, err
	}
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	time.Sleep(t.settle)
	u, err := t.usage()
	return figures{
		restMemory: float64(u.resident) / (1 << 20), restart: 1e3 * t.startUp.Seconds(), firstStart: 1e3 * first.Seconds(),
	}, err
}

func closeAll(wires []*wire) {
	for _, w := range wires {
		if w != nil {
			_ = w.Close() // everything sent on it has been answered
		}
	}
}
