//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/audit"
)

// auditTrail gives each record of some logs in a few words.
func auditTrail(t *testing.T, files ...string) (trail []string) {
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.NotRegexp(t, "hunter2|"+password, string(text))
		for line := range strings.Lines(string(text)) {
			var r audit.Record
			require.NoError(t, json.Unmarshal([]byte(line), &r))
			trail = append(trail, strings.Join(strings.Fields(fmt.Sprintln(r.Event, r.User, r.Pattern, strings.Join(r.Topics, " "))), " "))
		}
	}
	return trail
}

func TestTheAuditLogAndTheUsageReport(t *testing.T) {
	t.Parallel()
	const common = "[server]\ndrain = '1s'\n[audit]\nfile = 'audit.log'"
	bob := user("=bob", "subscribe = ['md.*']")
	site := newSite(t, common, bob, user("ann", "subscribe = ['md.>', 'md.opra.>', 'trades.>']"))
	log := filepath.Join(filepath.Dir(site.config), "audit.log")
	server := site.startServer()
	server.run("sub", "--user", "ann", "--password-file", writeFile(t, "password", "hunter2"), ">").fails("wrong")
	server.run("pub", as(t, "=bob", "md.A", "bid=1")...).fails("not entitled")

	reader := server.sub(as(t, "ann", "--every-tick", ">")...)
	feed := site.feed(image, update, options, trade, trade, trade)
	reader.expect(snapshotEnd, image, update, options, trade, trade, trade)
	server.snap(as(t, "ann", "md.A")...)
	server.snap(as(t, "=bob", ">")...)

	require.NoError(t, os.Rename(log, log+".1"))
	site.reload(server, common, bob, user("ann", "subscribe = ['md.*', 'trades.>']"))
	feed.write(options, trade)
	reader.expect(denied("md.opra.A"), trade)
	server.signal(syscall.SIGTERM).exits(0)

	assert.Subset(t, auditTrail(t, log+".1"), []string{"refused ann", "login =bob", "publish-denied =bob", "login ann"})
	assert.Subset(t, auditTrail(t, log), []string{"revoked ann md.opra.A", "usage ann trades.>", "logout ann"})
	assert.Subset(t, auditTrail(t, log+".1", log), []string{"given ann md.> md.A", "given ann md.opra.> md.opra.A", "given =bob md.* md.A"})

	report := spillway(t, "usage", log, log+".1", "--from", "2000-01-01").exits(0)
	assert.Equal(t, `user,pattern,first,last,connections,topics,messages
'=bob,md.*,T,T,1,1,0
ann,md.*,T,T,1,1,0
ann,md.>,T,T,2,1,2
ann,md.opra.>,T,T,1,1,1
ann,trades.>,T,T,1,1,4
`, regexp.MustCompile(`20[-\dT:]+Z`).ReplaceAllString(report, "T"))
	assert.Equal(t, 1, strings.Count(spillway(t, "usage", log, "--to", "2000-01-01").exits(0), "\n"))
	spillway(t, "usage", site.config).fails(`fanout.toml:1: the line is damaged, or is not an audit record`)
}

func TestWithoutItsAuditLogAServerTakesNoNewLogIns(t *testing.T) {
	t.Parallel()
	site := newSite(t, "[audit]\nfile = 'audit.log'")
	log := filepath.Join(filepath.Dir(site.config), "audit.log")
	require.NoError(t, os.WriteFile(log, []byte(strings.Repeat("\n", 4096)), 0o600))
	// The limit on the size of a file stands for a full disk.
	server := awaitServer(start(t, "sh", "-c", `ulimit -f 4 && exec "$@"`, "sh", program(t, "fanout"), "--config", site.config))
	reader := server.sub(">")
	server.logs("new log-ins are refused")
	server.run("sub", ">").fails("cannot write its audit log")
	site.feed(image)
	reader.expect(snapshotEnd, image)

	require.NoError(t, os.Remove(log))
	server.signal(syscall.SIGHUP).logs("written again")
	server.sub("other")
	assert.Equal(t, "login", auditTrail(t, log)[0], "no record was lost")
}
