package config

import (
	"errors"
	"reflect"
	"regexp"
	"time"

	"github.com/spillway/spillway/bus"
)

// Bus is the [bus] table. Each field means what the one of the same name in
// [bus.Config] does, and its zero value stands for the same default.
type Bus struct {
	URL            string   `toml:"url" zero:"refuse"`
	Interface      string   `toml:"interface" zero:"refuse"`
	Groups         []Group  `toml:"group"`
	TTL            int      `toml:"ttl" zero:"refuse"`
	DSCP           int      `toml:"dscp"`
	Networks       []string `toml:"networks"`
	Rate           Size     `toml:"rate" zero:"refuse"`
	RepairRate     Size     `toml:"repair_rate" zero:"refuse"`
	RefreshRate    Size     `toml:"refresh_rate" zero:"refuse"`
	Window         Size     `toml:"window" zero:"refuse"`
	PacketSize     Size     `toml:"packet_size" zero:"refuse"`
	MaxMessage     Size     `toml:"max_message" zero:"refuse"`
	SilentAfter    Duration `toml:"silent_after" zero:"refuse"`
	RepairDeadline Duration `toml:"repair_deadline" zero:"refuse"`
	Linger         Duration `toml:"linger" zero:"refuse"`
	NoOffload      bool     `toml:"no_offload"`
	NoSpin         bool     `toml:"no_spin"`
}

// Group is one [[bus.group]]: a multicast group, and the patterns of the topics that go to it.
type Group struct {
	URL    string   `toml:"url"`
	Topics []string `toml:"topics"`
}

// Config returns the settings as package bus takes them.
func (b Bus) Config() bus.Config {
	c := bus.Config{
		URL: b.URL, Interface: b.Interface, TTL: b.TTL, DSCP: b.DSCP, Networks: b.Networks,
		Rate: int64(b.Rate), RepairRate: int64(b.RepairRate), RefreshRate: int64(b.RefreshRate),
		Window: int64(b.Window), PacketSize: int(b.PacketSize), MaxMessage: int(b.MaxMessage),
		SilentAfter: time.Duration(b.SilentAfter), RepairDeadline: time.Duration(b.RepairDeadline),
		Linger: time.Duration(b.Linger), NoOffload: b.NoOffload, NoSpin: b.NoSpin,
	}
	for _, group := range b.Groups {
		c.Groups = append(c.Groups, bus.Group(group))
	}
	return c
}

func (b Bus) check(f *faults) {
	err := b.Config().Check()
	all := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		all = joined.Unwrap()
	}
	for _, err := range all {
		if setting, ok := errors.AsType[*bus.SettingError](err); ok {
			f.add(busPath(setting.Setting), setting.Err)
		} else {
			f.add("bus", err)
		}
	}
}

var goName = regexp.MustCompile(`[A-Z]\w*`)

// busPath turns a name such as Groups[1].URL into bus.group[1].url.
func busPath(setting string) string {
	return child("bus", goName.ReplaceAllStringFunc(setting, func(name string) string {
		field, ok := reflect.TypeFor[Bus]().FieldByName(name)
		if !ok {
			field, _ = reflect.TypeFor[Group]().FieldByName(name)
		}
		return field.Tag.Get("toml")
	}))
}

// busFile is a server's file, read for its [bus] alone.
type busFile struct {
	Bus       Bus `toml:"bus"`
	Admin     any `toml:"admin"`
	Listeners any `toml:"listener"`
	Server    any `toml:"server"`
	Limits    any `toml:"limits"`
	Upstream  any `toml:"upstream"`
	Users     any `toml:"user"`
	Roles     any `toml:"role"`
	JWT       any `toml:"jwt"`
	Audit     any `toml:"audit"`
	Gateway   any `toml:"gateway"`
	Links     any `toml:"link"`
}

func (b *busFile) check(f *faults) {
	b.Bus.check(f)
	if f.has("upstream") {
		f.add("upstream", errors.New("this is the file of a relay, which has no bus"))
	}
}

// LoadBus reads the [bus] table of a file, so that a publisher can share a server's.
// It does not look inside the server's other tables.
func LoadBus(path string) (Bus, error) {
	var file busFile
	if err := load(path, &file); err != nil {
		return Bus{}, err
	}
	return file.Bus, nil
}
