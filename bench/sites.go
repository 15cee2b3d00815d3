//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway/spillway/bus"
)

// gateway is Spillway's server in a link load.
const gateway = "gateway"

// A trial's ports are the near site's two, the far site's two, and the link's. The far site dials.
const portsOfSite = 2

// server names the trial's program and configuration.
func (t *trial) server() string {
	if t.Linked && t.System == spillway {
		return gateway
	}
	return t.System
}

// otherSite returns the trial as it is seen from across the link, if it has one.
func (t *trial) otherSite() *trial {
	other := *t
	switch {
	case t.Far:
		other.Far, other.Port = false, t.Port-portsOfSite
	case t.Linked:
		other.Far, other.Port = true, t.Port+portsOfSite
	}
	return &other
}

// serverSites returns the trial as each of its servers sees it.
func (t *trial) serverSites() []*trial {
	switch {
	case t.Linked:
		return []*trial{t, t.otherSite()}
	case t.System == spillway && t.onBus():
		return nil
	}
	return []*trial{t}
}

// These are exported for the templates.

func (t *trial) BusRate() int64 { return unlimitedRate }

func (t *trial) SiteBus() string {
	if t.Far {
		return "udp://239.255.77.3:7703"
	}
	return bus.DefaultURL
}

func (t *trial) ServerName() string {
	switch {
	case t.Far:
		return "far"
	case t.Linked:
		return "near"
	}
	return "server"
}

func (t *trial) LinkPort() int {
	if t.Far {
		return t.Port + portsOfSite
	}
	return t.Port + 2*portsOfSite
}

func (t *trial) LinkScheme() string {
	if t.LinkTLS {
		return "wan+tls"
	}
	return "wan"
}

type leaf struct {
	Patterns []string `json:"subscriptions_list"`
}

// leaves returns a NATS server's links, or none if it does not answer.
func leaves(t *trial) []leaf {
	var listing struct{ Leafs []leaf }
	if page, err := t.adminPage("/leafz?subs=1"); err != nil || json.Unmarshal(page, &listing) != nil {
		return nil
	}
	return listing.Leafs
}

func linkIsUp(t *trial) bool {
	if t.System == nats {
		return len(leaves(t)) > 0
	}
	page, _ := t.adminPage("/metrics")
	return bytes.Contains(page, fmt.Appendf(nil, "spillway_link_up{site=%q} 1\n", t.otherSite().ServerName()))
}

func awaitLink(t *trial) error {
	return await("the link was not up", func() bool { return !t.Linked || linkIsUp(t) && linkIsUp(t.otherSite()) })
}

// awaitLeafInterest waits until the other site knows of a subscription. NATS drops what is published there sooner.
func awaitLeafInterest(t *trial, pattern string) error {
	return await("the other site did not hear of a subscription", func() bool {
		return !t.Linked || slices.ContainsFunc(leaves(t.otherSite()), func(l leaf) bool { return slices.Contains(l.Patterns, pattern) })
	})
}

// listenFar subscribes at the far site from this process, and returns once what is published at the near one will arrive.
func listenFar(t *trial, pattern string, app application) error {
	far := t.otherSite()
	if t.System == nats {
		return errors.Join(connectNATS(far, []string{pattern}, app), awaitLeafInterest(far, pattern))
	}
	return subscribeOnBus(busConfig(far, outbound), []string{pattern}, app)
}

var receivedBytes = regexp.MustCompile(`bytes_received:(\d+)`)

// carriedBytes asks the kernel how much the two ends of the link's connection have received.
func carriedBytes(t *trial) (total uint64, err error) {
	sockets, err := runTool(fmt.Sprintf("ss -Htin state established ( sport = :%d or dport = :%[1]d )", t.LinkPort()))
	if err != nil {
		return 0, err
	}
	ends := receivedBytes.FindAllStringSubmatch(sockets, -1)
	if len(ends) != 2 {
		return 0, fmt.Errorf("the link is not one connection: %q", sockets)
	}
	for _, end := range ends {
		count, _ := strconv.ParseUint(end[1], 10, 64) // it is all digits
		total += count
	}
	return total, nil
}

// linkRate returns the bytes a second that the link carries during some work.
func linkRate(t *trial, work func() error) (float64, error) {
	before, err := carriedBytes(t)
	start := clock()
	if err := errors.Join(err, work()); err != nil {
		return 0, err
	}
	after, err := carriedBytes(t)
	if err == nil && after < before {
		err = errors.New("the link broke")
	}
	return float64(after-before) / (clock() - start).Seconds(), err
}

func runTool(commandLine string) (string, error) {
	words := strings.Fields(commandLine)
	output, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", commandLine, err, output)
	}
	return string(output), nil
}
