//go:build unix

package testbed

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy stands for the network before a listener.
type Proxy struct {
	URL string

	mutex sync.Mutex
	open  []net.Conn
	down  bool
}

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
			go pipe(near, far)
			go pipe(far, near)
			return
		}
	}
	near.Close()
}

func pipe(from, to net.Conn) {
	_, _ = io.Copy(to, from)
	to.Close()
}

// Cut breaks every connection, and refuses new ones until Mend.
func (p *Proxy) Cut() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, conn := range p.open {
		conn.Close()
	}
	p.open, p.down = nil, true
}

// Mend lets connections through again.
func (p *Proxy) Mend() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.down = false
}
