package config

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/message"
)

// manual returns the two parts of the page.
func manual(t *testing.T) (fanout, gateway string) {
	page, err := os.ReadFile("../docs/configuration.md")
	require.NoError(t, err)
	fanout, gateway, _ = strings.Cut(string(page), "\n## The gateway\n")
	return fanout, gateway
}

// documentedDefaults maps each key in the manual's tables to its column "Default".
func documentedDefaults(page string) map[string]string {
	defaults, table := map[string]string{}, ""
	for _, match := range regexp.MustCompile("(?m)^###? (?:`\\[+)?([\\w.]+)|^\\| `(\\w+)` \\| `?(.*?)`? \\|").FindAllStringSubmatch(page, -1) {
		if match[1] != "" {
			table = match[1]
		} else {
			defaults[table+"."+match[2]] = match[3]
		}
	}
	return defaults
}

func TestManualHasEveryKeyAndItsDefault(t *testing.T) {
	defaults := DefaultFanout()
	defaults.Bus = Bus{
		URL: bus.DefaultURL, Interface: "loopback", TTL: bus.DefaultTTL, Rate: bus.DefaultRate, RepairRate: bus.DefaultRepairRate,
		RefreshRate: bus.DefaultRefreshRate, Window: bus.DefaultWindow, PacketSize: bus.DefaultPacketSize, MaxMessage: message.DefaultMaxSize,
		SilentAfter: Duration(bus.DefaultSilentAfter), RepairDeadline: Duration(bus.DefaultRepairDeadline), Linger: Duration(bus.DefaultLinger),
		Groups: []Group{{}}, Networks: []string{},
	}
	defaults.Users, defaults.Roles = []User{{}}, []Role{{}}
	fanout, gateway := manual(t)
	requireDocumented(t, fanout, *defaults)

	own := DefaultGateway() // its other tables are fanout's
	requireDocumented(t, gateway, struct {
		Site   Site          `toml:"gateway"`
		Limits GatewayLimits `toml:"limits"`
		Link   Link          `toml:"link"`
	}{own.Site, own.Limits, Link{Export: []string{">"}, Import: []string{">"}, Compression: CompressionAuto, Cost: 1}})
}

func requireDocumented(t *testing.T, page string, defaults any) {
	documented, seen := documentedDefaults(page), map[string]bool{}
	var walk func(path string, value reflect.Value)
	walk = func(path string, value reflect.Value) {
		switch {
		case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
			walk(path, value.Index(0))
		case value.Kind() == reflect.Struct:
			for field, inner := range value.Fields() {
				if field.Anonymous { // its keys have a section of their own
					walk(field.Name, inner)
				} else {
					walk(child(path, field.Tag.Get("toml")), inner)
				}
			}
		default:
			assert.Equal(t, spell(value.Interface()), normalize(t, documented[path], value.Interface()), path)
			seen[path] = true
		}
	}
	walk("", reflect.ValueOf(defaults))
	assert.ElementsMatch(t, slices.Collect(maps.Keys(seen)), slices.Collect(maps.Keys(documented)))
}

func spell(value any) string {
	switch value := value.(type) {
	case Size:
		return fmt.Sprint(int64(value))
	case []string:
		return fmt.Sprintf("%q", value)
	}
	return fmt.Sprint(value)
}

func normalize(t *testing.T, text string, like any) string {
	if text == "none" || text == "required" {
		return spell(reflect.Zero(reflect.TypeOf(like)).Interface())
	}
	switch unit := like.(type) {
	case Size:
		require.NoError(t, unit.UnmarshalText([]byte(text)))
		return spell(unit)
	case Duration:
		require.NoError(t, unit.UnmarshalText([]byte(text)))
		return spell(unit)
	}
	return text
}

func TestTheExampleOfAccessLoads(t *testing.T) {
	t.Setenv("DESK7_HASH", hash)
	page, err := os.ReadFile("../docs/access.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(page), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	_, load := folder(t)
	c, err := load(example)
	require.NoError(t, err)
	assert.True(t, c.HasLogIn())
}

func TestManualsExamplesLoad(t *testing.T) {
	t.Setenv("BUS_INTERFACE", "eth1")
	t.Setenv("NY_TOKEN", secret)
	dir, _ := folder(t)
	fanout, gateway := manual(t)
	for _, text := range examples(t, fanout) {
		assert.NoError(t, errorOf(parse(text)), text)
	}
	page, err := os.ReadFile("../docs/gateway.md")
	require.NoError(t, err)
	for _, text := range examples(t, gateway+string(page)) {
		assert.NoError(t, errorOf(parseGateway(dir, text)), text)
	}
}

func examples(t *testing.T, page string) []string {
	texts := strings.Split(page, "```toml\n")[1:]
	require.NotEmpty(t, texts)
	for i := range texts {
		texts[i], _, _ = strings.Cut(texts[i], "```")
	}
	return texts
}
