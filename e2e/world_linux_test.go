//go:build interop

package e2e

import (
	"fmt"
	"syscall"
	"testing"
)

// layout says how the sites of a world are joined.
type layout struct {
	sites    int
	ring     bool   // otherwise a chain
	gateways int    // at each site; each is linked to the one of the same number at the next
	gateway  string // lines for each [gateway]
	link     string // lines for each [[link]]
}

// world is sites in networks of their own, with wires between. Wire i leads from site i to the next.
type world struct {
	t      *testing.T
	cities []*city
	wires  []wire
}

// city is one of those sites.
type city struct {
	*site
	host      host
	name      string
	gateways  []*gateway
	witnesses []*witness
}

// gateway is a process that can be killed and started again.
type gateway struct {
	*server
	city     *city
	settings string
}

const (
	firstWANPort = 7710
	wanToken     = "token = 'a secret that all sites share'\n"
)

// newWorld returns once every gateway can reach every site, and each site has its witnesses.
func newWorld(t *testing.T, m *market, l layout) *world {
	w := &world{t: t}
	for _, name := range []string{"london", "newyork", "tokyo"}[:l.sites] {
		c := &city{host: newHost(t), site: newSite(t), name: name}
		for i := range l.gateways {
			c.gateways = append(c.gateways, &gateway{city: c, settings: fmt.Sprintf(
				"[admin]\nlisten = '127.0.0.1:0'\n[bus]\nurl = %q\n[gateway]\nsite = %q\n%s\n[[listener]]\nurl = 'wan://0.0.0.0:%d'\nplain_passwords = true\n",
				c.bus, name, l.gateway, firstWANPort+i)})
		}
		w.cities = append(w.cities, c)
	}
	for i, c := range w.cities {
		if l.ring || i+1 < l.sites {
			w.join(c, w.cities[(i+1)%l.sites], l.link)
		}
	}
	for _, g := range w.gateways() {
		g.start()
	}
	for _, g := range w.gateways() {
		for _, far := range w.cities {
			if far != g.city {
				g.awaitReachable(far)
			}
		}
	}
	for _, c := range w.cities {
		c.host.enter(t)
		c.witnesses = []*witness{
			newWitness(m, c.name+" on the bus", spillway(t, "sub", "--json", "--bus", c.bus, ">")),
			newWitness(m, c.name+" through a fanout", c.startServer().sub(">")),
		}
	}
	return w
}

func (w *world) join(dialler, listener *city, terms string) {
	line := newWire(w.t, len(w.wires), [2]host{dialler.host, listener.host})
	w.wires = append(w.wires, line)
	for i, g := range dialler.gateways {
		g.settings += fmt.Sprintf("[[link]]\nsite = %q\nurl = 'wan://%s:%d'\nplain_passwords = true\n%s%s\n",
			listener.name, line[1].address, firstWANPort+i, wanToken, terms)
		listener.gateways[i].settings += fmt.Sprintf("[[link]]\nsite = %q\n%s", dialler.name, wanToken)
	}
}

func (w *world) gateways() (all []*gateway) {
	for _, c := range w.cities {
		all = append(all, c.gateways...)
	}
	return all
}

func witnessesAt(cities ...*city) (all []*witness) {
	for _, c := range cities {
		all = append(all, c.witnesses...)
	}
	return all
}

func (g *gateway) start() {
	t := g.city.t
	g.city.host.enter(t)
	g.server = awaitReady(start(t, program(t, "gateway"), "--config", writeFile(t, g.city.name+".toml", g.settings)), "wan")
}

func (g *gateway) kill() {
	g.signal(syscall.SIGKILL)
	await(g.t, "the gateway to die", g.hasExited)
}

func (g *gateway) awaitReachable(far *city) {
	g.city.host.enter(g.t)
	g.awaitMetric(fmt.Sprintf("spillway_site_reachable{site=%q}", far.name), 1)
}

// linkMetric returns a figure of the link to a site.
func (g *gateway) linkMetric(name string, far *city) float64 {
	g.city.host.enter(g.t)
	return g.metric(fmt.Sprintf("spillway_link_%s{site=%q}", name, far.name))
}
