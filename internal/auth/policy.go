package auth

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/auth/password"
	"github.com/spillway/spillway/internal/auth/token"
)

// policy is one version of the settings, arranged for look-up.
type policy struct {
	doors    []door
	accounts map[string]*account
	decoy    *account            // hashed for unknown users, so that they take as long; nil if nobody has a password
	groups   map[string][]string // the roles that each gives
	rights   *rightsCache

	source tokenSource
	keys   token.Keys
	remote *token.Remote // in place of keys
	trust  *tls.Config   // for remote
}

// door is what one listener takes.
type door struct {
	anonymous             *Rights // nil if a log-in is needed
	secrets, certificates bool
}

type account struct {
	name     string // "" for the decoy
	hashText string
	hash     password.Hash
	roles    []string
	own      config.Rules
	rights   *Rights
}

// tokenSource is what tokens were verified by, apart from keys in files.
type tokenSource struct {
	url   string
	terms token.Terms
}

var (
	everything = &Rights{}
	readOnly   = &Rights{Publish: fanout.NewRules(nil, nil)}
)

func newPolicy(settings *config.Fanout, previous *rightsCache) (*policy, error) {
	jwt := settings.JWT
	p := &policy{
		accounts: map[string]*account{}, groups: map[string][]string{}, rights: previous.next(settings.Roles),
		source: tokenSource{jwt.JWKSURL, token.Terms{Issuer: jwt.Issuer, Audience: jwt.Audience, UserClaim: jwt.UserClaim, GroupsClaim: jwt.GroupsClaim}},
	}
	var keysErr, trustErr error
	p.keys, keysErr = jwt.Keys()
	p.trust, trustErr = jwt.TLS()
	if err := errors.Join(keysErr, trustErr); err != nil {
		return nil, fmt.Errorf("jwt: %w", err)
	}
	for _, role := range settings.Roles {
		for _, group := range role.Groups {
			p.groups[group] = append(p.groups[group], role.Name)
		}
	}
	for _, listener := range settings.Listeners {
		p.doors = append(p.doors, door{p.anonymousRights(settings, listener), listener.TakesSecrets(), listener.ClientCA != ""})
	}
	return p, p.addAccounts(settings.Users)
}

func (p *policy) anonymousRights(settings *config.Fanout, listener config.Listener) *Rights {
	_, hasRole := p.rights.roles[config.AnonymousRole]
	switch {
	case !settings.AdmitsAnonymous(listener):
		return nil
	case hasRole:
		return p.rights.get(config.Rules{}, []string{config.AnonymousRole})
	case listener.Loopback() && !settings.HasLogIn():
		return everything
	}
	return readOnly
}

// addAccounts also gives the decoy a hash of the commonest cost.
func (p *policy) addAccounts(users []config.User) (err error) {
	costs := map[string]int{}
	for _, user := range users {
		a := &account{name: user.Name, hashText: user.Password, roles: user.Roles, own: user.Rules, rights: p.rights.get(user.Rules, user.Roles)}
		if p.accounts[a.name] = a; a.hashText == "" {
			continue
		}
		if a.hash, err = password.Parse(a.hashText); err != nil {
			return fmt.Errorf("the password of %q: %w", a.name, err)
		}
		if costs[a.hash.Cost]++; p.decoy == nil || costs[a.hash.Cost] > costs[p.decoy.hash.Cost] {
			p.decoy = &account{hashText: "decoy", hash: a.hash}
		}
	}
	return nil
}

func (p *policy) door(listener int) door {
	if listener < 0 || listener >= len(p.doors) {
		return door{}
	}
	return p.doors[listener]
}

func (p *policy) rightsOf(id Identity) (*Rights, error) {
	door, user := p.door(id.listener), p.accounts[id.User]
	switch {
	case id.Method == Anonymous && door.anonymous != nil:
		return door.anonymous, nil
	case id.Method == Anonymous:
		return nil, errLogInNeeded
	case id.Method != Certificate && !door.secrets:
		return nil, errors.New("this address no longer takes passwords or tokens")
	case id.token != nil:
		return p.tokenRights(id.token, user)
	case user == nil:
		return nil, errors.New("the user has been removed")
	case id.Method == Certificate && !door.certificates:
		return nil, errors.New("this address no longer takes client certificates")
	case id.Method != Certificate && (id.hash == "" || id.hash != user.hashText):
		return nil, errors.New("the password has been changed")
	}
	return user.rights, nil
}

func (p *policy) tokenRights(proof *tokenProof, user *account) (*Rights, error) {
	if proof.source != p.source || p.remote == nil && !p.keys.Contains(proof.key) {
		return nil, errors.New("the server no longer trusts this token")
	}
	if user == nil {
		user = &account{}
	}
	roles := slices.Clone(user.roles)
	for _, group := range proof.groups {
		roles = append(roles, p.groups[group]...)
	}
	return p.rights.get(user.own, roles), nil
}
