/* buffer.h: bytes that grow, and bytes read back. Both keep their first failure, so a run of
 * calls is checked once. A zeroed KsBuffer is empty and ready. */
#ifndef KS_CORE_BUFFER_H
#define KS_CORE_BUFFER_H

#include "core/bytes.h"
#include "core/error.h"
#include "core/memory.h"

typedef struct KsBuffer {
  char *bytes;
  size_t size, capacity;
  bool failed;
} KsBuffer;

bool ks_buffer_grow(KsBuffer *buffer, size_t more);

/* Room for `more` bytes at the end, or NULL. The caller adds what it used to `size`. */
static inline char *ks_buffer_reserve(KsBuffer *buffer, size_t more) {
  if (buffer->capacity - buffer->size <= more && !ks_buffer_grow(buffer, more)) return NULL;
  return buffer->bytes + buffer->size;
}

static inline void ks_buffer_append(KsBuffer *buffer, const void *bytes, size_t size) {
  char *end = ks_buffer_reserve(buffer, size);
  if (!end) return;
  buffer->size += size;
  ks_copy(end, bytes, size);
}

static inline void ks_buffer_byte(KsBuffer *buffer, int byte) {
  char *end = ks_buffer_reserve(buffer, 1);
  if (!end) return;
  buffer->size++;
  *end = (char)byte;
}

/* For a caller that has written up to `end` in reserved room. */
static inline void ks_buffer_commit(KsBuffer *buffer, const char *end) {
  buffer->size = (size_t)(end - buffer->bytes);
}

static inline void ks_buffer_puts(KsBuffer *buffer, const char *text) {
  ks_buffer_append(buffer, text, strlen(text));
}
static inline void ks_buffer_clear(KsBuffer *buffer) { buffer->size = 0, buffer->failed = false; }
static inline KsSlice ks_buffer_slice(const KsBuffer *buffer) {
  return (KsSlice){buffer->bytes ? buffer->bytes : "", buffer->size};
}
static inline int ks_buffer_check(const KsBuffer *buffer, KsError *err) {
  return buffer->failed ? ks_oom(err) : SQLITE_OK;
}

void ks_buffer_printf(KsBuffer *buffer, const char *format, ...) KS_PRINTF(2, 3);
/* `text` between two `quote` characters, those inside it doubled. */
void ks_buffer_quoted(KsBuffer *buffer, KsSlice text, char quote);

enum { KS_VARINT_BYTES = 10 }; /* at most */

/* Seven bits a byte, lowest first; the top bit says that more follow. Returns the end. */
static inline char *ks_put_varint(char *to, uint64_t number) {
  for (; number >= 0x80; number >>= 7) *to++ = (char)(number | 0x80);
  *to++ = (char)number;
  return to;
}

static inline void ks_buffer_varint(KsBuffer *buffer, uint64_t number) {
  char *end = ks_buffer_reserve(buffer, KS_VARINT_BYTES);
  if (end) ks_buffer_commit(buffer, ks_put_varint(end, number));
}

/* The length, then the bytes. */
static inline void ks_buffer_sized(KsBuffer *buffer, KsSlice slice) {
  char *end = ks_buffer_reserve(buffer, KS_VARINT_BYTES + slice.size);
  if (end)
    ks_buffer_commit(buffer, ks_copy(ks_put_varint(end, slice.size), slice.bytes, slice.size));
}

/* The contents with a NUL after them, or NULL if anything failed. */
const char *ks_buffer_text(KsBuffer *buffer);
/* The same, moved to `arena`; the buffer is freed. */
const char *ks_buffer_keep(KsBuffer *buffer, KsArena *arena);
void ks_buffer_free(KsBuffer *buffer);

/* Reading past the end sets `failed` and yields zeros and empty slices. */
typedef struct KsReader {
  const char *next, *end;
  bool failed;
} KsReader;

static inline KsReader ks_reader(KsSlice slice) {
  return (KsReader){slice.bytes, slice.bytes + slice.size, false};
}

static inline int ks_read_byte(KsReader *reader) {
  if (reader->next != reader->end) return (unsigned char)*reader->next++;
  reader->failed = true;
  return 0;
}

static inline uint64_t ks_read_varint(KsReader *reader) {
  const char *next = reader->next;
  if (__builtin_expect(next != reader->end && !(*next & 0x80), 1)) return (uint64_t)*reader->next++;
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && next != reader->end; shift += 7) {
    unsigned char byte = (unsigned char)*next++;
    number |= (uint64_t)(byte & 0x7f) << shift;
    if (byte >= 0x80) continue;
    reader->next = next;
    return number;
  }
  *reader = (KsReader){next, reader->end, true};
  return 0;
}

static inline KsSlice ks_read_bytes(KsReader *reader, size_t size) {
  if (size > (size_t)(reader->end - reader->next)) {
    reader->failed = true;
    reader->next = reader->end;
    return (KsSlice){"", 0};
  }
  reader->next += size;
  return (KsSlice){reader->next - size, size};
}

static inline KsSlice ks_read_sized(KsReader *reader) {
  return ks_read_bytes(reader, ks_read_varint(reader));
}

/* SQLITE_CORRUPT_VTAB, for stored bytes that make no sense. */
int ks_damaged(KsError *err);
static inline int ks_reader_check(const KsReader *reader, KsError *err) {
  return reader->failed ? ks_damaged(err) : SQLITE_OK;
}

#endif
