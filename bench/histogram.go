//go:build linux

package main

import (
	"math"
	"math/bits"
	"time"
)

// precisionBits gives 128 buckets to each doubling, so a percentile is at most 0.8% too high.
const precisionBits = 7

// histogram counts durations in buckets of equal relative width.
type histogram struct {
	counts [64 << precisionBits]uint64
}

func (h *histogram) add(d time.Duration) {
	nanos := uint64(max(d, 0))
	shift := bits.Len64(nanos >> (precisionBits + 1))
	h.counts[shift<<precisionBits+int(nanos>>shift)]++
}

// percentile returns the top of the bucket that holds it, or 0 if nothing was added.
func (h *histogram) percentile(percent float64) time.Duration {
	var total, seen uint64
	for _, count := range &h.counts {
		total += count
	}
	rank := uint64(math.Ceil(float64(total) * percent / 100))
	for bucket, count := range &h.counts {
		if seen += count; seen >= rank {
			shift := max(bucket>>precisionBits-1, 0)
			return time.Duration((bucket-shift<<precisionBits+1)<<shift - 1)
		}
	}
	return 0
}
