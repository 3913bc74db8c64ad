// Package abi moves values across the component model's canonical ABI.
package abi

import (
	"bytes"
	"structs"
	"sync"
	"unsafe"
)

// Area is where a function with a large result leaves it: 32-bit words, aligned for 64-bit ones.
type Area struct {
	_     structs.HostLayout
	_     [0]uint64
	Words [14]uint32
}

// Tag is the case of the option, result or variant that starts at a word.
func (area *Area) Tag(word int) uint8 {
	return uint8(area.Words[word])
}

// Bytes copies the string or list of bytes whose address and length start at a word.
func (area *Area) Bytes(word int) []byte {
	return Copy(area.Words[word], area.Words[word+1])
}

// Copy copies bytes that the host has written.
func Copy(address, length uint32) []byte {
	return bytes.Clone(View[byte](address, length))
}

// View is a list that the host has written. It is good until Call returns.
func View[T any](address, length uint32) []T {
	if length == 0 {
		return []T{}
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, address)), length)
}

var turn sync.Mutex

// Call runs a function that copies out what the host wrote, and then frees the scratch memory.
func Call[T any](call func(*Area) T) T {
	turn.Lock()
	defer turn.Unlock()
	result := call(new(Area))
	scratch.next = scratch.start
	return result
}

// The host writes strings and lists to scratch memory, which the collector knows nothing of. A
// component may call no import while the host allocates in it, and an allocation on Go's heap
// may start or end a collection, which reads the clock: the step would trap on some large inputs.
var (
	scratch      struct{ start, next, end uintptr }
	firstScratch [192 << 10]byte
)

// The WASI adapter allocates its stack and state while the runtime starts, and keeps them.
func init() {
	scratch.start = scratch.next
}

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmexport cabi_realloc
//go:nosplit
func realloc(old, oldSize, align, size uintptr) uintptr {
	if scratch.end == 0 {
		useScratch(unsafe.Pointer(&firstScratch), uintptr(len(firstScratch)))
	}
	if size+align > scratch.end-scratch.next {
		grown := max(size+align, 2*(scratch.end-scratch.start))
		useScratch(sbrk(grown), grown)
	}
	block := (scratch.next + align - 1) &^ (align - 1)
	scratch.next = block + size
	copy(View[byte](uint32(block), uint32(size)), View[byte](uint32(old), uint32(oldSize)))
	return block
}

//go:nosplit
func useScratch(memory unsafe.Pointer, size uintptr) {
	if memory == nil {
		panic("out of memory")
	}
	scratch.start, scratch.next, scratch.end = uintptr(memory), uintptr(memory), uintptr(memory)+size
}
