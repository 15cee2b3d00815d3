//go:build unix

package testbed

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy stands for the network before a listener.
type Proxy struct {
	URL string

	mutex sync.Mutex
	open  []net.Conn
	down  bool

	rate atomic.Int64 // bytes a second on each connection, each way, or one of the values below
}

const (
	unlimited = -iota
	stalled
	discarding
)

// NewProxy passes connections on to a URL until the test ends.
func NewProxy(t testing.TB, url string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	scheme, address, _ := strings.Cut(url, "://")
	p := &Proxy{URL: scheme + "://" + listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.join(near, address)
		}
	}()
	return p
}

func (p *Proxy) join(near net.Conn, address string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !p.down {
		if far, err := net.Dial("tcp", address); err == nil {
			p.open = append(p.open, near, far)
			go p.pipe(near, far)
			go p.pipe(far, near)
			return
		}
	}
	near.Close()
}

func (p *Proxy) pipe(from, to net.Conn) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		for p.rate.Load() == stalled {
			time.Sleep(time.Millisecond)
		}
		rate := p.rate.Load()
		if rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
		if rate != discarding && err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			if rate != discarding {
				to.Close()
			}
			return
		}
	}
}

// Limit passes at most some bytes a second until Mend.
func (p *Proxy) Limit(rate int64) { p.rate.Store(rate) }

// Stall stops reading until Mend, so that the senders' sockets fill.
func (p *Proxy) Stall() { p.rate.Store(stalled) }

// Discard takes everything and passes nothing on, not even the end of a connection, until Mend.
func (p *Proxy) Discard() { p.rate.Store(discarding) }

// Cut breaks every connection, and refuses new ones until Mend.
func (p *Proxy) Cut() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, conn := range p.open {
		conn.Close()
	}
	p.open, p.down = nil, true
	p.rate.Store(unlimited)
}

// Mend lets connections through again.
func (p *Proxy) Mend() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.down = false
	p.rate.Store(unlimited)
}
