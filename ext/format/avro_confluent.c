/* avro_confluent.c: the avro-confluent format, for reading. A message is a zero byte, the id of
 * its writer's schema in four bytes, highest first, and one Avro record. Each schema is fetched
 * once. Fields match columns by name, so schemas may add, drop and reorder them. */
#include "core/json_value.h"
#include "format/avro.h"
#include "format/row_format.h"
#include "format/schema_registry.h"

#include <inttypes.h>

enum { HEADER_BYTES = 5, BASE_VALUES = 10000, VALUES_PER_BYTE = 4 };

typedef struct Writer {
  uint32_t id;
  KsArena arena;
  KsAvroPlan plan;
  KS_LIST(struct Default) defaults; /* for columns that this schema lacks */
  struct Writer *next;
} Writer;

typedef struct Default {
  int field;
  KsValue value;
} Default;

typedef struct Confluent {
  KsRowFormat base;
  KsRegistry *registry;
  KsType read_type;            /* the ROW, with no names for the unused fields */
  const KsJson *reader_fields; /* of the `schema` option, or NULL */
  Writer *writers;             /* the latest used is first */
  KsBuffer text;
} Confluent;

static void free_writer(Writer *writer) {
  ks_arena_free(&writer->arena);
  sqlite3_free(writer);
}

static void free_confluent(void *object) {
  Confluent *confluent = object;
  for (Writer *writer = confluent->writers, *next; writer; writer = next) {
    next = writer->next;
    free_writer(writer);
  }
  ks_buffer_free(&confluent->text);
}

static bool has_field(const KsAvroSchema *schema, KsSlice name) {
  for (int i = 0; i < schema->count; i++) {
    if (schema->kind == AVRO_UNION && has_field(schema->parts[i], name)) return true;
    if (schema->kind == AVRO_RECORD && ks_slice_equals(ks_slice(schema->names[i]), name))
      return true;
  }
  return false;
}

static int add_default(const Confluent *confluent, const KsJson *declared, Writer *writer,
                       KsError *err) {
  KsArena *arena = &writer->arena;
  const KsJson *name = ks_json_member(arena, declared, ks_slice("name"));
  const KsJson *json = ks_json_member(arena, declared, ks_slice("default"));
  if (!name || !json || has_field(writer->plan.schema, ks_json_text(name))) return SQLITE_OK;
  for (int i = 0; i < confluent->read_type.field_count; i++) {
    const KsField *field = &confluent->read_type.fields[i];
    if (!ks_slice_equals(ks_slice(field->name), ks_json_text(name))) continue;
    KsJsonShape *shape = ks_json_shape(arena, field->type);
    Default fallback = {.field = i};
    if (!shape) return ks_oom(err);
    if (ks_json_read(&(KsJsonReader){.scratch = arena, .err = err}, shape, json, &fallback.value))
      return ks_error_context(err, "the default of field %s", field->name);
    if (!KS_PUSH(arena, &writer->defaults, fallback)) return ks_oom(err);
  }
  return SQLITE_OK;
}

static int load_writer(Confluent *confluent, KsArena *scratch, Writer *writer, KsError *err) {
  KsSlice text;
  KS_TRY(ks_registry_fetch(confluent->registry, writer->id, scratch, &text, err));
  if (ks_avro_schema_parse(&writer->arena, text, &writer->plan.schema, err) != SQLITE_OK)
    return ks_error_context(err, "schema %" PRIu32, writer->id);
  writer->plan.type = &confluent->read_type;
  if (!confluent->reader_fields) return SQLITE_OK;
  KS_JSON_EACH_ELEMENT (field, confluent->reader_fields)
    KS_TRY(add_default(confluent, field, writer, err));
  return SQLITE_OK;
}

/* Puts the writer of that id first. */
static int use_writer(Confluent *confluent, uint32_t id, KsArena *scratch, KsError *err) {
  Writer **link = &confluent->writers;
  while (*link && (*link)->id != id) link = &(*link)->next;
  Writer *writer = *link;
  if (writer) {
    *link = writer->next;
  } else {
    writer = ks_zalloc(sizeof *writer);
    if (!writer) return ks_oom(err);
    writer->id = id;
    if (load_writer(confluent, scratch, writer, err) != SQLITE_OK) {
      free_writer(writer);
      return err->code;
    }
  }
  writer->next = confluent->writers;
  confluent->writers = writer;
  return SQLITE_OK;
}

static int read_message(KsRowFormat *base, KsSlice message, KsMessageRows *rows, KsError *err) {
  Confluent *confluent = (Confluent *)base;
  if (message.size < HEADER_BYTES || message.bytes[0] != 0)
    return ks_bad_data(err, "'%s' does not start with Confluent's zero byte and schema id",
                       ks_excerpt(message).text);
  KsAvroReader reader = {.bytes = ks_reader(message),
                         .scratch = rows->receiver->scratch,
                         .text = &confluent->text,
                         .err = err,
                         .values_left = BASE_VALUES + VALUES_PER_BYTE * (int64_t)message.size};
  uint32_t id = 0;
  for (int i = 0; i < HEADER_BYTES; i++) id = id << 8 | (uint32_t)ks_read_byte(&reader.bytes);
  KS_TRY(use_writer(confluent, id, reader.scratch, err));
  Writer *writer = confluent->writers;
  reader.plans = &writer->arena;
  KsValue row;
  KS_TRY(ks_avro_read(&reader, &writer->plan, &row));
  if (reader.bytes.next != reader.bytes.end)
    return ks_bad_data(err, "damaged Avro data: bytes are left over after the record");
  if (row.kind == KS_NULL) return SQLITE_OK;
  KsValue *fields = (KsValue *)row.list.items;
  KS_EACH (fallback, writer->defaults) fields[fallback->field] = fallback->value;
  return ks_rows_add(rows, KS_INSERT, fields, err);
}

static int read_reader_schema(KsArena *arena, const KsOption *option, Confluent *confluent,
                              KsError *err) {
  if (!option) return SQLITE_OK;
  const KsJson *json = NULL;
  ks_json_scan(arena, ks_slice(option->value), &json, err);
  const KsJson *fields = ks_json_member(arena, json, ks_slice("fields"));
  if (arena->failed) return ks_oom(err);
  if (!fields || fields->kind != KS_JSON_ARRAY)
    return ks_fail_at(err, option->at, "'%s' must be the JSON schema of an Avro record",
                      option->name);
  confluent->reader_fields = fields;
  return SQLITE_OK;
}

int ks_avro_confluent_open(KsArena *arena, const KsFormatSpec *spec, KsFormat **out, KsError *err) {
  static const char *const options[] = {"schema", "subject", "schema-registry.subject", NULL};
  KS_TRY(ks_format_check_options(arena, spec, ks_registry_options, options, err));
  Confluent *confluent = KS_NEW(arena, Confluent);
  KsField *read_fields = KS_NEW_ARRAY(arena, KsField, spec->field_count);
  if (!confluent || !read_fields || !ks_arena_own(arena, free_confluent, confluent))
    return ks_oom(err);
  KS_TRY(ks_row_format_init(arena, spec, &confluent->base, err));
  confluent->base.read = read_message;
  confluent->base.methods.asks_server = true;
  for (int i = 0; i < spec->field_count; i++)
    read_fields[i] =
        (KsField){spec->fields[i].unused ? "" : spec->fields[i].name, spec->fields[i].type};
  confluent->read_type = confluent->base.row_type;
  confluent->read_type.fields = read_fields;
  *out = &confluent->base.methods;
  KS_TRY(read_reader_schema(
      arena, ks_option_find(spec->options, ks_format_option(spec, "schema").name), confluent, err));
  return ks_registry_open(arena, spec, &confluent->registry, err);
}
