package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"
)

// contentPolicy lets a page load its own files and connect to its own server, and nothing else.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

const plainText = "text/plain; charset=utf-8"

func serveFile(conn io.Writer, request *http.Request, files fs.FS) error {
	status, kind, body := findFile(request, files)
	if err := respond(conn, request, status, kind, body); err != nil {
		return err
	}
	return errServed
}

func findFile(request *http.Request, files fs.FS) (status int, kind string, body []byte) {
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		return http.StatusMethodNotAllowed, plainText, []byte("only GET and HEAD are served\n")
	}
	if name := cmp.Or(strings.TrimPrefix(request.URL.Path, "/"), "index.html"); files != nil {
		if body, err := fs.ReadFile(files, name); err == nil { // no name that leads outside is valid
			return http.StatusOK, cmp.Or(mime.TypeByExtension(path.Ext(name)), plainText), body
		}
	}
	return http.StatusNotFound, plainText, []byte("no such file\n")
}

// refuseRequest tells the client why, and returns that.
func refuseRequest(conn io.Writer, status int, why *Refusal) error {
	_ = respond(conn, nil, status, plainText, []byte(why.Text+"\n")) // it is refused in any case
	return why
}

// respond sends a connection's only response. One that was kept open would hold the place of a client.
func respond(conn io.Writer, request *http.Request, status int, kind string, body []byte) error {
	response := http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Request: request, Close: true,
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
		Header: http.Header{
			"Content-Type": {kind}, "Content-Security-Policy": {contentPolicy}, "X-Content-Type-Options": {"nosniff"},
			"Referrer-Policy": {"no-referrer"}, "Cache-Control": {"no-cache"}, "Allow": {"GET, HEAD"},
		},
	}
	buffered := bufio.NewWriter(conn)
	return cmp.Or(response.Write(buffered), buffered.Flush())
}
