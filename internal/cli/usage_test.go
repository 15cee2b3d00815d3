package cli

import (
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWrongCommandLinesAreRefusedBeforeAnythingIsSent(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	server := " --server tcp://" + listener.Addr().String()
	for commandLine, want := range map[string]string{
		"subb":                         "Did you mean this?",
		"pub":                          "give a topic",
		"pub a":                        "an image needs a body",
		"pub a.* b=1":                  "has a wildcard",
		"pub a b":                      `"b": expected FIELD=VALUE`,
		"pub a b=\xff":                 "not UTF-8",
		"pub a b=1 b=2":                `field "b" appears twice`,
		"pub a b=99999999999999999999": "does not fit an exact number",
		"pub a b=1 --kind trade":       "not one of event, image, update, delete",
		"pub a b=1 --kind delete":      "a delete has no body",
		"pub a b=1 --text c":           "not both",
		"pub a b=1 --speed 2":          "--speed needs --file",
		"pub a --file f":               "each line gives its own topic",
		"pub --file f --speed NaN":     "--speed must be from 0",
		"pub a b=1 --priority 1":       "--priority needs --source",
		"pub a b=1 --source a*":        "--source: source name",
		"pub a b=1 --user ann":         "--user needs --server",
		"pub a b=1 --server=":          "--server is empty",
		"pub a b=1" + strings.Replace(server, "//", "//ann:hunter2@", 1): "takes no user or password",
		"pub a b=1" + strings.Replace(server, "tcp", "udp", 1):           "--server: ",
		"pub a b=1 --token-file=" + server:                               "--token-file is empty",
		"pub a b=1 --ca f" + server:                                      "need a tls:// or wss:// server",
		"pub a b=1 --key f" + server:                                     "go together",
		"sub a --password-file f --token-file g" + server:                "choose one",
		"sub a --fields bid":                                             "--fields needs --server",
		"sub a --fields bid," + server:                                   "an empty name",
		"sub a --bandwidth 1Mb" + server:                                 "must be a size",
		"request":                                                        "give a topic",
		"request a --timeout 0":                                          "more than 0",
		"passwd hunter2":                                                 "takes no arguments",
		"usage":                                                          "at least one audit log",
		"usage usage_test.go ./usage_test.go":                            "given twice",
		"usage f --from 1/2/2027":                                        "write a date",
		"usage f --from 2027-01-02 --to 2027-01-02":                      "must be later",
		"demo --instruments 0":                                           "from 1 to 100000",
		"demo --instruments 5 --file f":                                  "its own instruments",
		"pub a b=1 --bus=":                                               "--bus is empty",
		"pub a b=1 --bus udp://127.0.0.1:1":                              "not an IPv4 multicast group",
		"sub":                                                            "give at least one pattern",
		"sub a.>.b":                                                      `"a.>.b"`,
		"sub a --count 0":                                                "at least 1",
		"sub a --max-rate 1":                                             "--max-rate needs --server",
		"sub a --max-rate -1" + server:                                   "--max-rate must be from 0",
		"sub a --max-rate 1 --every-tick" + server:                       "choose one",
		"snap a --interface lo" + server:                                 "choose one way",
		"snap a --timeout 0":                                             "more than 0",
		"demo --bandwidth 10":                                            "at least 1000 bytes",
		"demo --speed 0":                                                 "more than 0",
		"demo --duration -1s":                                            "must not be negative",
		"demo --duration 10":                                             "missing unit",
		"demo --\x1b[2J":                                                 "unknown flag: --\ufffd[2J",
	} {
		r := start(t, nil, strings.Fields(commandLine)...).exits(exitUsage)
		assert.Contains(t, r.stderr.String(), want, commandLine)
		assert.Contains(t, r.stderr.String(), "--help' for usage", commandLine)
		assert.NotContains(t, r.stderr.String(), "hunter2")
		assert.Empty(t, r.stdout.String(), commandLine)
	}
}

func TestMissingFilesAreNamed(t *testing.T) {
	for _, commandLine := range []string{"pub --file missing", "demo --file missing", "sub a --config missing", "usage missing"} {
		assert.Contains(t, start(t, nil, strings.Fields(commandLine)...).exits(exitFailure).stderr.String(), "open missing: ")
	}
}

func TestCompletion(t *testing.T) {
	assert.Equal(t, "event\nimage\nupdate\ndelete\n:4\n", start(t, nil, "__complete", "pub", "--kind", "").exits(0).stdout.String())
	assert.Contains(t, start(t, nil, "completion", "bash").exits(0).stdout.String(), "__start_spillway")
}

func TestTheManualHasEveryFlagAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../docs/command-line.md")
	require.NoError(t, err)
	flagsIn := func(text, pattern string) (flags []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			flags = append(flags, match[1])
		}
		return flags
	}
	documented := func(heading string) []string {
		_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		return flagsIn(section, "(?m)^\\| `--([a-z-]+)")
	}
	shared := slices.Concat(documented("A bus or a server"), documented("Logging in"))
	for command, want := range map[string][]string{"demo": nil, "passwd": nil, "usage": nil, "request": shared, "pub": shared, "sub": shared, "snap": shared} {
		help := start(t, nil, command, "--help").exits(0).stdout.String()
		assert.ElementsMatch(t, append(documented("`"+command+"`"), want...), flagsIn(help, `(?m)^ {6}--([a-z-]+)`), command)
	}
}
