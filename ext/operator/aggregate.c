/* aggregate.c: GROUP BY.
 * Out: +I, -U/+U when the result changes, and -D when a group's last row is retracted.
 * State: for each group, its number of rows, its first row's key values (with their length), and
 * the accumulators. The row to retract is computed again from the earlier entry; where that cannot
 * be done, a second map has the row as it was emitted.
 *
 * A group whose result is bad data is reported, and has no row until its result is good again. */
#include "operator/keyed.h"
#include "operator/operators.h"

enum { ACCUMULATORS_SPACE = KS_KEYED_FREE_SPACE, SHOWN_SPACE = ACCUMULATORS_SPACE + 2 };

typedef struct Aggregate {
  KsKeyed keyed;
  KsAccumulators *accumulators;
  bool always_one_row, started;
  int key_width, width;
  KsType *types;
  KsMap *shown; /* or NULL */
  KsBuffer *entry, *encoded_before, *encoded_after;
  KsValue *before, *after;
} Aggregate;

typedef struct Group {
  int64_t rows;
  KsSlice key_values, state;
} Group;

static int read_group(KsSlice entry, Group *out, KsError *err) {
  KsReader reader = ks_reader(entry);
  out->rows = ks_read_count(&reader);
  out->key_values = ks_read_sized(&reader);
  out->state = (KsSlice){reader.next, (size_t)(reader.end - reader.next)};
  return reader.failed ? ks_damaged(err) : SQLITE_OK;
}

/* Starts the entry, which the accumulators' state completes. */
static void start_entry(Aggregate *aggregate, const Group *group) {
  ks_buffer_clear(aggregate->entry);
  ks_buffer_varint(aggregate->entry, (uint64_t)group->rows);
  ks_buffer_sized(aggregate->entry, group->key_values);
}

/* Fills `row`, and `encoded` with its bytes, which stays empty when there is no row. */
static int compute(Aggregate *aggregate, KsSlice key, KsSlice entry, KsValue *row,
                   KsBuffer *encoded) {
  KsOp *op = &aggregate->keyed.op;
  ks_buffer_clear(encoded);
  if (!entry.bytes) return SQLITE_OK;
  Group group;
  KS_TRY(read_group(entry, &group, ks_op_error(op)));
  KsReader key_values = ks_reader(group.key_values);
  KS_TRY(ks_op_decode(op, &key_values, aggregate->types, aggregate->key_width, row));
  KsValue *results = row + aggregate->key_width;
  KS_TRY(ks_accumulators_results(aggregate->accumulators, key, group.state, results));
  ks_buffer_sized(encoded, group.key_values);
  ks_row_encode(encoded, results, aggregate->width - aggregate->key_width);
  return ks_buffer_check(encoded, ks_op_error(op));
}

static int emit_if_changed(Aggregate *aggregate, KsSlice before, KsSlice after) {
  if (ks_slice_equals(before, after)) return SQLITE_OK;
  return ks_op_emit_change(&aggregate->keyed.op, before.size ? aggregate->before : NULL,
                           after.size ? aggregate->after : NULL);
}

static int replace_replayed(Aggregate *aggregate, KsSlice key, KsSlice before) {
  int rc = compute(aggregate, key, before, aggregate->before, aggregate->encoded_before);
  if (rc != SQLITE_OK && rc != KS_BAD_DATA) return rc;
  return emit_if_changed(aggregate, ks_buffer_slice(aggregate->encoded_before),
                         ks_buffer_slice(aggregate->encoded_after));
}

static int replace_shown(Aggregate *aggregate, KsSlice key) {
  KsOp *op = &aggregate->keyed.op;
  KsSlot *slot;
  KS_TRY(ks_map_find(aggregate->shown, key, &slot, ks_op_error(op)));
  KsSlice before = ks_slot_value(slot), after = ks_buffer_slice(aggregate->encoded_after);
  if (before.bytes) {
    KsReader reader = ks_reader(before);
    ks_read_varint(&reader);
    KS_TRY(ks_op_decode(op, &reader, aggregate->types, aggregate->width, aggregate->before));
  }
  KS_TRY(emit_if_changed(aggregate, before, after));
  return after.size ? ks_map_set(aggregate->shown, slot, after, ks_op_error(op))
                    : ks_map_remove(aggregate->shown, slot, ks_op_error(op));
}

static int show(void *context, KsSlice key, KsSlice before, KsSlice after, KsError *err) {
  (void)err;
  Aggregate *aggregate = context;
  KsRuntime *runtime = aggregate->keyed.op.runtime;
  int rc = compute(aggregate, key, after, aggregate->after, aggregate->encoded_after);
  if (rc == KS_BAD_DATA)
    rc = runtime->reject(runtime, "compute", aggregate->after, aggregate->types,
                         aggregate->key_width);
  KS_TRY(rc);
  KS_TRY(aggregate->shown ? replace_shown(aggregate, key)
                          : replace_replayed(aggregate, key, before));
  ks_keyed_tidy(&aggregate->keyed);
  return SQLITE_OK;
}

static int forget(KsKeyed *keyed, KsSlice key) {
  Aggregate *aggregate = (Aggregate *)keyed;
  if (aggregate->shown) {
    KsSlot *slot;
    KS_TRY(ks_map_find(aggregate->shown, key, &slot, ks_op_error(&keyed->op)));
    KS_TRY(ks_map_remove(aggregate->shown, slot, ks_op_error(&keyed->op)));
  }
  return ks_accumulators_forget(aggregate->accumulators, key);
}

static int new_group(Aggregate *aggregate, const KsValue *row, Group *out) {
  KsBuffer *key_values = aggregate->encoded_before;
  ks_buffer_clear(key_values);
  KS_EACH (key, aggregate->keyed.partition) ks_row_encode(key_values, &row[key->column], 1);
  *out = (Group){0, ks_buffer_slice(key_values), ks_slice("")};
  return ks_buffer_check(key_values, ks_op_error(&aggregate->keyed.op));
}

static int apply(KsKeyed *keyed, KsSlot *slot, KsChange change, const KsValue *row) {
  Aggregate *aggregate = (Aggregate *)keyed;
  KsOp *op = &keyed->op;
  KsSlice key = ks_buffer_slice(aggregate->keyed.key), entry = ks_slot_value(slot);
  Group group;
  KS_TRY(entry.bytes ? read_group(entry, &group, ks_op_error(op))
                     : new_group(aggregate, row, &group));
  bool retracts = ks_retracts(change);
  if (retracts && !group.rows) return ks_op_unmatched(op, 0, row);
  group.rows += retracts ? -1 : 1;
  start_entry(aggregate, &group);
  if (group.rows)
    KS_TRY(ks_accumulators_update(aggregate->accumulators, key, group.state, retracts, row,
                                  aggregate->entry));
  else KS_TRY(ks_accumulators_forget(aggregate->accumulators, key));
  bool stays = group.rows || aggregate->always_one_row;
  return ks_keyed_update(&aggregate->keyed, slot, row, stays ? aggregate->entry : NULL);
}

static int aggregate_flush(KsOp *op) {
  Aggregate *aggregate = (Aggregate *)op;
  if (aggregate->always_one_row && !aggregate->started) {
    aggregate->started = true;
    KsSlot *slot;
    KS_TRY(ks_map_find(aggregate->keyed.entries, ks_slice(""), &slot, ks_op_error(op)));
    start_entry(aggregate, &(Group){0});
    if (!ks_slot_value(slot).bytes)
      KS_TRY(ks_keyed_update(&aggregate->keyed, slot, NULL, aggregate->entry));
  }
  return ks_keyed_flush(op);
}

static int open_aggregate(Aggregate *aggregate, const KsAggregateSpec *spec) {
  static const KsKeyedMethods methods = {.show = show, .forget = forget, .apply = apply};
  KsOp *op = &aggregate->keyed.op;
  aggregate->always_one_row = spec->always_one_row;
  aggregate->key_width = spec->key.count;
  aggregate->width = spec->key.count + spec->aggregates.count;
  KsType *type = aggregate->types = KS_NEW_ARRAY(op->runtime->arena, KsType, aggregate->width);
  if (!type || !(aggregate->entry = ks_op_buffer(op)) ||
      !(aggregate->encoded_before = ks_op_buffer(op)) ||
      !(aggregate->encoded_after = ks_op_buffer(op)) ||
      !(aggregate->before = ks_op_row(op, aggregate->width)) ||
      !(aggregate->after = ks_op_row(op, aggregate->width)))
    return ks_oom(ks_op_error(op));
  KS_EACH (key, spec->key) *type++ = op->input_types[0][key->column];
  KS_EACH (call, spec->aggregates) *type++ = call->type;

  KS_TRY(ks_keyed_open(&aggregate->keyed, &methods, spec->key, spec->deadline, true));
  /* The one row must not be forgotten, or the next would stand beside it. */
  if (spec->always_one_row) aggregate->keyed.expiry = (KsExpiry){0};
  KS_TRY(ks_accumulators_open(op, ACCUMULATORS_SPACE, &spec->aggregates, op->updating_input[0],
                              &aggregate->accumulators));
  if (spec->deadline >= 0 || ks_accumulators_replay(aggregate->accumulators)) return SQLITE_OK;
  return ks_op_map(op, SHOWN_SPACE, &aggregate->shown);
}

KsOp *ks_aggregate_new(const KsOp *head, const KsAggregateSpec *spec) {
  static const KsOpMethods methods = {ks_keyed_push, ks_keyed_advance, aggregate_flush};
  Aggregate *aggregate = ks_op_new(head, &methods, sizeof *aggregate);
  return aggregate && open_aggregate(aggregate, spec) == SQLITE_OK ? &aggregate->keyed.op : NULL;
}
