package audit

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	heading = "user,pattern,first,last,connections,topics,messages\n"
	january = `{"v":1,"run":"A","time":"2027-01-30T09:00:00Z","event":"login","user":"ann","connection":1}
{"v":1,"run":"A","time":"2027-01-30T09:00:01Z","event":"given","user":"ann","connection":1,"pattern":"md.>","topics":["md.A","md.B"]}
{"v":1,"run":"A","time":"2027-01-30T09:00:02Z","event":"given","user":"ann","connection":2,"pattern":"md.>","topics":["md.B","md.C"]}
{"v":1,"run":"A","time":"2027-01-30T09:05:00Z","event":"usage","user":"ann","connection":2,"pattern":"md.>","messages":10}
{"v":1,"run":"A","time":"2027-01-31T09:00:00Z","event":"given","connection":3,"pattern":">","topics":["news"],"added":true}
`
	february = `{"v":1,"run":"A","time":"2027-02-01T00:00:00Z","event":"usage","user":"ann","connection":1,"pattern":"md.>","messages":200}
{"v":1,"run":"B","time":"2027-02-02T00:00:00Z","event":"given","user":"ann","connection":1,"pattern":"md.>","topics":["md.D"]}
`
)

func report(from, to time.Time, logs ...string) (csv string, warnings []string, err error) {
	r := NewReport(from, to)
	for _, log := range logs {
		more, err := r.Read("log", strings.NewReader(log))
		if warnings = append(warnings, more...); err != nil {
			return "", warnings, err
		}
	}
	var out strings.Builder
	err = r.WriteCSV(&out)
	return out.String(), warnings, err
}

func TestUsageByPeriod(t *testing.T) {
	var open time.Time
	turn := time.Date(2027, 2, 1, 0, 0, 0, 0, time.UTC)
	const anonymous = ",>,2027-01-31T09:00:00Z,2027-01-31T09:00:00Z,1,1,0\n"
	for period, want := range map[[2]time.Time]string{
		{open, open}: anonymous + "ann,md.>,2027-01-30T09:00:01Z,2027-02-02T00:00:00Z,3,4,210\n",
		{open, turn}: anonymous + "ann,md.>,2027-01-30T09:00:01Z,2027-01-30T09:05:00Z,2,3,10\n",
		{turn, open}: "ann,md.>,2027-02-01T00:00:00Z,2027-02-02T00:00:00Z,2,3,200\n", // A and B are still held, and C is not
	} {
		for _, logs := range [][]string{{january, february}, {february, january}} {
			got, warnings, err := report(period[0], period[1], logs...)
			require.NoError(t, err)
			assert.Equal(t, heading+want, got)
			assert.Empty(t, warnings)
		}
	}
}

func whole(log string) (string, []string, error) { return report(time.Time{}, time.Time{}, log) }

func TestLogsAsPeopleKeepThem(t *testing.T) {
	want, _, _ := whole(january)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(january))
	require.NoError(t, packer.Close())
	for _, log := range []string{packed.String(), "\ufeff" + strings.ReplaceAll(january, "\n", "\r\n\r\n"), strings.TrimSpace(january)} {
		got, _, err := whole(log)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, _, err := whole(packed.String()[:packed.Len()-20])
	assert.ErrorContains(t, err, "unexpected EOF")
}

func TestALastLineCutAnywhereIsPassedOver(t *testing.T) {
	want, _, _ := whole(january)
	for size := 1; size < strings.IndexByte(february, '\n'); size++ {
		got, warnings, err := whole(january + february[:size])
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, []string{"log:6: passed over a line that was cut short"}, warnings)
	}
}

func TestDamageIsAnErrorThatNamesItsLine(t *testing.T) {
	for rest, want := range map[string]string{
		february[:20] + "\n" + february: "log:6: the line is damaged",
		february[:20] + "\n":            "log:6: the line is damaged",
		"user,pattern":                  "log:6: the line is damaged, or is not an audit record",
		`{"topic":"md.A"}`:              `it lacks "v"`,
		`{"v":2,"time":5}`:              "log:6: the record has version 2",
	} {
		_, warnings, err := whole(january + rest)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, warnings)
	}
}

func TestDroppedRecordsAreWarnedOf(t *testing.T) {
	_, warnings, err := whole(`{"v":1,"time":"2027-01-30T09:00:00Z","event":"dropped","messages":3}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"log: the server dropped 3 records, so the figures may be too low"}, warnings)
}

func TestTextStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"ann@bank-1": "ann@bank-1", "=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@a": "'@a", "'=1": "''=1", "a; =1": "a; '=1", "\t=\x1b": "\ufffd=\ufffd",
	} {
		assert.Equal(t, want, inert(text))
	}
	got, _, err := whole(`{"v":1,"time":"2027-01-30T09:00:00Z","event":"usage","user":"=a,b","pattern":"@.>"}`)
	require.NoError(t, err)
	assert.Contains(t, got, "\n\"'=a,b\",'@.>,")
}
