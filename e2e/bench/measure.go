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

// measureTunnels opens and closes tunnels, in each session in turn.
func measureTunnels(ctx context.Context, t *trial) (measurements, error) {
	result, err := t.runLoad(workers, func(worker, n int) error {
		return t.clients[(worker+n*workers)%len(t.clients)].openAndCloseTunnel(ctx)
	})
	if err != nil {
		return nil, err
	}
	return result.measurements(tunnelRate), nil
}

// measureBulk downloads through one tunnel, and checks every byte.
func measureBulk(ctx context.Context, t *trial) (measurements, error) {
	conn, err := t.clients[0].openTunnel(ctx, bulkHost)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	block := make([]byte, blockSize)
	result, err := t.runLoad(1, func(int, int) error {
		if err := conn.send(ping); err != nil {
			return err
		}
		for range blocksPerPing {
			if _, err := io.ReadFull(conn.Conn, block); err != nil {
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
	return measurements{bulkRate: result.perSecond() * gigabytes, bulkCPU: result.cpuPerOperation() / gigabytes}, nil
}

// measureIntercepted returns a measurement of intercepted requests on kept-alive connections. The
// connections are spread over the sessions, and each worker uses its part of them in turn.
func measureIntercepted(connections int) func(context.Context, *trial) (measurements, error) {
	perWorker := (connections + workers - 1) / workers
	return func(ctx context.Context, t *trial) (measurements, error) {
		if err := checkMasking(ctx, t); err != nil {
			return nil, err
		}
		conns, requests := make([]*rawConn, perWorker*workers), make([][]byte, perWorker*workers)
		defer closeAll(conns)
		get := func(i int) error {
			t.requests.Add(1)
			return conns[i].get(requests[i], item)
		}
		err := concurrently(len(conns), func(i int) (err error) {
			c := t.clients[i%len(t.clients)]
			requests[i] = c.apiRequest(itemPath)
			conns[i], err = c.dialAPI(ctx)
			if err != nil {
				return err
			}
			return get(i)
		})
		if err != nil {
			return nil, err
		}
		result, err := t.runLoad(workers, func(worker, n int) error { return get(worker*perWorker + n%perWorker) })
		if err != nil {
			return nil, err
		}
		return result.measurements(interceptedRate), nil
	}
}

// checkMasking makes sure that Sandstile masks the real key, so that the measurement includes that work.
func checkMasking(ctx context.Context, t *trial) error {
	if t.subject.kind != kindSandstile {
		return nil
	}
	conn, err := t.clients[0].dialAPI(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	body, err := t.getAPI(conn, echoPath)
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

// getAPI requests a path of apiHost, and returns the response's body. It uses net/http's parser, so it
// is only for requests whose cost does not matter.
func (t *trial) getAPI(conn *rawConn, path string) (io.ReadCloser, error) {
	t.requests.Add(1)
	if err := conn.send(t.clients[0].apiRequest(path)); err != nil {
		return nil, err
	}
	reply, err := http.ReadResponse(conn.reader, nil)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("GET %s: %s", path, reply.Status), reply.Body.Close())
	}
	return reply.Body, nil
}

// measureStream measures how long a server-sent event takes from the origin to the client.
func measureStream(ctx context.Context, t *trial) (measurements, error) {
	conn, err := t.clients[0].dialAPI(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var delays []float64
	_, err = repeatFor(1, t.duration, func(int, int) error {
		body, err := t.getAPI(conn, eventsPath)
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
	return measurements{eventDelay: median(delays), addedDelay: median(delays)}, nil
}

// readEvent reads the next event, and returns how long ago the origin sent it.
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

// measurePlain measures plain HTTP requests, on one connection for each worker.
func measurePlain(ctx context.Context, t *trial) (measurements, error) {
	c, conns := t.clients[0], make([]*rawConn, workers)
	defer closeAll(conns)
	result, err := t.runLoad(workers, func(worker, _ int) (err error) {
		if conns[worker] == nil {
			conns[worker], err = c.dial(ctx, plainHost)
			if err != nil {
				return err
			}
		}
		t.requests.Add(1)
		err = conns[worker].get(c.plainRequest, item)
		if t.subject.kind == kindTinyproxy { // tinyproxy serves only one request on a connection.
			err = errors.Join(err, conns[worker].Close())
			conns[worker] = nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return result.measurements(plainRate), nil
}

// measureIdle measures the memory and the descriptors of one idle tunnel.
func measureIdle(ctx context.Context, t *trial) (measurements, error) {
	time.Sleep(t.settleTime)
	before, err := t.usage()
	if err != nil {
		return nil, err
	}
	conns := make([]*rawConn, t.idleTunnels)
	defer closeAll(conns)
	use := func(i int) error { return conns[i].exchange(ping, pong) }
	err = concurrently(len(conns), func(i int) (err error) {
		conns[i], err = t.clients[0].openTunnel(ctx, tunnelHost)
		if err != nil {
			return err
		}
		return use(i)
	})
	if err != nil {
		return nil, err
	}
	time.Sleep(t.settleTime)
	after, err := t.usage()
	if err != nil {
		return nil, err
	}
	// A tunnel that the proxy had dropped would cost nothing, so each must still work.
	if err := concurrently(len(conns), use); err != nil {
		return nil, err
	}
	tunnels := float64(len(conns))
	return measurements{
		idleMemory:      float64(after.resident-before.resident) / (1 << 10) / tunnels,
		idleDescriptors: float64(after.descriptors-before.descriptors) / tunnels,
	}, nil
}

// measureRest measures the first start, a restart, and the memory of a proxy without traffic.
func measureRest(ctx context.Context, t *trial) (measurements, error) {
	first := t.startupTime
	if err := t.stop(ctx); err != nil {
		return nil, err
	}
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	time.Sleep(t.settleTime)
	u, err := t.usage()
	return measurements{
		restMemory: float64(u.resident) / (1 << 20), restart: 1e3 * t.startupTime.Seconds(), firstStart: 1e3 * first.Seconds(),
	}, err
}

func closeAll(conns []*rawConn) {
	for _, conn := range conns {
		if conn != nil {
			_ = conn.Close() // Every request on it has been answered, so an error loses nothing.
		}
	}
}
