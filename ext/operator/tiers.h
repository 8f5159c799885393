/* tiers.h: the rows of each partition in rank order, and cuts that mark how far a rank reaches.
 *
 * Rows that share a rank make a tier: one row for ROW_NUMBER, otherwise all with one sort key. A
 * tier is named by bytes that sort in rank order; NULL bytes are no tier. Its weight is how far it
 * moves the next tier's rank. Names and rows that these functions give last until rows change. */
#ifndef KS_OPERATOR_TIERS_H
#define KS_OPERATOR_TIERS_H

#include "operator/operators.h"

enum { KS_TIERS_SPACES = 4 };

typedef struct KsTiers {
  KsOp *op;
  KsRankSpec spec;
  KsSlice partition; /* the one that calls are about */
  KsTree *rows, *twins, *sizes;
  int64_t *sequence;
  const KsValue *picked;
  KsBuffer *place, *row; /* of the picked row */
  KsBuffer *probe, *size;
} KsTiers;

int ks_tiers_open(KsTiers *tiers, KsOp *op, int space, const KsRankSpec *spec);
int ks_tiers_forget(KsTiers *tiers);

/* Each picks a row, to be added or removed next, and names its tier. The second picks the oldest
 * stored row that is identical, if there is one. */
int ks_tiers_pick_new(KsTiers *tiers, const KsValue *row, KsSlice *tier);
int ks_tiers_pick_stored(KsTiers *tiers, const KsValue *row, KsSlice *tier);
/* Whether the picked row, once stored, is all of its tier. */
int ks_tiers_is_alone(KsTiers *tiers, bool *out);
int ks_tiers_add(KsTiers *tiers);
int ks_tiers_remove(KsTiers *tiers);
/* For appending input: frees the last tier, which can never rank again. */
int ks_tiers_drop(KsTiers *tiers, KsSlice tier);

/* `tier` need not exist. The one after no tier is the first. */
int ks_tiers_after(KsTiers *tiers, KsSlice tier, KsSlice *out);
int ks_tiers_before(KsTiers *tiers, KsSlice tier, KsSlice *out);
int ks_tiers_weight(KsTiers *tiers, KsSlice tier, int64_t *out);
/* ROW_NUMBER: the tier after this one, as the key, and its row. */
int ks_tiers_row_after(KsTiers *tiers, KsSlice tier, KsEntry *out);
/* Moves a zeroed entry to the tier's first row, and any other to its next. */
int ks_tiers_next_row(KsTiers *tiers, KsSlice tier, KsEntry *entry);

/* The tiers ranked up to `limit`. */
typedef struct KsCut {
  int64_t limit;
  int64_t weight; /* of them all */
  KsSlice last;   /* the last of them */
} KsCut;

static inline bool ks_cut_holds(const KsCut *cut, KsSlice tier) {
  return cut->last.bytes && ks_slice_compare(tier, cut->last) <= 0;
}

/* Call one after a row was added to or removed from `tier`, which changed its weight by `shift`,
 * 0 or 1. `crossed` is the tier that this pushed out of the cut or pulled into it, if any. */
int ks_cut_grow(KsCut *cut, KsTiers *tiers, KsSlice tier, int shift, KsSlice *crossed);
int ks_cut_shrink(KsCut *cut, KsTiers *tiers, KsSlice tier, int shift, bool vanished,
                  KsSlice *crossed);

#endif
