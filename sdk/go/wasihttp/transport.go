// Package wasihttp sends net/http requests over wasi:http, to what the node's allow.http grants.
//
// It is a package of its own because net/http makes a step larger and slower to start.
package wasihttp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"wasmstep"
	"wasmstep/internal/abi"
)

// Client is an http.Client that uses Transport.
var Client = &http.Client{Transport: Transport{}}

// Transport is an http.RoundTripper that holds both bodies in memory.
type Transport struct{}

const (
	otherMethod    = 9 // The case of wasi:http's `method` that holds a name.
	streamClosed   = 1 // The case of wasi:io's `stream-error` that means the end.
	mostInOneWrite = 4096
	mostInOneRead  = 1 << 20
)

// RoundTrip sends a request and reads the whole response.
func (Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	var content []byte
	if request.Body != nil {
		var err error
		content, err = io.ReadAll(request.Body)
		if err = errors.Join(err, request.Body.Close()); err != nil {
			return nil, err
		}
	}
	var response *http.Response
	err := abi.Call(func(area *abi.Area) error {
		outgoing, err := prepare(request, len(content), area)
		if err != nil {
			return wasmstep.Permanent(err)
		}
		incoming, err := exchange(outgoing, content, area)
		if err != nil {
			return err
		}
		defer dropResponse(incoming)
		response, err = receive(incoming, request, area)
		return err
	})
	return response, err
}

func prepare(request *http.Request, length int, area *abi.Area) (handle, error) {
	url := request.URL
	if url.Scheme != "http" && url.Scheme != "https" {
		return 0, errors.New("the URL must start with http:// or https://")
	}
	headers := request.Header.Clone()
	if length > 0 {
		headers.Set("Content-Length", strconv.Itoa(length))
	}
	fields := newFields()
	for name, values := range headers {
		for _, value := range values {
			if appendField(fields, name, value, area); area.Tag(0) != 0 {
				dropFields(fields)
				return 0, fmt.Errorf("the header %q is malformed or not allowed", name)
			}
		}
	}
	outgoing := newRequest(fields)
	if setMethod(outgoing, otherMethod, cmp.Or(request.Method, http.MethodGet)) ||
		setScheme(outgoing, true, url.Scheme == "https", "") ||
		setAuthority(outgoing, true, url.Host) ||
		setPath(outgoing, true, url.RequestURI()) {
		dropRequest(outgoing)
		return 0, errors.New("the method or the URL is malformed")
	}
	return outgoing, nil
}

func exchange(outgoing handle, content []byte, area *abi.Area) (handle, error) {
	body := child(requestBody, outgoing, area)
	if send(outgoing, false, 0, area); area.Tag(0) != 0 {
		err := failure(area, 2)
		finishBody(body, false, 0, area)
		return 0, err
	}
	pending := handle(area.Words[2])
	defer dropPending(pending)

	// A server may answer, or the host refuse, before the body is through. The response tells which.
	stream := child(outputStream, body, area)
	for chunk := range slices.Chunk(content, mostInOneWrite) {
		if writeStream(stream, string(chunk), area); area.Tag(0) != 0 {
			break
		}
	}
	dropOutputStream(stream)
	finishBody(body, false, 0, area)

	ready := subscribe(pending)
	block(ready)
	dropPollable(ready)
	if takeResponse(pending, area); area.Tag(4) != 0 {
		return 0, failure(area, 6)
	}
	return handle(area.Words[6]), nil
}

func receive(incoming handle, request *http.Request, area *abi.Area) (*http.Response, error) {
	headers := http.Header{}
	fields := responseFields(incoming)
	fieldEntries(fields, area)
	for _, entry := range abi.View[[4]uint32](area.Words[0], area.Words[1]) {
		headers.Add(string(abi.Copy(entry[0], entry[1])), string(abi.Copy(entry[2], entry[3])))
	}
	dropFields(fields)

	body := child(responseBody, incoming, area)
	defer dropResponseBody(body)
	stream := child(inputStream, body, area)
	defer dropInputStream(stream)
	var content bytes.Buffer
	for readStream(stream, mostInOneRead, area); area.Tag(0) == 0; readStream(stream, mostInOneRead, area) {
		content.Write(abi.View[byte](area.Words[1], area.Words[2]))
	}
	if area.Tag(1) != streamClosed {
		return nil, errors.New("the response's body was cut short")
	}

	status := int(responseStatus(incoming))
	return &http.Response{
		Status:        fmt.Sprint(status, " ", http.StatusText(status)),
		StatusCode:    status,
		Header:        headers,
		Body:          io.NopCloser(&content),
		ContentLength: int64(content.Len()),
		Request:       request,
	}, nil
}

// child takes a body or a stream out of its parent, which only fails the second time.
func child(take func(handle, *abi.Area), parent handle, area *abi.Area) handle {
	take(parent, area)
	return handle(area.Words[1])
}

// failure explains the wasi:http `error-code` that starts at a word. Its cases come in groups.
func failure(area *abi.Area, word int) error {
	switch code := area.Tag(word); {
	case code <= 5:
		return errors.New("the host was not found, or may not be reached")
	case code <= 11:
		return errors.New("the connection was refused, lost or too slow")
	case code <= 14:
		return errors.New("TLS failed")
	case code == 15:
		return wasmstep.Permanent(errors.New("not in the node's `allow.http`"))
	case code == 38 && area.Tag(word+2) != 0:
		return errors.New(string(area.Bytes(word + 3)))
	default:
		return fmt.Errorf("wasi:http error-code %d", code)
	}
}
