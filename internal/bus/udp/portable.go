package udp

import (
	"net"
	"net/netip"
	"time"

	"github.com/spillway/spillway/internal/bus/medium"
)

// The packets that the readers of a portable transport may be ahead by.
const portableQueue = 64

// portable uses only package net: a system call for each packet, and a goroutine for each socket.
type portable struct {
	own     *net.UDPConn
	free    chan []byte
	arrived chan medium.Packet
	failed  chan error
	closed  chan struct{}
	timer   *time.Timer
	batch   []medium.Packet
}

func newPortable(sockets []socket, _ Options) (transport, error) {
	p := &portable{
		own: sockets[0].UDPConn, free: make(chan []byte, portableQueue), arrived: make(chan medium.Packet, portableQueue),
		failed: make(chan error, len(sockets)), closed: make(chan struct{}), timer: time.NewTimer(0),
	}
	for range portableQueue {
		p.free <- nil
	}
	for _, s := range sockets {
		go func() { p.failed <- p.read(s) }()
	}
	return p, nil
}

func (p *portable) read(s socket) error {
	buffer := make([]byte, maxDatagram)
	for {
		size, from, err := s.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return err
		}
		select {
		case data := <-p.free:
			p.arrived <- medium.Packet{Data: append(data[:0], buffer[:size]...), From: from, Group: s.group}
		case <-p.closed:
			return net.ErrClosed
		}
	}
}

func (p *portable) receive(deadline time.Time) ([]medium.Packet, error) {
	for _, packet := range p.batch {
		p.free <- packet.Data
	}
	p.batch = p.batch[:0]
	if p.timer.Stop(); !deadline.IsZero() {
		p.timer.Reset(time.Until(deadline))
	}
	select {
	case packet := <-p.arrived:
		p.batch = append(p.batch, packet)
	case <-p.timer.C:
	case err := <-p.failed:
		p.failed <- err
		return nil, err
	}
	for range len(p.arrived) {
		p.batch = append(p.batch, <-p.arrived)
	}
	return p.batch, nil
}

func (p *portable) send(to netip.AddrPort, packets [][]byte) (unsent int, last error) {
	for _, packet := range packets {
		if _, err := p.own.WriteToUDPAddrPort(packet, to); err != nil {
			unsent, last = unsent+1, err
		}
	}
	return unsent, last
}

func (*portable) dropped() uint64 { return 0 }

func (*portable) segments() bool { return false }

func (p *portable) close() error {
	close(p.closed)
	return nil
}
