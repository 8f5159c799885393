/* raw.c: the raw format. The whole message is one value, and a tombstone is NULL. Text is in
 * raw.charset, and a number is its machine form in raw.endianness. */
#include "format/row_format.h"

#include "core/convert.h"

#include <errno.h>
#include <iconv.h>

/* No character set spends more than this on what another says in a byte. */
enum { MOST_GROWTH = 4 };

typedef struct Raw {
  KsFormat methods;
  KsFormatField field;
  size_t width; /* of a number, in bytes */
  bool little_endian;
  const char *charset;
  iconv_t decoder, encoder; /* NULL for UTF-8 */
} Raw;

typedef union Bits {
  uint64_t word;
  double real;
  uint32_t half_word;
  float single;
} Bits;

static size_t width_of(KsTypeId id) {
  switch (id) {
  case KS_TYPE_BOOLEAN:
  case KS_TYPE_TINYINT: return 1;
  case KS_TYPE_SMALLINT: return 2;
  case KS_TYPE_INT:
  case KS_TYPE_FLOAT: return 4;
  case KS_TYPE_BIGINT:
  case KS_TYPE_DOUBLE: return 8;
  default: return 0;
  }
}

static size_t shift_of(const Raw *raw, size_t byte) {
  return 8 * (raw->little_endian ? byte : raw->width - 1 - byte);
}

static size_t converted_room(KsSlice text) { return (text.size + 2) * MOST_GROWTH; }

/* `to` has converted_room. Returns the size, or -1 for a character that does not convert. */
static ptrdiff_t convert(iconv_t converter, KsSlice text, char *to) {
  char *from = (char *)text.bytes, *end = to;
  size_t room = converted_room(text);
  iconv(converter, NULL, NULL, NULL, NULL);
  if (iconv(converter, &from, &text.size, &end, &room) == (size_t)-1) return -1;
  iconv(converter, NULL, NULL, &end, &room);
  return end - to;
}

static int read_text(const Raw *raw, KsSlice message, KsArena *scratch, KsValue *out,
                     KsError *err) {
  KsSlice text = message;
  bool valid;
  if (raw->decoder) {
    char *bytes = ks_arena_alloc(scratch, converted_room(message));
    if (!bytes) return ks_oom(err);
    ptrdiff_t size = convert(raw->decoder, message, bytes);
    valid = size >= 0;
    text = (KsSlice){bytes, (size_t)size};
  } else {
    valid = ks_utf8_valid(message);
  }
  if (!valid && raw->field.type.id != KS_TYPE_ANY)
    return ks_bad_data(err, "field %s: '%s' is not %s; declare it BYTES, or set raw.charset",
                       raw->field.name, ks_excerpt(message).text, raw->charset);
  *out = valid ? ks_text(ks_without_byte_order_mark(text)) : ks_blob(message);
  return SQLITE_OK;
}

static int read_number(const Raw *raw, KsSlice message, KsValue *out, KsError *err) {
  KsType type = raw->field.type;
  if (message.size != raw->width)
    return ks_bad_data(err, "field %s: a raw %s is %zu bytes, but '%s' is %zu", raw->field.name,
                       ks_type_name(type).text, raw->width, ks_excerpt(message).text, message.size);
  uint64_t word = 0, sign = UINT64_C(1) << (8 * raw->width - 1);
  for (size_t i = 0; i < raw->width; i++)
    word |= (uint64_t)(uint8_t)message.bytes[i] << shift_of(raw, i);
  if (type.id == KS_TYPE_DOUBLE) *out = ks_real((Bits){.word = word}.real);
  else if (type.id == KS_TYPE_FLOAT) *out = ks_real((Bits){.half_word = (uint32_t)word}.single);
  else if (type.id == KS_TYPE_BOOLEAN) *out = ks_integer(word != 0);
  else *out = ks_integer((int64_t)((word ^ sign) - sign));
  return SQLITE_OK;
}

static int read_value(const Raw *raw, KsSlice message, KsArena *scratch, KsValue *out,
                      KsError *err) {
  if (!message.bytes && raw->field.type.not_null)
    return ks_bad_data(err, "field %s is declared NOT NULL, but the message is a tombstone",
                       raw->field.name);
  if (!message.bytes) *out = ks_null();
  else if (ks_type_is_binary(raw->field.type)) *out = ks_blob(message);
  else if (raw->width) return read_number(raw, message, out, err);
  else return read_text(raw, message, scratch, out, err);
  return SQLITE_OK;
}

static int decode(KsFormat *format, KsSlice message, KsRowReceiver *receiver, KsError *err) {
  const Raw *raw = (Raw *)format;
  if (!raw->field.unused)
    KS_TRY(read_value(raw, message, receiver->scratch, &receiver->row[raw->field.column], err));
  return receiver->emit(receiver, KS_INSERT, err);
}

static void write_number(const Raw *raw, const KsValue *value, KsBuffer *out) {
  uint64_t word = (uint64_t)value->integer;
  if (raw->field.type.id == KS_TYPE_DOUBLE) word = (Bits){.real = value->real}.word;
  if (raw->field.type.id == KS_TYPE_FLOAT) word = (Bits){.single = (float)value->real}.half_word;
  for (size_t i = 0; i < raw->width; i++) ks_buffer_byte(out, (uint8_t)(word >> shift_of(raw, i)));
}

static int write_converted(const Raw *raw, KsSlice text, KsBuffer *out, KsError *err) {
  char *end = ks_buffer_reserve(out, converted_room(text));
  if (!end) return ks_oom(err);
  ptrdiff_t size = convert(raw->encoder, text, end);
  if (size < 0)
    return ks_bad_data(err, "field %s: '%s' cannot be written in %s", raw->field.name,
                       ks_excerpt(text).text, raw->charset);
  out->size += (size_t)size;
  return SQLITE_OK;
}

static int encode(KsFormat *format, KsChange change, const KsValue *row, KsBuffer *out,
                  bool *is_null, KsError *err) {
  (void)change;
  const Raw *raw = (Raw *)format;
  const KsValue *value = &row[raw->field.column];
  *is_null = value->kind == KS_NULL;
  if (*is_null) return SQLITE_OK;
  if (value->kind == KS_TEXT && raw->encoder) return write_converted(raw, value->text, out, err);
  if (raw->width) write_number(raw, value, out);
  else if (value->kind == KS_TEXT || value->kind == KS_BLOB)
    ks_buffer_append(out, value->text.bytes, value->text.size);
  else ks_write_value(out, value, raw->field.type, NULL);
  return ks_buffer_check(out, err);
}

static void close_converter(void *converter) { iconv_close(converter); }

static int open_converter(KsArena *arena, const KsOption *charset, bool decoding, iconv_t *out,
                          KsError *err) {
  *out = decoding ? iconv_open("UTF-8", charset->value) : iconv_open(charset->value, "UTF-8");
  if ((intptr_t)*out != -1) return ks_arena_own(arena, close_converter, *out) ? 0 : ks_oom(err);
  if (errno == ENOMEM) return ks_oom(err);
  return ks_fail_at(err, charset->at, "'%s' names an unknown character set, '%s'", charset->name,
                    ks_excerpt(ks_slice(charset->value)).text);
}

static int read_options(KsArena *arena, const KsFormatSpec *spec, Raw *raw, KsError *err) {
  static const char *const options[] = {"charset", "endianness", NULL};
  static const char *const orders[] = {"big-endian", "little-endian", NULL};
  KS_TRY(ks_format_check_options(arena, spec, options, NULL, err));
  int order = 0;
  KS_TRY(ks_option_choice(spec->options, ks_format_option(spec, "endianness").name, orders, &order,
                          err));
  raw->little_endian = order;
  const KsOption *charset = ks_option_find(spec->options, ks_format_option(spec, "charset").name);
  raw->charset = charset ? charset->value : "UTF-8";
  if (!charset || sqlite3_stricmp(charset->value, "UTF-8") == 0) return SQLITE_OK;
  KS_TRY(open_converter(arena, charset, true, &raw->decoder, err));
  return open_converter(arena, charset, false, &raw->encoder, err);
}

int ks_raw_open(KsArena *arena, const KsFormatSpec *spec, KsFormat **out, KsError *err) {
  if (spec->field_count != 1)
    return ks_fail(err, "the raw format takes exactly one column, but there are %d",
                   spec->field_count);
  Raw *raw = KS_NEW(arena, Raw);
  if (!raw) return ks_oom(err);
  KsType type = spec->fields[0].type;
  *raw = (Raw){{.decode = decode, .encode = encode}, spec->fields[0], .width = width_of(type.id)};
  if (!raw->width && !ks_type_is_text(type) && !ks_type_is_binary(type) && type.id != KS_TYPE_ANY)
    return ks_fail(err, "column %s: the raw format cannot hold a %s", raw->field.name,
                   ks_type_name(type).text);
  *out = &raw->methods;
  return read_options(arena, spec, raw, err);
}
