/* tiers.c: ranked rows as three trees, each with the partition's key first.
 *
 *   rows    sort key, arrival              the row
 *   twins   hash of the row, sequence      nothing; for updating input
 *   sizes   sort key                       how many rows have it, as a varint; for RANK
 *
 * A row's place is its sort key and arrival: a sequence number, inverted where later rows lead.
 * `twins` lets a retraction find its row among any number of ties. A row that had no tie when it
 * came is the oldest with its sort key for as long as it lives, so it is left out, and marked by
 * an even sequence number. */
#include "operator/tiers.h"

#include "core/hash.h"

enum { ARRIVAL_BYTES = sizeof(int64_t) };

static const KsSlice nothing = {"", 0};
static const KsSlice past_all_arrivals = {"\xff\xff\xff\xff\xff\xff\xff\xff", ARRIVAL_BYTES};

static KsError *error_of(const KsTiers *tiers) { return ks_op_error(tiers->op); }

int ks_tiers_open(KsTiers *tiers, KsOp *op, int space, const KsRankSpec *spec) {
  *tiers = (KsTiers){.op = op, .spec = *spec};
  if (!(tiers->place = ks_op_buffer(op)) || !(tiers->row = ks_op_buffer(op)) ||
      !(tiers->probe = ks_op_buffer(op)) || !(tiers->size = ks_op_buffer(op)))
    return SQLITE_NOMEM;
  KS_TRY(ks_op_tree(op, space, &tiers->rows));
  if (op->updating_input[0]) KS_TRY(ks_op_tree(op, space + 1, &tiers->twins));
  if (spec->ranking == KS_RANK) KS_TRY(ks_op_tree(op, space + 2, &tiers->sizes));
  return ks_op_counter(op, space + 3, &tiers->sequence);
}

int ks_tiers_forget(KsTiers *tiers) {
  if (tiers->twins) KS_TRY(ks_tree_clear(tiers->twins, tiers->partition, error_of(tiers)));
  if (tiers->sizes) KS_TRY(ks_tree_clear(tiers->sizes, tiers->partition, error_of(tiers)));
  return ks_tree_clear(tiers->rows, tiers->partition, error_of(tiers));
}

/* Keys. */

/* The partition's key and two more parts, good until the next. */
static int make_key(KsTiers *tiers, KsSlice first, KsSlice second, KsSlice *out) {
  ks_buffer_clear(tiers->probe);
  ks_buffer_append(tiers->probe, tiers->partition.bytes, tiers->partition.size);
  ks_buffer_append(tiers->probe, first.bytes, first.size);
  ks_buffer_append(tiers->probe, second.bytes, second.size);
  *out = ks_buffer_slice(tiers->probe);
  return ks_buffer_check(tiers->probe, error_of(tiers));
}

static KsSlice sort_key_of(KsSlice place) {
  return (KsSlice){place.bytes, place.size - ARRIVAL_BYTES};
}

static KsSlice tier_of(const KsTiers *tiers, KsSlice place) {
  return !place.bytes || tiers->spec.ranking == KS_ROW_NUMBER ? place : sort_key_of(place);
}

/* The last eight bytes of a key. */
static int64_t ending_integer(KsSlice key) {
  KsReader reader = ks_reader((KsSlice){key.bytes + key.size - ARRIVAL_BYTES, ARRIVAL_BYTES});
  return ks_key_decode_integer(&reader);
}

/* From a sequence number, and back. */
static int64_t arrival_of(const KsTiers *tiers, int64_t sequence) {
  return tiers->spec.later_first ? ~sequence : sequence;
}

static int64_t picked_sequence(const KsTiers *tiers) {
  return arrival_of(tiers, ending_integer(ks_buffer_slice(tiers->place)));
}

static void set_picked_sequence(KsTiers *tiers, int64_t sequence) {
  tiers->place->size -= ARRIVAL_BYTES;
  ks_key_encode_integer(tiers->place, arrival_of(tiers, sequence));
}

/* Seeks in the partition's rows. The key that comes back is a place. */
static int seek(KsTiers *tiers, KsSeek how, KsSlice first, KsSlice second, KsEntry *out) {
  KsSlice key;
  KS_TRY(make_key(tiers, first, second, &key));
  KS_TRY(ks_tree_seek(tiers->rows, how, key, out, error_of(tiers)));
  size_t skipped = tiers->partition.size;
  if (!out->key.bytes || !ks_slice_starts_with(out->key, tiers->partition)) *out = (KsEntry){0};
  else if (out->key.size < skipped + ARRIVAL_BYTES) return ks_damaged(error_of(tiers));
  else out->key = (KsSlice){out->key.bytes + skipped, out->key.size - skipped};
  return SQLITE_OK;
}

/* The same, among the rows that tie with the picked one. */
static int seek_tie(KsTiers *tiers, KsSeek how, KsEntry *out) {
  KsSlice sort_key = sort_key_of(ks_buffer_slice(tiers->place));
  KS_TRY(seek(tiers, how, sort_key, how == KS_SEEK_LE ? past_all_arrivals : nothing, out));
  if (!ks_slice_starts_with(out->key, sort_key)) *out = (KsEntry){0};
  return SQLITE_OK;
}

static int make_twin_key(KsTiers *tiers, bool whole, KsSlice *out) {
  KS_TRY(make_key(tiers, nothing, nothing, out));
  KsSlice row = ks_buffer_slice(tiers->row);
  ks_key_encode_integer(tiers->probe, (int64_t)XXH3_64bits(row.bytes, row.size));
  if (whole) ks_key_encode_integer(tiers->probe, picked_sequence(tiers));
  *out = ks_buffer_slice(tiers->probe);
  return ks_buffer_check(tiers->probe, error_of(tiers));
}

/* Walking. */

int ks_tiers_after(KsTiers *tiers, KsSlice tier, KsSlice *out) {
  bool has_ties = tier.bytes && tiers->spec.ranking != KS_ROW_NUMBER;
  KsEntry entry;
  KS_TRY(seek(tiers, KS_SEEK_GT, tier, has_ties ? past_all_arrivals : nothing, &entry));
  *out = tier_of(tiers, entry.key);
  bool went_back = out->bytes && tier.bytes && ks_slice_compare(*out, tier) <= 0;
  return went_back ? ks_damaged(error_of(tiers)) : SQLITE_OK;
}

int ks_tiers_row_after(KsTiers *tiers, KsSlice tier, KsEntry *out) {
  return seek(tiers, KS_SEEK_GT, tier, nothing, out);
}

int ks_tiers_before(KsTiers *tiers, KsSlice tier, KsSlice *out) {
  KsEntry entry;
  KS_TRY(seek(tiers, KS_SEEK_LT, tier, nothing, &entry));
  *out = tier_of(tiers, entry.key);
  return SQLITE_OK;
}

int ks_tiers_next_row(KsTiers *tiers, KsSlice tier, KsEntry *entry) {
  if (!entry->key.bytes) KS_TRY(seek(tiers, KS_SEEK_GE, tier, nothing, entry));
  else if (tiers->spec.ranking == KS_ROW_NUMBER) *entry = (KsEntry){0};
  else KS_TRY(seek(tiers, KS_SEEK_GT, entry->key, nothing, entry));
  if (!ks_slice_starts_with(entry->key, tier)) *entry = (KsEntry){0};
  return SQLITE_OK;
}

int ks_tiers_weight(KsTiers *tiers, KsSlice tier, int64_t *out) {
  *out = 1;
  if (!tiers->sizes) return SQLITE_OK;
  KsSlice key;
  KsEntry entry;
  KS_TRY(make_key(tiers, tier, nothing, &key));
  KS_TRY(ks_tree_seek(tiers->sizes, KS_SEEK_EQ, key, &entry, error_of(tiers)));
  KsReader reader = ks_reader(entry.key.bytes ? entry.value : nothing);
  *out = ks_read_count(&reader);
  return entry.key.bytes ? ks_reader_check(&reader, error_of(tiers)) : SQLITE_OK;
}

/* Adding and removing. */

int ks_tiers_pick_new(KsTiers *tiers, const KsValue *row, KsSlice *tier) {
  KS_TRY(ks_op_encode_key(tiers->op, tiers->place, &tiers->spec.order, row));
  ks_key_encode_integer(tiers->place,
                        arrival_of(tiers, (int64_t)((uint64_t)*tiers->sequence << 1)));
  KS_TRY(ks_buffer_check(tiers->place, error_of(tiers)));
  *tier = tier_of(tiers, ks_buffer_slice(tiers->place));
  tiers->picked = row;
  return SQLITE_OK;
}

static int pick_twin(KsTiers *tiers, bool *found) {
  KsSlice prefix;
  KsEntry twin, stored;
  KS_TRY(make_twin_key(tiers, false, &prefix));
  KS_TRY(ks_tree_first(tiers->twins, prefix, &twin, error_of(tiers)));
  while (twin.key.bytes) {
    set_picked_sequence(tiers, ending_integer(twin.key));
    KS_TRY(seek(tiers, KS_SEEK_EQ, ks_buffer_slice(tiers->place), nothing, &stored));
    if (stored.key.bytes && ks_slice_equals(stored.value, ks_buffer_slice(tiers->row))) break;
    prefix.bytes = twin.key.bytes;
    KS_TRY(ks_tree_next(tiers->twins, prefix, &twin, error_of(tiers)));
  }
  *found = twin.key.bytes != NULL;
  return SQLITE_OK;
}

int ks_tiers_pick_stored(KsTiers *tiers, const KsValue *row, KsSlice *tier) {
  KS_TRY(ks_tiers_pick_new(tiers, row, tier));
  KS_TRY(ks_op_encode_row(tiers->op, tiers->row, row));
  KsEntry oldest;
  KS_TRY(seek_tie(tiers, tiers->spec.later_first ? KS_SEEK_LE : KS_SEEK_GE, &oldest));
  bool found = oldest.key.bytes && ks_slice_equals(oldest.value, ks_buffer_slice(tiers->row));
  if (found) set_picked_sequence(tiers, arrival_of(tiers, ending_integer(oldest.key)));
  else if (oldest.key.bytes && tiers->twins) KS_TRY(pick_twin(tiers, &found));
  if (!found) *tier = (KsSlice){0};
  return SQLITE_OK;
}

int ks_tiers_is_alone(KsTiers *tiers, bool *out) {
  *out = true;
  if (tiers->spec.ranking == KS_ROW_NUMBER) return SQLITE_OK;
  KsEntry first, last;
  KS_TRY(seek_tie(tiers, KS_SEEK_GE, &first));
  KS_TRY(seek_tie(tiers, KS_SEEK_LE, &last));
  *out = first.key.bytes == last.key.bytes;
  return SQLITE_OK;
}

static int resize_picked_tier(KsTiers *tiers, int added) {
  if (!tiers->sizes) return SQLITE_OK;
  KsSlice tier = sort_key_of(ks_buffer_slice(tiers->place)), key;
  int64_t size;
  KS_TRY(ks_tiers_weight(tiers, tier, &size));
  KS_TRY(make_key(tiers, tier, nothing, &key));
  if (size + added <= 0) return ks_tree_delete(tiers->sizes, key, error_of(tiers));
  ks_buffer_clear(tiers->size);
  ks_buffer_varint(tiers->size, (uint64_t)(size + added));
  KS_TRY(ks_buffer_check(tiers->size, error_of(tiers)));
  return ks_tree_put(tiers->sizes, key, ks_buffer_slice(tiers->size), error_of(tiers));
}

int ks_tiers_add(KsTiers *tiers) {
  KS_TRY(ks_op_encode_row(tiers->op, tiers->row, tiers->picked));
  ks_counter_next(tiers->sequence);
  KsEntry tie = {0};
  KsSlice key;
  if (tiers->twins) KS_TRY(seek_tie(tiers, KS_SEEK_GE, &tie));
  if (tie.key.bytes) {
    set_picked_sequence(tiers, picked_sequence(tiers) | 1);
    KS_TRY(make_twin_key(tiers, true, &key));
    KS_TRY(ks_tree_put(tiers->twins, key, nothing, error_of(tiers)));
  }
  KS_TRY(make_key(tiers, ks_buffer_slice(tiers->place), nothing, &key));
  KS_TRY(ks_tree_put(tiers->rows, key, ks_buffer_slice(tiers->row), error_of(tiers)));
  return resize_picked_tier(tiers, 1);
}

int ks_tiers_remove(KsTiers *tiers) {
  KsSlice key;
  if (tiers->twins && picked_sequence(tiers) & 1) {
    KS_TRY(make_twin_key(tiers, true, &key));
    KS_TRY(ks_tree_delete(tiers->twins, key, error_of(tiers)));
  }
  KS_TRY(make_key(tiers, ks_buffer_slice(tiers->place), nothing, &key));
  KS_TRY(ks_tree_delete(tiers->rows, key, error_of(tiers)));
  return resize_picked_tier(tiers, -1);
}

int ks_tiers_drop(KsTiers *tiers, KsSlice tier) {
  KsSlice key;
  KS_TRY(make_key(tiers, tier, nothing, &key));
  if (tiers->spec.ranking == KS_ROW_NUMBER)
    return ks_tree_delete(tiers->rows, key, error_of(tiers));
  if (tiers->sizes) KS_TRY(ks_tree_delete(tiers->sizes, key, error_of(tiers)));
  return ks_tree_clear(tiers->rows, key, error_of(tiers));
}

/* Cuts. One row moves a rank by at most one, so at most one tier crosses. */

int ks_cut_grow(KsCut *cut, KsTiers *tiers, KsSlice tier, int shift, KsSlice *crossed) {
  *crossed = (KsSlice){0};
  if (!ks_cut_holds(cut, tier)) {
    if (cut->weight < cut->limit) cut->weight++, cut->last = tier;
    return SQLITE_OK;
  }
  cut->weight += shift;
  int64_t last_weight;
  KS_TRY(ks_tiers_weight(tiers, cut->last, &last_weight));
  if (cut->weight - last_weight < cut->limit) return SQLITE_OK;
  *crossed = cut->last;
  cut->weight -= last_weight;
  return ks_tiers_before(tiers, *crossed, &cut->last);
}

int ks_cut_shrink(KsCut *cut, KsTiers *tiers, KsSlice tier, int shift, bool vanished,
                  KsSlice *crossed) {
  *crossed = (KsSlice){0};
  if (!shift || !ks_cut_holds(cut, tier)) return SQLITE_OK;
  if (cut->weight-- == cut->limit) KS_TRY(ks_tiers_after(tiers, cut->last, crossed));
  if (crossed->bytes) {
    int64_t weight;
    KS_TRY(ks_tiers_weight(tiers, *crossed, &weight));
    cut->weight += weight;
    cut->last = *crossed;
  } else if (vanished && ks_slice_equals(tier, cut->last)) {
    KS_TRY(ks_tiers_before(tiers, tier, &cut->last));
  }
  return SQLITE_OK;
}
