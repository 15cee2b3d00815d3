# The JavaScript client and the price board. These need Node 20.19 or later, and web-test also Go, Chromium, openssl and the tapes.

TAPES ?= ../shared/data/tape

.PHONY: web-deps web-lint web-test web-bench

web-deps: web/node_modules/.package-lock.json

web/node_modules/.package-lock.json: web/package-lock.json
	cd web && npm ci --no-audit --no-fund --ignore-scripts

web-lint: web-deps
	cd web && npm run --silent lint

# One file at a time, since some of them measure the browser.
web-test: web-deps
	cd web && SPILLWAY_TAPES=$(abspath $(TAPES)) node --test --test-concurrency=1 --test-reporter=spec test/*.test.js

web-bench:
	cd web && SPILLWAY_TAPES=$(abspath $(TAPES)) node bench.js
