// Command bench measures Spillway beside nats-server, Redis and Centrifugo, and says which targets for speed are met.
//
//	go run ./bench                                 # everything, as Markdown
//	go run ./bench -loads 'desk*' -runs 1          # some loads
//	go run ./bench -loads desk -systems spillway -duration 5s -profile bin/profiles
//
// # Method
//
// Everything runs in a new network namespace that has only loopback. Each trial
// has a new server pinned to one core, and a new generator, which is the publisher
// and all clients, pinned to another. The systems take turns, and each figure is
// the median of the runs. Spillway is fed through its bus by the public publisher.
//
// All systems get the same topics in the same order, with one subscription per client
// and topic. Bodies are 100 bytes, or updates that change every field, which the peers
// carry as ready-made JSON that is never decoded, while Spillway's libraries encode and
// decode each field; one more NATS row on the bus loads does decode.
// Unless a load says otherwise, clients are thin:
// one epoll loop that finds the frames and reads a stamp from each.
//
// Only what a client received counts. The stamp has a sequence per topic, and a trial fails
// if a client misses a message or gets one out of order. A throughput load keeps a fixed
// number of deliveries in flight, and is timed, after a warm-up, from its first message to
// its last delivery. A paced load stamps the time at which a message was due, so a delay
// to the publisher counts as latency; it "falls behind" if deliveries still come half a
// second after its end, and its percentiles then leave out the worst. If the generator used
// over 90% of its core, a rate is a lower bound and a latency may be partly the generator's.
//
// The peers' publisher is one pipelined connection. On the desk load Redis is also fed in
// transactions, which makes it several times faster; that ratio has a row of its own.
//
// Over TLS and WebSocket every system's clients use the same code for those layers, and so does
// a peer's publisher. Centrifugo speaks protobuf, and names channels by number.
//
// Spillway's bus has no server, so its subscriber has the servers' core. NATS is run both with
// its server alone on that core and with nothing pinned, and the better figure counts.
//
// # Links
//
// The link loads have two sites on loopback: two buses with a gateway each, or a NATS hub and a leaf.
// Both servers share one core, and the publisher and the subscriber the other. Both systems also run
// unpinned and with a core for each site; NATS's best figure counts, against Spillway's first.
// Unless a load compresses, NATS has that off, which is its fastest, and a gateway has its default.
// Bytes are the kernel's count of TCP payload, both ways. These loads need ss, and the thin link ip and tc.
package main
