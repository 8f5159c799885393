/* json_writer.c: typed and scanned values as JSON text, spelled as Flink spells them. */
#include "core/json_writer.h"

#include "core/base64.h"
#include "core/convert.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_ESCAPE = 6 };

static bool is_control(char byte) { return (unsigned char)byte < ' '; }

/* For a quote, a backslash or a control character. Returns the end. */
static char *put_escape(char *to, char byte) {
  static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                 ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
  unsigned code = (unsigned char)byte;
  *to++ = '\\';
  if (letters[code]) {
    *to++ = letters[code];
    return to;
  }
  const char unicode[] = {'u', '0', '0', (char)('0' + code / 16), "0123456789ABCDEF"[code % 16]};
  return mempcpy(to, unicode, sizeof unicode);
}

void ks_json_write_string(KsBuffer *out, KsSlice text) {
  ks_buffer_byte(out, '"');
  size_t written = 0;
  for (size_t i = 0; i < text.size; i++) {
    char byte = text.bytes[i], escape[LONGEST_ESCAPE];
    if (!is_control(byte) && byte != '"' && byte != '\\') continue;
    ks_buffer_append(out, text.bytes + written, i - written);
    ks_buffer_append(out, escape, (size_t)(put_escape(escape, byte) - escape));
    written = i + 1;
  }
  ks_buffer_append(out, text.bytes + written, text.size - written);
  ks_buffer_byte(out, '"');
}

static char *put_compact(char *to, const KsJson *json) {
  if (json->kind == KS_JSON_STRING) {
    *to++ = '"';
    if (!json->irregular) to = mempcpy(to, json->bytes, json->size);
    for (size_t i = 0; json->irregular && i < json->size; i++) {
      if (is_control(json->bytes[i])) to = put_escape(to, json->bytes[i]);
      else *to++ = json->bytes[i];
    }
    *to++ = '"';
    return to;
  }
  if (!ks_json_is_nested(json)) return mempcpy(to, json->bytes, json->size);
  bool is_object = json->kind == KS_JSON_OBJECT;
  size_t index = 0;
  *to++ = is_object ? '{' : '[';
  KS_JSON_EACH_ELEMENT (entry, json) {
    if (index) *to++ = is_object && index % 2 ? ':' : ',';
    to = put_compact(to, entry);
    index++;
  }
  *to++ = is_object ? '}' : ']';
  return to;
}

bool ks_json_compact(KsArena *arena, const KsJson *json, KsSlice *out) {
  *out = ks_json_text(json);
  if (json->kind < KS_JSON_STRING || (ks_json_is_nested(json) && !json->irregular)) return true;
  /* A separator stands before each entry but the first of all and the first in each nest. */
  size_t size = json->extent - 1U, controls = 0;
  for (const KsJson *entry = json; entry != ks_json_after(json); entry++) {
    if (ks_json_is_nested(entry)) size += entry->extent > 1 ? 1 : 2;
    else size += entry->size + (entry->kind == KS_JSON_STRING ? 2U : 0U);
    for (size_t i = 0; entry->kind == KS_JSON_STRING && entry->irregular && i < entry->size; i++)
      controls += is_control(entry->bytes[i]);
  }
  if (size == json->size && !controls) return true;
  char *bytes = ks_arena_alloc(arena, size + controls * LONGEST_ESCAPE);
  if (!bytes) return false;
  *out = (KsSlice){bytes, (size_t)(put_compact(bytes, json) - bytes)};
  return true;
}

static void insert_bytes(KsBuffer *out, size_t at, const char *bytes, size_t size) {
  if (!ks_buffer_reserve(out, size)) return;
  memmove(out->bytes + at + size, out->bytes + at, out->size - at);
  memcpy(out->bytes + at, bytes, size);
  out->size += size;
}

/* Held within a range that no sum with a count of digits can overflow. */
static int64_t read_exponent(const char *at, const char *end) {
  bool negative = *at == '-';
  int64_t exponent = 0;
  for (; at < end && exponent < INT64_MAX / 100; at++)
    if (*at >= '0') exponent = exponent * 10 + (*at - '0');
  return negative ? -exponent : exponent;
}

/* The digits from `start` on, times ten to the -scale, by the rule of BigDecimal.toString. */
static void place_point(KsBuffer *out, size_t start, int64_t scale) {
  if (out->failed) return;
  int64_t count = (int64_t)(out->size - start), exponent = count - 1 - scale;
  if (scale < 0 || exponent < -6) {
    if (count > 1) insert_bytes(out, start + 1, ".", 1);
    ks_buffer_printf(out, "E%+" PRId64, exponent);
  } else if (scale >= count) {
    insert_bytes(out, start, "0.00000", (size_t)(2 + scale - count));
  } else if (scale > 0) {
    insert_bytes(out, out->size - (size_t)scale, ".", 1);
  }
}

void ks_json_write_number(KsBuffer *out, KsSlice number) {
  const char *at = number.bytes, *end = at + number.size;
  size_t start = out->size;
  int64_t scale = 0;
  bool in_fraction = false;
  for (; at < end && (*at | 0x20) != 'e'; at++) {
    if (*at == '.') in_fraction = true;
    else scale += in_fraction;
    if (*at > '0' || (*at == '0' && out->size > start)) ks_buffer_byte(out, *at);
  }
  bool is_zero = out->size == start;
  if (is_zero) ks_buffer_byte(out, '0');
  place_point(out, start, at < end ? scale - read_exponent(at + 1, end) : scale);
  if (number.bytes[0] == '-' && !is_zero) insert_bytes(out, start, "-", 1);
}

/* Drops the zeros that end a fraction, and then a bare point. */
static void trim_fraction(KsBuffer *out, size_t start) {
  if (out->failed || !memchr(out->bytes + start, '.', out->size - start)) return;
  while (out->bytes[out->size - 1] == '0') out->size--;
  if (out->bytes[out->size - 1] == '.') out->size--;
}

void ks_write_wire_decimal(KsBuffer *out, const KsValue *value, KsJsonDecimals spelling) {
  KsInt128 unscaled = value->unscaled;
  int scale = value->scale;
  size_t start = out->size;
  if (spelling != KS_JSON_DECIMALS_SCIENTIFIC || unscaled == 0) {
    ks_write_value(out, value, ks_type_decimal(KS_MAX_DECIMAL_DIGITS, scale), NULL);
    if (spelling != KS_JSON_DECIMALS_EXACT) trim_fraction(out, start);
    return;
  }
  KsValue digits = ks_decimal(unscaled, 0);
  ks_write_value(out, &digits, ks_type_decimal(KS_MAX_DECIMAL_DIGITS, 0), NULL);
  for (; !out->failed && out->bytes[out->size - 1] == '0'; scale--) out->size--;
  place_point(out, start + (unscaled < 0), scale);
}

void ks_write_wire_time(KsBuffer *out, const KsValue *value, KsType type, bool iso) {
  size_t start = out->size;
  type.precision = type.id == KS_TYPE_TIME ? 3 : 9;
  ks_write_value(out, value, type, NULL);
  trim_fraction(out, start);
  char *space = iso && !out->failed ? memchr(out->bytes + start, ' ', out->size - start) : NULL;
  if (space) *space = 'T';
  if (type.id == KS_TYPE_TIMESTAMP_LTZ) ks_buffer_byte(out, 'Z');
}

static void write_real(KsBuffer *out, const KsValue *value, KsType type) {
  bool quoted = !isfinite(value->real);
  if (quoted) ks_buffer_byte(out, '"');
  ks_write_value(out, value, ks_type_is_real(type) ? type : ks_type(KS_TYPE_DOUBLE), NULL);
  if (quoted) ks_buffer_byte(out, '"');
}

static void write_array(KsBuffer *out, const KsValue *array, KsType type,
                        const KsJsonStyle *style) {
  ks_buffer_byte(out, '[');
  for (size_t i = 0; i < array->list.count; i++) {
    if (i) ks_buffer_byte(out, ',');
    ks_json_write_value(out, &array->list.items[i], type.fields[0].type, style);
  }
  ks_buffer_byte(out, ']');
}

static void write_key(KsBuffer *out, const KsValue *key, KsType type, const KsJsonStyle *style) {
  if (key->kind == KS_NULL || key->kind == KS_TEXT) {
    const char *null_key = style->null_key ? style->null_key : "null";
    ks_json_write_string(out, key->kind == KS_TEXT ? key->text : ks_slice(null_key));
    return;
  }
  KsBuffer text = {0};
  ks_write_value(&text, key, type, NULL);
  ks_json_write_string(out, ks_buffer_slice(&text));
  out->failed |= text.failed;
  ks_buffer_free(&text);
}

static void write_object(KsBuffer *out, const KsValue *object, KsType type,
                         const KsJsonStyle *style) {
  bool is_map = type.id == KS_TYPE_MAP;
  ks_buffer_byte(out, '{');
  size_t start = out->size;
  for (size_t i = 0; i < object->list.count; i += is_map ? 2 : 1) {
    const KsValue *item = &object->list.items[i];
    if (item->kind == KS_NULL && (is_map ? style->drop_null_keys : style->omit_null_fields))
      continue;
    if (out->size > start) ks_buffer_byte(out, ',');
    if (is_map) write_key(out, item, type.fields[0].type, style);
    else ks_json_write_string(out, ks_slice(type.fields[i].name));
    ks_buffer_byte(out, ':');
    ks_json_write_value(out, item + is_map, type.fields[is_map ? 1 : i].type, style);
  }
  ks_buffer_byte(out, '}');
}

void ks_json_write_value(KsBuffer *out, const KsValue *value, KsType type,
                         const KsJsonStyle *style) {
  static const KsJsonStyle plain = {0};
  if (!style) style = &plain;
  if (value->kind == KS_NULL) {
    ks_buffer_puts(out, "null");
  } else if (value->kind == KS_TEXT) {
    ks_json_write_string(out, value->text);
  } else if (value->kind == KS_REAL) {
    write_real(out, value, type);
  } else if (value->kind == KS_DECIMAL) {
    ks_write_wire_decimal(out, value, style->decimals);
  } else if (type.id == KS_TYPE_ARRAY) {
    write_array(out, value, type, style);
  } else if (value->kind == KS_ITEMS) {
    write_object(out, value, type, style);
  } else if (type.id == KS_TYPE_BOOLEAN) {
    ks_buffer_puts(out, value->integer ? "true" : "false");
  } else if (value->kind == KS_BLOB || ks_type_is_temporal(type)) {
    ks_buffer_byte(out, '"');
    if (value->kind == KS_BLOB) ks_base64_write(out, value->text);
    else ks_write_wire_time(out, value, type, style->iso_timestamps);
    ks_buffer_byte(out, '"');
  } else {
    ks_write_value(out, value, ks_type(KS_TYPE_BIGINT), NULL);
  }
}
