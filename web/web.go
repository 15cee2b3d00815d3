// Package web holds the price board and the JavaScript client, for a server to hand to browsers.
package web

import (
	"embed"
	"io/fs"
)

//go:embed index.html board client
var files embed.FS

// Files has the board at index.html, and the client at client/index.js.
var Files fs.FS = files
