// What the SDK's files share. Steps do not include this.
#ifndef WASMSTEP_INTERNAL_H
#define WASMSTEP_INTERNAL_H

#include <stdarg.h>
#include <string.h>

#include "wasmstep.h"

#define IMPORT(module, name) __attribute__((import_module(module), import_name(name))) extern

// A string or a list of bytes, as the component model's canonical ABI lays it out.
typedef struct {
  char *bytes;
  size_t length;
} span;

// Makes a C string of what the host wrote. cabi_realloc leaves room for the NUL.
static inline char *terminated(span text) {
  if (text.length == 0) return strdup("");
  text.bytes[text.length] = '\0';
  return text.bytes;
}

// Text that grows. It ends with a NUL once anything, even nothing, has been appended.
typedef struct {
  char *bytes;
  size_t length, capacity;
} buffer;

void ws_append(buffer *to, const char *bytes, size_t length);

// As realloc, but traps when the step's memory limit is reached.
void *ws_resize(void *block, size_t size);

char *ws_format_list(const char *format, va_list arguments);

#endif
