//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "bench: runs only on Linux, since it needs network namespaces, CPU pinning and epoll")
	os.Exit(1)
}
