/* json_value.h: JSON to typed values, by the rules of Flink's json format.
 *
 * Quoted scalars convert, and an empty string is NULL for a type that is not text. Anything read
 * as text is its JSON, less white space. Bytes are base64. ANY takes the JSON's own kind. Members
 * match by exact name, and the last duplicate wins. A TIMESTAMP_LTZ with no offset is in UTC. */
#ifndef KS_CORE_JSON_VALUE_H
#define KS_CORE_JSON_VALUE_H

#include "core/convert.h"
#include "core/json_scanner.h"
#include "core/type.h"
#include "core/value.h"

/* A whole JSON text as `type`, nested or not. The value lives in `scratch` and borrows `text`. */
int ks_json_parse_value(KsArena *scratch, KsSlice text, KsType type, KsValue *out, KsError *err);

/* A type made ready to read many values. It learns the order in which members arrive. */
typedef struct KsJsonShape KsJsonShape;

/* NULL when memory runs out. */
KsJsonShape *ks_json_shape(KsArena *arena, KsType type);
/* That field of a ROW is left NULL, whatever it holds. */
void ks_json_shape_skip(KsJsonShape *row, int field);

typedef struct KsJsonReader {
  KsArena *scratch;
  KsError *err;
  bool require_fields; /* a ROW's missing member is bad data */
  /* If set, a field that cannot be read becomes NULL, and this is told while `err` says why. */
  int (*tolerate)(void *context, KsError *err);
  void *context;
  const KsJson *given_as_text; /* out: the last array or object that was, as it stands */
} KsJsonReader;

/* A value that does not fit is KS_BAD_DATA, naming the field, the value and the cause. */
int ks_json_read(KsJsonReader *reader, KsJsonShape *shape, const KsJson *json, KsValue *out);
/* An object as the fields of a ROW. One that has no member takes its value from `missing`, or is
 * NULL without that. */
int ks_json_read_row(KsJsonReader *reader, KsJsonShape *row, const KsJson *json,
                     const KsValue *missing, KsValue *fields);
/* As a type that is not nested. */
int ks_json_read_scalar(KsArena *scratch, const KsJson *json, KsType type, KsValue *out,
                        KsError *err);

/* Its quick first try, which serves most values. */
static inline bool ks_json_read_usual(const KsJson *json, const KsType *type, KsValue *out) {
  if (json->kind != KS_JSON_NUMBER && (json->kind != KS_JSON_STRING || json->irregular))
    return false;
  if (!ks_type_is_text(*type)) return ks_parse_usual(ks_json_text(json), type, out);
  *out = ks_text(ks_json_text(json));
  return true;
}

/* ks_parse_value for a field of a message, of a type that is not text: blank is NULL. */
int ks_parse_field(KsSlice text, KsType type, KsValue *out, KsError *err);

#endif
