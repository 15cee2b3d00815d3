package udp

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// link is a network interface that is up and has an IPv4 address.
type link struct {
	*net.Interface
	networks []netip.Prefix // each with the interface's own address in it
}

func (l link) address() netip.Addr { return l.networks[0].Addr() }

// findLink returns the named interface, or for no name the loopback one, whatever it is called.
func findLink(name string) (link, error) {
	all, err := net.Interfaces()
	if err != nil {
		return link{}, fmt.Errorf("listing the network interfaces: %w", err)
	}
	var names []string
	for i, candidate := range all {
		if name == "" && candidate.Flags&net.FlagLoopback != 0 || candidate.Name == name {
			return newLink(&all[i])
		}
		names = append(names, candidate.Name)
	}
	return link{}, fmt.Errorf("there is no network interface %.40q; this host has %s", name, strings.Join(names, ", "))
}

func newLink(iface *net.Interface) (link, error) {
	if iface.Flags&net.FlagUp == 0 {
		return link{}, fmt.Errorf("interface %s is down", iface.Name)
	}
	addresses, err := iface.Addrs()
	if err != nil {
		return link{}, fmt.Errorf("interface %s: %w", iface.Name, err)
	}
	l := link{Interface: iface}
	for _, address := range addresses {
		if network, err := netip.ParsePrefix(address.String()); err == nil && network.Addr().Is4() {
			l.networks = append(l.networks, network)
		}
	}
	if len(l.networks) == 0 {
		return link{}, fmt.Errorf("interface %s has no IPv4 address", iface.Name)
	}
	return l, nil
}
