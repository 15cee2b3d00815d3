package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/settings"
)

var groups = settings.Groups{{"md.opra.>"}, {"md.*.AAPL", "fx.>"}, block.Everything()}

func TestATopicGoesToTheFirstGroupThatMatches(t *testing.T) {
	for topic, want := range map[string]int{"md.opra.AAPL": 0, "md.xnas.AAPL": 1, "fx.eur": 1, "fx": 2} {
		assert.Equal(t, want, groups.Of(topic), topic)
	}
}

func TestAReceiverJoinsOnlyTheGroupsItNeeds(t *testing.T) {
	for pattern, want := range map[string][]int{
		">": {0, 1, 2}, "md.opra.AAPL": {0}, "md.*.AAPL": {0, 1}, "fx.*": {1}, "md.xnas.*": {1, 2}, "news": {2}, "_sys.>": {2},
	} {
		assert.Equal(t, want, groups.Needed([]string{pattern}), pattern)
	}
	assert.Empty(t, groups.Needed(nil))
}
