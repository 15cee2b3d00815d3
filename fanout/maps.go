package fanout

// setIn stores in a map that is made on first use.
func setIn[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// deleteFrom lets go of a map once it is empty, since a map never shrinks.
func deleteFrom[K comparable, V any](m *map[K]V, key K) {
	if delete(*m, key); len(*m) == 0 {
		*m = nil
	}
}
