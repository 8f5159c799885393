/* codec.c: the row encoding.
 *
 * A value starts with a varint: its KsKind in the low three bits, and a number above them.
 *
 *   kind        number   then
 *   NULL        0
 *   INTEGER     0        a signed varint
 *   REAL        0        the double's bits, as a key integer
 *   DECIMAL     scale    two signed varints: the low 64 bits, and what they leave over
 *   TIMESTAMP   nanos    the milliseconds, as a signed varint
 *   TEXT, BLOB  length   the bytes
 *   ITEMS       count    the values */
#include "core/codec.h"

#include "core/limits.h"
#include "core/type.h"

enum { KIND_BITS = 3, NANOS_PER_MILLI = 1000000 };

static inline char *put_head(char *to, KsKind kind, uint64_t number) {
  return ks_put_varint(to, number << KIND_BITS | kind);
}

void ks_buffer_real(KsBuffer *out, double real) {
  int64_t bits;
  memcpy(&bits, &real, sizeof bits);
  ks_key_encode_integer(out, bits);
}

static inline double read_real(KsReader *reader) {
  int64_t bits = ks_key_decode_integer(reader);
  double real;
  memcpy(&real, &bits, sizeof real);
  return real;
}

double ks_read_real(KsReader *reader) { return read_real(reader); }

static void write_rare(KsBuffer *out, const KsValue *value) {
  uint64_t number = value->kind == KS_DECIMAL ? (uint64_t)value->scale
                    : value->kind == KS_ITEMS ? value->list.count
                                              : 0;
  ks_buffer_varint(out, number << KIND_BITS | value->kind);
  if (value->kind == KS_REAL) ks_buffer_real(out, value->real);
  if (value->kind == KS_DECIMAL) ks_buffer_int128(out, value->unscaled);
  if (value->kind == KS_ITEMS) ks_row_encode(out, value->list.items, (int)value->list.count);
}

void ks_row_encode(KsBuffer *out, const KsValue *row, int width) {
  for (const KsValue *value = row; width > 0; value++, width--) {
    KsKind kind = value->kind;
    size_t size = kind == KS_TEXT || kind == KS_BLOB ? value->text.size : 0;
    char *to = ks_buffer_reserve(out, 2 * KS_VARINT_BYTES + size);
    if (!to) return;
    if (kind == KS_INTEGER) {
      to = ks_put_varint(put_head(to, KS_INTEGER, 0), ks_fold_sign(value->integer));
    } else if (kind == KS_TEXT || kind == KS_BLOB) {
      to = ks_copy(put_head(to, kind, size), value->text.bytes, size);
    } else if (kind == KS_TIMESTAMP) {
      to = put_head(to, KS_TIMESTAMP, (uint64_t)value->timestamp.nanos);
      to = ks_put_varint(to, ks_fold_sign(value->timestamp.millis));
    } else {
      write_rare(out, value);
      continue;
    }
    ks_buffer_commit(out, to);
  }
}

/* False when memory runs out; damage fails the reader. */
static bool read_values(KsReader *from, KsArena *arena, KsValue *value, size_t count, int depth) {
  KsReader own = *from, *reader = &own; /* which can stay in registers */
  for (; count > 0 && !reader->failed; value++, count--) {
    uint64_t head = ks_read_varint(reader), number = head >> KIND_BITS;
    switch ((KsKind)(head & ((1 << KIND_BITS) - 1))) {
    case KS_NULL: *value = ks_null(); break;
    case KS_INTEGER: *value = ks_integer(ks_read_signed(reader)); break;
    case KS_REAL: *value = ks_real(read_real(reader)); break;
    case KS_DECIMAL:
      *value = ks_decimal(ks_read_int128(reader), (int)number);
      if (number > KS_MAX_DECIMAL_DIGITS) reader->failed = true;
      break;
    case KS_TIMESTAMP:
      *value = ks_timestamp(ks_read_signed(reader), (int32_t)number);
      if (number >= NANOS_PER_MILLI) reader->failed = true;
      break;
    case KS_TEXT: *value = ks_text(ks_read_bytes(reader, number)); break;
    case KS_BLOB: *value = ks_blob(ks_read_bytes(reader, number)); break;
    case KS_ITEMS: {
      if (number > (size_t)(reader->end - reader->next) || depth > KS_MAX_JSON_DEPTH) {
        reader->failed = true;
        break;
      }
      KsValue *items = ks_arena_alloc(arena, number * sizeof *items);
      *from = own;
      if (!items || !read_values(from, arena, items, number, depth + 1)) return false;
      own = *from;
      *value = ks_list(items, number);
      break;
    }
    }
  }
  *from = own;
  return true;
}

int ks_row_decode(KsReader *reader, KsArena *arena, KsValue *row, int width, KsError *err) {
  if (!read_values(reader, arena, row, (size_t)width, 0)) return ks_oom(err);
  return ks_reader_check(reader, err);
}
