// Package grow makes room in the large buffers that a burst fills.
package grow

// Room returns s with room for more elements. It doubles where append would add a
// quarter at a time, and so leave four times the buffer's final size as garbage.
func Room[T any](s []T, more int) []T {
	if cap(s)-len(s) >= more {
		return s
	}
	return append(make([]T, 0, max(2*cap(s), len(s)+more)), s...)
}

// Warm clears a buffer that has long been unused, to its capacity. That brings it into the
// processor's cache at the speed of memory, where small appends would wait for each line in turn.
func Warm(buffer []byte) { clear(buffer[:cap(buffer)]) }
