//go:build unix

package links

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"strings"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/config"
)

// siteName returns the name in the settings, or else one that is the same for every gateway on the bus, such as 10.1.0.0-7701-9c4e21aa.
func siteName(settings *config.Gateway) (string, error) {
	if settings.Site.Name != "" {
		return settings.Site.Name, nil
	}
	place, detail := networkOf(settings.Bus.Interface)
	if place == "" {
		host, err := os.Hostname()
		if err != nil {
			return "", fmt.Errorf("gateway.site is needed, since the host has no name: %w", err)
		}
		namespace, _ := os.Readlink("/proc/self/ns/net") // a system without this has no namespaces
		place, _, _ = strings.Cut(host, ".")
		detail = host + namespace
	}
	url := strings.TrimSuffix(strings.ToLower(cmp.Or(settings.Bus.URL, bus.DefaultURL)), "/")
	return fmt.Sprintf("%s-%s-%08x", place, url[strings.LastIndexByte(url, ':')+1:], crc32.ChecksumIEEE([]byte(detail+url))), nil
}

// networkOf returns an interface's first IPv4 network, bare and with its mask, or nothing for loopback.
// It also returns nothing for an interface that is not fit for a bus, which opening the bus then explains.
func networkOf(name string) (bare, masked string) {
	link, err := net.InterfaceByName(name)
	if err != nil || link.Flags&net.FlagLoopback != 0 {
		return "", ""
	}
	addresses, _ := link.Addrs()
	for _, address := range addresses {
		if ip, network, err := net.ParseCIDR(address.String()); err == nil && ip.To4() != nil {
			return network.IP.String(), network.String()
		}
	}
	return "", ""
}
