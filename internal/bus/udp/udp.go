// Package udp is the bus's medium over IPv4 multicast. A [Conn] has one socket of its
// own for all that it sends and for unicast to it, and one more for each group that it joins.
package udp

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/time/rate"

	"github.com/spillway/spillway/internal/bus/medium"
)

// BufferSize rides out 40 ms of not reading at the default rate.
const BufferSize = 4 << 20

const (
	ipAndUDPHeaders = 28
	maxDatagram     = 1 << 16
	logInterval     = 10 * time.Second
)

// Options says what to open.
type Options struct {
	Interface  string // empty means loopback
	Groups     []netip.AddrPort
	Join       []int // the indexes of the groups to receive
	TTL, DSCP  int
	PacketSize int
	Buffer     int // bytes to ask for, for each socket
	Offload    bool
	// Skip, unless 0, has Linux drop the groups' packets that start with this byte. It counts those as dropped, so Losses then says nothing of that.
	Skip byte
	Spin bool // on Linux, poll briefly before sleeping
	// Patience, if set, has Receive wait in the kernel, on Linux. That suits a program with a thread to spare, since waiting
	// in the runtime wakes several for each datagram. It says how long datagrams may gather first. Receive then needs a deadline.
	Patience func() time.Duration
	Logger   *slog.Logger
}

// transport is a way to use a Conn's sockets.
type transport interface {
	// send returns the number of packets that it could not send, and the last reason.
	send(to netip.AddrPort, packets [][]byte) (unsent int, err error)
	receive(deadline time.Time) ([]medium.Packet, error)
	dropped() uint64
	segments() bool
	close() error
}

// socket is one of a Conn's. The first is its own, for [medium.Unicast].
type socket struct {
	*net.UDPConn
	group int
}

// Conn is a [medium.Medium].
type Conn struct {
	options   Options
	link      link
	sockets   []socket
	transport transport
	unsent    atomic.Uint64
	logUnsent rate.Sometimes
}

// Open binds the sockets and joins the groups, all on one interface.
func Open(o Options) (*Conn, error) { return open(o, newTransport) }

func open(o Options, makeTransport func([]socket, Options) (transport, error)) (*Conn, error) {
	link, err := findLink(o.Interface)
	if err != nil {
		return nil, err
	}
	if link.MTU > 0 && o.PacketSize+ipAndUDPHeaders > link.MTU {
		return nil, fmt.Errorf("interface %s has an MTU of %d, so PacketSize can be %d at most", link.Name, link.MTU, link.MTU-ipAndUDPHeaders)
	}
	c := &Conn{options: o, link: link, logUnsent: rate.Sometimes{Interval: logInterval}}
	if err = c.bind(); err == nil {
		c.transport, err = makeTransport(c.sockets, o)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("interface %s: %w", link.Name, err), c.closeSockets())
	}
	return c, nil
}

func (c *Conn) bind() error {
	own, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(c.link.address(), 0)))
	if err != nil {
		return err
	}
	c.sockets = append(c.sockets, socket{own, medium.Unicast})
	ip := ipv4.NewPacketConn(own)
	err = errors.Join(ip.SetMulticastInterface(c.link.Interface), ip.SetMulticastTTL(c.options.TTL), ip.SetMulticastLoopback(true), pin(own, c.link))
	if c.options.DSCP != 0 {
		err = errors.Join(err, ip.SetTOS(c.options.DSCP<<2))
	}
	if err != nil {
		return fmt.Errorf("setting up to send: %w", err)
	}
	for _, index := range c.options.Join {
		if err := c.join(index); err != nil {
			return fmt.Errorf("joining %s: %w", c.options.Groups[index], err)
		}
	}
	c.growBuffers()
	return nil
}

// join gives each group a socket, which keeps groups apart and avoids the kernel's limit on one socket's groups.
func (c *Conn) join(index int) error {
	group := c.options.Groups[index]
	conn, err := listenGroup(group, c.link)
	if err != nil {
		return err
	}
	if c.sockets = append(c.sockets, socket{conn, index}); c.options.Skip != 0 {
		skip(conn, c.options.Skip)
	}
	err = ipv4.NewPacketConn(conn).JoinGroup(c.link.Interface, net.UDPAddrFromAddrPort(group))
	if errors.Is(err, syscall.ENOBUFS) {
		return fmt.Errorf("%w; raise %s", err, membershipSetting)
	}
	return err
}

func (c *Conn) growBuffers() {
	_ = c.sockets[0].SetWriteBuffer(c.options.Buffer) // with less, a send only waits sooner
	granted := c.options.Buffer
	for _, s := range c.sockets {
		_ = s.SetReadBuffer(c.options.Buffer) // some systems refuse too much, and others silently give less
		granted = min(granted, readBuffer(s.UDPConn))
	}
	if granted < c.options.Buffer && len(c.options.Join) > 0 {
		c.options.Logger.Warn("the bus's receive buffer is small, so bursts will need repair; raise "+bufferSetting,
			"granted", granted, "wanted", c.options.Buffer)
	}
}

// Address returns where unicast to c goes.
func (c *Conn) Address() medium.Address { return c.sockets[0].LocalAddr().(*net.UDPAddr).AddrPort() }

// Networks returns the IPv4 networks of the interface.
func (c *Conn) Networks() []netip.Prefix { return slices.Clone(c.link.networks) }

// Segments reports whether packets of exactly PacketSize are sent many at a time.
func (c *Conn) Segments() bool { return c.transport.segments() }

// SendAll sends packets to a group.
func (c *Conn) SendAll(group int, packets [][]byte) { c.SendTo(c.options.Groups[group], packets) }

// SendTo sends packets to one address.
func (c *Conn) SendTo(to medium.Address, packets [][]byte) {
	if unsent, err := c.transport.send(to, packets); unsent > 0 && !errors.Is(err, net.ErrClosed) {
		total := c.unsent.Add(uint64(unsent))
		c.logUnsent.Do(func() { c.options.Logger.Warn("the bus could not send", "to", to, "error", err, "packets", total) })
	}
}

// Receive returns the packets that are waiting on any of the sockets.
func (c *Conn) Receive(deadline time.Time) ([]medium.Packet, error) {
	return c.transport.receive(deadline)
}

// Post sends one packet whose loss does not matter. Unlike the other sends, any goroutine may call it.
func (c *Conn) Post(to medium.Address, packet []byte) {
	_, _ = c.sockets[0].WriteToUDPAddrPort(packet, to)
}

// Losses returns the counts so far. Only Linux reports what it drops.
func (c *Conn) Losses() medium.Losses {
	losses := medium.Losses{Unsent: c.unsent.Load()}
	if c.options.Skip == 0 {
		losses.Dropped = c.transport.dropped()
	}
	return losses
}

// skip only saves waking for a packet that would be ignored, so it may fail, as it does on other systems.
func skip(conn *net.UDPConn, first byte) {
	const udpHeader = 8
	filter, _ := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: udpHeader, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(first), SkipTrue: 1},
		bpf.RetConstant{Val: math.MaxUint32},
		bpf.RetConstant{},
	})
	_ = ipv4.NewPacketConn(conn).SetBPF(filter)
}

// Close closes the sockets.
func (c *Conn) Close() error { return errors.Join(c.transport.close(), c.closeSockets()) }

func (c *Conn) closeSockets() (err error) {
	for _, s := range c.sockets {
		if closing := s.Close(); !errors.Is(closing, net.ErrClosed) { // the transport may have taken it over
			err = errors.Join(err, closing)
		}
	}
	return err
}

// control passes the descriptor of a socket to a function.
func control(conn syscall.Conn, use func(fd uintptr) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var inner error
	err = raw.Control(func(fd uintptr) { inner = use(fd) })
	return errors.Join(err, inner)
}
