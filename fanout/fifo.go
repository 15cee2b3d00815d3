package fanout

// fifo is a queue in a ring that grows as needed, and is let go when a large one empties.
type fifo[T any] struct {
	ring        []T // its length is a power of two
	head, count uint32
	keep        bool // the ring, however large
}

// smallRing is kept when empty, so that a client with a top rate does not allocate for each change.
const smallRing = 16

func (f *fifo[T]) len() int { return int(f.count) }

func (f *fifo[T]) front() *T { return &f.ring[f.head] }

func (f *fifo[T]) back() *T { return &f.ring[(f.head+f.count-1)&uint32(len(f.ring)-1)] }

func (f *fifo[T]) push(item T) {
	if f.len() == len(f.ring) {
		larger := make([]T, max(2*len(f.ring), 4))
		copy(larger[copy(larger, f.ring[f.head:]):], f.ring[:f.head])
		f.ring, f.head = larger, 0
	}
	f.ring[(f.head+f.count)&uint32(len(f.ring)-1)] = item
	f.count++
}

func (f *fifo[T]) pop() (item T) {
	item, f.ring[f.head] = f.ring[f.head], item
	f.head = (f.head + 1) & uint32(len(f.ring)-1)
	if f.count--; f.count == 0 && len(f.ring) > smallRing && !f.keep {
		*f = fifo[T]{}
	}
	return item
}
