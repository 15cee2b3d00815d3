//go:build unix

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/spillway/spillway/internal/testca"
	"github.com/spillway/spillway/internal/testissuer"
)

const (
	password    = "correct horse"
	tokenSecret = "0123456789abcdef0123456789abcdef"
	takesTokens = "[jwt]\nsecret = '" + tokenSecret + "'"
	readsAll    = "subscribe = ['>']"
)

// quickHash is of the password, at a cost that keeps tests quick.
var quickHash, _ = bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)

// user returns the settings of a user who has the password.
func user(name string, rules ...string) string {
	return fmt.Sprintf("[[user]]\nname = %q\npassword = %q\n%s", name, quickHash, strings.Join(rules, "\n"))
}

// as returns the arguments that log in as such a user, followed by others.
func as(t *testing.T, name string, args ...string) []string {
	return append([]string{"--user", name, "--password-file", writeFile(t, "password", password+"\n")}, args...)
}

// secureListener returns the settings of a listener that takes the authority's client certificates.
func secureListener(scheme string, ca *testca.Authority) string {
	own := ca.Issue("server")
	return fmt.Sprintf("[[listener]]\nurl = '%s://127.0.0.1:0'\ncertificate = %q\nkey = %q\nclient_ca = %q", scheme, own.File, own.KeyFile, ca.File)
}

func token(t *testing.T, name string, claims testissuer.Claims) string {
	return testissuer.Shared(t, tokenSecret).Token(name, claims)
}

// replaceFile never lets a reader see half of the text.
func replaceFile(t *testing.T, path, text string) {
	require.NoError(t, os.Rename(writeFile(t, "next", text), path))
}

func denied(name string) string { return `{"notice":"denied","topic":"` + name + `"}` }
