package wasihttp

import "wasmstep/internal/abi"

// handle stands for a resource of the host's.
type handle uint32

//go:wasmimport wasi:http/types@0.2.0 [constructor]fields
func newFields() handle

//go:wasmimport wasi:http/types@0.2.0 [method]fields.append
func appendField(fields handle, name, value string, area *abi.Area)

//go:wasmimport wasi:http/types@0.2.0 [method]fields.entries
func fieldEntries(fields handle, area *abi.Area)

//go:wasmimport wasi:http/types@0.2.0 [constructor]outgoing-request
func newRequest(fields handle) handle

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-method
func setMethod(request handle, kind uint32, name string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-scheme
func setScheme(request handle, some, https bool, other string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-authority
func setAuthority(request handle, some bool, authority string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-path-with-query
func setPath(request handle, some bool, path string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.body
func requestBody(request handle, area *abi.Area)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-body.write
func outputStream(body handle, area *abi.Area)

//go:wasmimport wasi:http/types@0.2.0 [static]outgoing-body.finish
func finishBody(body handle, some bool, trailers handle, area *abi.Area)

//go:wasmimport wasi:http/outgoing-handler@0.2.0 handle
func send(request handle, some bool, options handle, area *abi.Area)

//go:wasmimport wasi:http/types@0.2.0 [method]future-incoming-response.subscribe
func subscribe(pending handle) handle

//go:wasmimport wasi:http/types@0.2.0 [method]future-incoming-response.get
func takeResponse(pending handle, area *abi.Area)

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.status
func responseStatus(response handle) uint32

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.headers
func responseFields(response handle) handle

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.consume
func responseBody(response handle, area *abi.Area)

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-body.stream
func inputStream(body handle, area *abi.Area)

//go:wasmimport wasi:io/streams@0.2.0 [method]input-stream.blocking-read
func readStream(stream handle, most uint64, area *abi.Area)

//go:wasmimport wasi:io/streams@0.2.0 [method]output-stream.blocking-write-and-flush
func writeStream(stream handle, bytes string, area *abi.Area)

//go:wasmimport wasi:io/poll@0.2.0 [method]pollable.block
func block(pollable handle)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]fields
func dropFields(handle)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]outgoing-request
func dropRequest(handle)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]future-incoming-response
func dropPending(handle)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]incoming-response
func dropResponse(handle)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]incoming-body
func dropResponseBody(handle)

//go:wasmimport wasi:io/streams@0.2.0 [resource-drop]input-stream
func dropInputStream(handle)

//go:wasmimport wasi:io/streams@0.2.0 [resource-drop]output-stream
func dropOutputStream(handle)

//go:wasmimport wasi:io/poll@0.2.0 [resource-drop]pollable
func dropPollable(handle)
