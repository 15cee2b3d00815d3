package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spillway/spillway/internal/auth/password"
	"github.com/spillway/spillway/message"
)

// AnonymousRole names the role of clients without credentials.
const AnonymousRole = "anonymous"

// Rules are what a user or a role may do. A limit of 0 is not stated.
type Rules struct {
	Subscribe     []string `toml:"subscribe"`
	DenySubscribe []string `toml:"deny_subscribe"`
	Publish       []string `toml:"publish"`
	DenyPublish   []string `toml:"deny_publish"`
	MaxRate       float64  `toml:"max_rate" zero:"refuse"`     // changes a second of one topic's state
	PublishRate   int      `toml:"publish_rate" zero:"refuse"` // messages a second from one connection
	Bandwidth     Size     `toml:"bandwidth" zero:"refuse"`    // a second, to one connection
	Logins        int      `toml:"logins" zero:"refuse"`       // connections at once
	Relay         bool     `toml:"relay"`                      // may publish in other users' names
}

// User is one [[user]].
type User struct {
	Name     string   `toml:"name"`
	Password string   `toml:"password" is:"secret" zero:"refuse"` // a hash; without it, only a token or a certificate logs in
	Roles    []string `toml:"roles"`
	Rules
}

// Role is one [[role]].
type Role struct {
	Name   string   `toml:"name"`
	Groups []string `toml:"groups"` // a token that claims any of these has the role
	Rules
}

// Audit is the [audit] table.
type Audit struct {
	File string `toml:"file" is:"path" zero:"refuse"` // "" for no audit log
}

// HasLogIn reports whether any way of logging in is configured.
func (c *Fanout) HasLogIn() bool {
	return len(c.Users) > 0 || c.JWT.Enabled() || takeCertificates(c.Listeners)
}

// AdmitsAnonymous reports whether a listener admits clients without credentials.
func (c *Fanout) AdmitsAnonymous(l Listener) bool {
	return l.admitsAnonymous(c.HasLogIn())
}

// maxName keeps a name, which travels in every message that its user publishes, short.
const maxName = 255

// CheckName returns an error that says why name cannot be that of a user, a role or a site.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("a name is needed")
	case len(name) > maxName:
		return fmt.Errorf("a name may have at most %d bytes", maxName)
	case !utf8.ValidString(name) || strings.TrimSpace(name) != name || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the name %.40q has a space at one end, or a character that does not print", name)
	}
	return nil
}

// names holds those that have been given to one kind of table.
type names map[string]bool

func (taken names) claim(name string) error {
	if taken[name] {
		return fmt.Errorf("%.40q is defined twice", name)
	}
	taken[name] = true
	return CheckName(name)
}

func (c *Fanout) checkAccess(f *faults) {
	roles, users := names{}, names{}
	for i, role := range c.Roles {
		path := element("role", i)
		f.add(child(path, "name"), roles.claim(role.Name))
		role.check(f, path)
		if role.Name == AnonymousRole && role.Relay {
			f.add(child(path, "relay"), errors.New("would let anyone publish in any user's name; give the relay a log-in"))
		}
	}
	for i, user := range c.Users {
		path := element("user", i)
		f.add(child(path, "name"), users.claim(user.Name))
		user.check(f, path)
		if user.Password != "" {
			f.add(child(path, "password"), errorOf(password.Parse(user.Password)))
		}
		for j, role := range user.Roles {
			if !roles[role] {
				f.add(element(child(path, "roles"), j), fmt.Errorf("no [[role]] has the name %.40q", role))
			}
		}
	}
	c.JWT.check(f)
	for i, listener := range c.Listeners {
		if path := element("listener", i); !f.within("user") && !f.within("jwt") && !f.within(path) {
			c.checkAdmission(f, path, listener)
		}
	}
	c.Audit.check(f)
}

// checkAdmission refuses a listener at which nobody could get in, and says what would open it.
func (c *Fanout) checkAdmission(f *faults, path string, l Listener) {
	hasSecrets := c.JWT.Enabled() || slices.ContainsFunc(c.Users, func(u User) bool { return u.Password != "" })
	switch {
	case !l.Anonymous && f.has(child(path, "anonymous")) && c.AdmitsAnonymous(l):
		f.add(child(path, "anonymous"), errors.New("false needs a way to log in: a [[user]], [jwt] or client_ca"))
	case c.AdmitsAnonymous(l) || l.ClientCA != "" && len(c.Users) > 0 || hasSecrets && l.TakesSecrets():
	case !f.has(path):
		f.add("user", errors.New("nobody can log in; give a user a password, or configure [jwt] or client_ca"))
	case hasSecrets:
		f.add(child(path, "url"), fmt.Errorf("%.80q is beyond loopback, and passwords and tokens would reach it unencrypted; use tls or wss, or add plain_passwords = true to this [[listener]]", l.Address()))
	default:
		f.add(child(path, "url"), fmt.Errorf("nobody can log in at %.80q; configure [jwt], or a [[user]] with a password or client_ca, or to let in anyone who can reach it, add anonymous = true to this [[listener]]", l.Address()))
	}
}

func (r Rules) check(f *faults, path string) {
	checkPatterns(f, child(path, "subscribe"), r.Subscribe)
	checkPatterns(f, child(path, "deny_subscribe"), r.DenySubscribe)
	checkPatterns(f, child(path, "publish"), r.Publish)
	checkPatterns(f, child(path, "deny_publish"), r.DenyPublish)
	if r.MaxRate != 0 && r.MaxRate < 1.0/3600 {
		f.add(child(path, "max_rate"), errors.New("must be at least one change an hour"))
	}
}

func checkPatterns(f *faults, path string, patterns []string) {
	for i, pattern := range patterns {
		f.add(element(path, i), message.CheckPattern(pattern))
	}
}

// checkTopics checks what a server takes from its bus.
func checkTopics(f *faults, path string, patterns []string) {
	if len(patterns) == 0 {
		f.add(path, errors.New(`needs at least one pattern; ">" is every topic`))
	}
	checkPatterns(f, path, patterns)
}

func (a Audit) check(f *faults) {
	if !f.has("audit") {
		return
	}
	if a.File == "" {
		f.add("audit.file", errors.New("is needed"))
	} else if folder, err := os.Stat(filepath.Dir(a.File)); err != nil || !folder.IsDir() {
		f.add("audit.file", fmt.Errorf("there is no folder %s", printable(filepath.Dir(a.File))))
	}
}
