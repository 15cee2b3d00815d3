package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/auth/password"
)

// Nothing here dials: the addresses are only looked at.
func TestWhereCredentialsComeFrom(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(file, []byte("\ufeffin file \r\n"), 0o600))
	const near, far, secure = "tcp://localhost:1", "ws://192.0.2.1:1", "wss://192.0.2.1:1"
	for _, c := range []struct {
		flags                         login
		user, password, token, server string
		want                          string
	}{
		{server: far, want: "//"},
		{user: "ann", password: "p", server: near, want: "ann/p/"},
		{flags: login{user: "bob", passwordFile: file}, user: "ann", token: "t", server: secure, want: "bob/in file /"},
		{flags: login{tokenFile: file}, password: "p", server: near, want: "//in file "},
		{flags: login{plainPasswords: true}, token: "t\n", server: far, want: "//t"},
		{token: "t", server: far, want: "would travel to " + far + " unencrypted"},
		{user: "ann", server: far, want: "unencrypted"},
		{user: "ann", server: near, want: "no terminal"},
		{password: "p", server: near, want: "needs --user"},
		{password: "p", token: "t", server: near, want: "unset one"},
		{flags: login{passwordFile: "missing"}, server: near, want: "missing: "},
	} {
		t.Setenv(userVariable, c.user)
		t.Setenv(passwordVariable, c.password)
		t.Setenv(tokenVariable, c.token)
		command := new(cobra.Command)
		command.SetIn(strings.NewReader(""))
		o, err := c.flags.options(command, []config.Listener{{URL: near}, {URL: c.server}})
		if err != nil {
			assert.ErrorContains(t, err, c.want)
			continue
		}
		var token string
		if o.Token != nil {
			token, _ = o.Token(t.Context())
		}
		assert.Equal(t, c.want, o.User+"/"+o.Password+"/"+token)
	}
}

func TestPasswdHashesOneLine(t *testing.T) {
	t.Parallel()
	hash, err := password.Parse(strings.TrimSuffix(start(t, strings.NewReader(" pass wörd\r\n"), "passwd").exits(0).stdout.String(), "\n"))
	require.NoError(t, err)
	assert.True(t, hash.Matches(" pass wörd"))
	for input, want := range map[string]string{"\n": "exactly one line", "a\nb\n": "exactly one line", strings.Repeat("x", 2000): "at most 1024 bytes"} {
		r := start(t, strings.NewReader(input), "passwd").exits(exitFailure)
		assert.Contains(t, r.stderr.String(), want)
		assert.Empty(t, r.stdout.String())
	}
}

func TestASignalEndsAWaitForInput(t *testing.T) {
	t.Parallel()
	silence, pipe := io.Pipe()
	defer pipe.Close()
	for _, args := range [][]string{{"passwd"}, {"usage", "-"}} {
		r := start(t, silence, args...)
		r.signal()
		assert.Equal(t, "spillway: signalled\n", r.exits(exitFailure).stderr.String())
	}
}
