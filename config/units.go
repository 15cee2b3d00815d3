package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	durationForm = `a duration such as "5s", "250ms" or "1h30m"`
	sizeForm     = `a size such as "8 MiB" or a number of bytes`
)

// Duration is a length of time, written as "5s" or "1h30m".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// UnmarshalText reads a duration that is not negative.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("must be %s, not %.40q", durationForm, text)
	}
	*d = Duration(parsed)
	return nil
}

// Size is a number of bytes, written as such or as "8 MiB".
type Size int64

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// MarshalText writes the exact number of bytes.
func (s Size) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(s), 10), nil }

// ambiguousSize matches a comma, which may be a decimal point, and units such as Mb, which may be bits.
var ambiguousSize = regexp.MustCompile(`,|[KMGT]i?b\s*$`)

// UnmarshalText reads a size. MiB and its like are powers of 1024, and MB powers of 1000.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	if err != nil || parsed > math.MaxInt64 || ambiguousSize.Match(text) {
		return fmt.Errorf("must be %s, not %.40q", sizeForm, text)
	}
	*s = Size(parsed)
	return nil
}
