package tape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/spillway/spillway/message"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recorder notes each call, and refuses the topic "refused".
type recorder struct {
	calls []string
	times []time.Time
}

func (r *recorder) note(call string) error {
	r.calls, r.times = append(r.calls, call), append(r.times, time.Now())
	return nil
}

func (r *recorder) Publish(m *message.Message) error {
	if m.Topic == "refused" {
		return errors.New("no")
	}
	return r.note(fmt.Sprintf("%s %s %s lasting=%t", m.Kind, m.Topic, m.Fields, m.Extensions.Lasting()))
}

func (r *recorder) MarkStale(pattern string) error { return r.note("stale " + pattern) }
func (r *recorder) MarkLive(pattern string) error  { return r.note("live " + pattern) }

func play(input io.Reader, o Options) (calls []string, published int, err error) {
	var r recorder
	o.Name = "f"
	published, err = Play(context.Background(), input, &r, o)
	return r.calls, published, err
}

const (
	first  = `{"topic":"é","kind":"image","fields":{"bid":1.50}}`
	second = `{"topic":"b","kind":"event","fields":{"n":2}}`
)

var both = []string{`image é {"bid":1.50} lasting=false`, `event b {"n":2} lasting=false`}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	crlf := first + "\r\n" + second + "\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, text := range []string{first + "\n" + second, "\n \n" + first + " \n\n\t" + second + "\n\n", crlf, "\ufeff" + crlf, utf16} {
		for _, input := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			calls, published, err := play(input, Options{})
			require.NoError(t, err, text)
			assert.Equal(t, both, calls, text)
			assert.Equal(t, 2, published)
		}
	}
}

func TestALongTapeKeepsItsOrderAndItsLineNumbers(t *testing.T) {
	var text strings.Builder
	var want []string
	for n := 0; text.Len() < 3*batches*readSize; n++ {
		fmt.Fprintf(&text, `{"topic":"t%d","kind":"event","fields":{"f%d":%d}}`+"\n", n%7, n%5, n)
		want = append(want, fmt.Sprintf(`event t%d {"f%d":%d} lasting=false`, n%7, n%5, n))
	}
	calls, _, err := play(strings.NewReader(text.String()+"oops"), Options{})
	require.ErrorContains(t, err, fmt.Sprintf("f:%d: ", len(want)+1))
	assert.Equal(t, want, calls)
}

func TestAFaultNamesItsLineAndStopsThere(t *testing.T) {
	for want, rest := range map[string]io.Reader{
		`f:3: column 10: unexpected EOF; a line holds one whole JSON object`: strings.NewReader(`{"topic":` + "\n" + second),
		`f:3: no`:      strings.NewReader(`{"topic":"refused","kind":"event"}` + "\n" + second),
		`f:3: timeout`: io.MultiReader(strings.NewReader(second[:9]), iotest.ErrReader(iotest.ErrTimeout)),
		`f:3: the line is longer than the limit of 8.0 KiB, which is 8 times the bus's max_message`: strings.NewReader(strings.Repeat("x", 9000)),
	} {
		calls, published, err := play(io.MultiReader(strings.NewReader(first+"\n\n"), rest), Options{MaxMessage: 1024})
		require.EqualError(t, err, want)
		assert.Equal(t, both[:1], calls)
		assert.Equal(t, 1, published)
	}
}

func TestARecordingReplaysItsStalenessAndNoOtherNotice(t *testing.T) {
	calls, published, err := play(strings.NewReader(first+`
{"notice":"snapshot-end"}
{"notice":"stale","topic":"é","cause":"bus-loss"}
{"notice":"gap","lost":3}
{"notice":"live","topic":"é"}
`+second), Options{Lasting: true})
	require.NoError(t, err)
	assert.Equal(t, []string{`image é {"bid":1.50} lasting=true`, "stale é", "live é", both[1]}, calls)
	assert.Equal(t, 2, published)
}

func TestPace(t *testing.T) {
	const text = `{"topic":"a","kind":"event"}
{"topic":"a","kind":"event","time":"2027-01-04T14:30:10Z"}
{"topic":"a","kind":"event","time":"2027-01-04T15:30:14+01:00"}
{"topic":"a","kind":"event","time":"2027-01-04T14:30:00Z"}
{"topic":"a","kind":"event"}
{"topic":"a","kind":"event","time":"2027-01-04T14:30:20Z"}`
	for speed, want := range map[float64][]float64{0: {0, 0, 0, 0, 0, 0}, 2: {0, 0, 2, 2, 2, 5}, 0.5: {0, 0, 8, 8, 8, 20}} {
		synctest.Test(t, func(t *testing.T) {
			var r recorder
			started := time.Now()
			_, err := Play(t.Context(), strings.NewReader(text), &r, Options{Speed: speed})
			require.NoError(t, err)
			var seconds []float64
			for _, at := range r.times {
				seconds = append(seconds, at.Sub(started).Seconds())
			}
			assert.Equal(t, want, seconds, "speed %v", speed)
		})
	}
}

func TestWhatIsDueIsPublishedAndASignalEndsTheWaitForTheRest(t *testing.T) {
	const timed = `{"topic":"a","kind":"event","time":"2027-01-04T14:30:00Z"}` + "\n"
	for _, rest := range []string{"", `{"topic":`, strings.Replace(timed, "2027", "9999", 1)} {
		synctest.Test(t, func(t *testing.T) {
			input, pipe := io.Pipe()
			defer pipe.Close()
			go func() { _, _ = io.WriteString(pipe, timed+rest) }()
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			published, err := Play(ctx, input, new(recorder), Options{Speed: 1e-9})
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, 1, published)
		})
	}
}
