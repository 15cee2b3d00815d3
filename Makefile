# `make test` needs only Go. `make interop` also needs Linux, root, /dev/net/tun, tshark, nft, ip, tc, openssl, node and the tapes.

TAPES    ?= ../shared/data/tape
FUZZTIME ?= 10s
race      = $(if $(RACE),-race)

.PHONY: build test interop lint fuzz bench

# The programs, into bin/.
build:
	go build -trimpath -o bin/ ./cmd/...

include web.mk

# RACE=1 adds the race detector.
test:
	go test $(race) ./...

# The packages that have tests with the interop tag, one at a time, since these tests load the machine.
interop:
	SPILLWAY_TAPES=$(abspath $(TAPES)) go test $(race) -tags interop -count 1 -p 1 \
		$$(grep -rl --include '*_test.go' '^//go:build.*interop' . | xargs -n 1 dirname | sort -u)

lint:
	golangci-lint run ./...
	GOOS=darwin go vet ./...
	GOOS=windows go vet ./client/... ./cmd/spillway/...

# Every fuzz target in turn, for FUZZTIME each.
fuzz:
	@grep -ro --include '*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$(dirname $$file)"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s $$(dirname $$file) || exit 1; \
	done

# ARGS goes to the benchmark; see `go run ./bench -help`. Without it the JavaScript client is timed too.
bench:
	go run ./bench $(ARGS)
	$(if $(ARGS),,$(MAKE) web-bench)
