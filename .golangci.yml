version: "2"
run:
  build-tags: [interop]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, modernize, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    depguard:
      rules:
        message-stands-alone:
          files: ["**/message/**", "!$test"]
          allow: [$gostd, github.com/go-json-experiment/json, github.com/spillway/spillway/message]
        machines-do-no-io:
          files: ["**/fanout/*.go", "**/internal/cache/**", "**/internal/stream/**", "**/internal/table/**", "**/wan/*.go", "!**/cmd/**", "!$test"]
          deny:
            - { pkg: net, desc: protocol logic takes bytes and the time }
            - { pkg: github.com/panjf2000/gnet, desc: protocol logic takes bytes and the time }
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
