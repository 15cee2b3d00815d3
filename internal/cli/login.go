package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
)

// No flag takes a secret itself, since other users of a host can read its command lines.
const (
	userVariable     = "SPILLWAY_USER"
	passwordVariable = "SPILLWAY_PASSWORD"
	tokenVariable    = "SPILLWAY_TOKEN"
)

// login holds the flags that say who a client is, and whom it trusts.
type login struct {
	user, passwordFile, tokenFile string
	ca, certificate, key          string
	plainPasswords                bool
}

func (l *login) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&l.user, "user", "", "log in under this `NAME` (default $"+userVariable+")")
	flags.StringVar(&l.passwordFile, "password-file", "", "read the password from this `FILE` (default $"+passwordVariable+", or a prompt)")
	flags.StringVar(&l.tokenFile, "token-file", "", "log in by the JWT in this `FILE`, which is read again to renew it (default $"+tokenVariable+")")
	flags.BoolVar(&l.plainPasswords, "plain-passwords", false, "allow a password or token to leave this host without TLS")
	flags.StringVar(&l.ca, "ca", "", "trust the authorities in this PEM `FILE`, in place of the system's")
	flags.StringVar(&l.certificate, "certificate", "", "show the client certificate in this PEM `FILE`")
	flags.StringVar(&l.key, "key", "", "take its private key from this PEM `FILE`")
	return flags
}

func (l *login) check(servers []config.Listener) error {
	switch {
	case l.passwordFile != "" && l.tokenFile != "":
		return errors.New("--password-file and --token-file are two ways to log in; choose one")
	case (l.certificate == "") != (l.key == ""):
		return errors.New("--certificate and --key go together")
	case cmp.Or(l.ca, l.certificate) != "" && !slices.ContainsFunc(servers, config.Listener.Encrypted):
		return errors.New("--ca and --certificate need a tls:// or wss:// server")
	}
	return nil
}

// options reads the files and the environment, and asks for a password if one is still needed.
func (l *login) options(command *cobra.Command, servers []config.Listener) (o client.Options, err error) {
	if o.TLS, err = config.ClientTLS(l.ca, l.certificate, l.key); err != nil {
		return o, err
	}
	o.User = cmp.Or(l.user, os.Getenv(userVariable))
	if err = l.findSecret(&o); err != nil {
		return o, err
	}
	mustAsk := o.User != "" && o.Password == "" && o.Token == nil && l.certificate == ""
	o.PlainPasswords = l.plainPasswords
	for _, server := range servers {
		if (mustAsk || o.Password != "" || o.Token != nil) && !server.TakesSecrets() && !l.plainPasswords {
			return o, fmt.Errorf("the password or token would travel to %s unencrypted; use tls:// or wss://, or add --plain-passwords", server.URL)
		}
	}
	switch keyboard, canAsk := terminal(command); {
	case o.Password != "" && o.User == "":
		err = errors.New("a password needs --user or " + userVariable)
	case mustAsk && canAsk:
		o.Password, err = prompt(command, keyboard, fmt.Sprintf("Password for %q: ", o.User))
	case mustAsk:
		err = errors.New("there is no terminal at which to ask for the password; give --password-file or " + passwordVariable)
	}
	return o, err
}

// findSecret lets a flag count before the environment.
func (l *login) findSecret(o *client.Options) (err error) {
	switch password, token := os.Getenv(passwordVariable), strings.TrimSpace(os.Getenv(tokenVariable)); {
	case l.passwordFile != "":
		o.Password, err = config.ReadSecret(l.passwordFile)
	case l.tokenFile != "":
		o.Token = func(context.Context) (string, error) { return config.ReadSecret(l.tokenFile) }
	case password != "" && token != "":
		err = errors.New("both " + passwordVariable + " and " + tokenVariable + " are set; unset one")
	case token != "":
		o.Token = func(context.Context) (string, error) { return token, nil }
	default:
		o.Password = password
	}
	return err
}
