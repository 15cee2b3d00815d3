package client

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

// lagMeter times probes, which the server answers behind all that it owes.
// A probe's token is the client's age in microseconds when it was sent.
type lagMeter struct {
	connection *connection
	over       atomic.Bool

	mutex sync.Mutex
	open  uint64        // the token of the probe that is unanswered, or 0
	last  time.Duration // what the one before took
	alarm *time.Timer
}

func (c *Client) age() uint64 { return stream.Micros(time.Since(c.began)) + 1 }

func (c *Client) since(age uint64) time.Duration {
	return time.Duration(c.age()-age) * time.Microsecond
}

// probe is the client's heartbeat.
func (m *lagMeter) probe() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.open != 0 {
		m.connection.send(stream.TypePing, 0)
		return
	}
	token := m.connection.client.age()
	m.open = token
	m.connection.send(stream.TypeProbe, token)
	m.alarm = time.AfterFunc(m.connection.client.options.MaxLag, func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		if m.open == token {
			m.over.Store(true)
			m.connection.toHandle.raise()
		}
	})
}

func (m *lagMeter) answered(token uint64) {
	client := m.connection.client
	m.mutex.Lock()
	if token != m.open || token == 0 {
		m.mutex.Unlock()
		return
	}
	lag := client.since(token)
	m.alarm.Stop()
	m.open, m.last = 0, lag
	m.over.Store(lag > client.options.MaxLag)
	m.mutex.Unlock()

	m.connection.pacer.sawRoundTrip(lag)
	if lag > client.options.MaxLag { // so that state is live again as soon as it can be
		m.probe()
	}
}

func (m *lagMeter) current() time.Duration {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.open != 0 {
		return max(m.last, m.connection.client.since(m.open))
	}
	return m.last
}

func (m *lagMeter) stop() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.alarm != nil {
		m.alarm.Stop()
	}
}
