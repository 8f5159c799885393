/* aggregate.h: what GROUP BY shares with its variant for overlapping windows. */
#ifndef KS_OPERATOR_AGGREGATE_H
#define KS_OPERATOR_AGGREGATE_H

#include "operator/keyed.h"
#include "operator/operators.h"

enum {
  KS_GROUP_ACCUMULATORS_SPACE = KS_KEYED_FREE_SPACE,
  KS_GROUP_SHOWN_SPACE = KS_GROUP_ACCUMULATORS_SPACE + 2,
  KS_GROUP_TOTALS_SPACE,
};

typedef struct KsGrouping {
  KsKeyed keyed;
  KsAccumulators *accumulators;
  bool always_one_row, started;
  int key_width, width;
  KsType *types; /* of the output */
  KsMap *shown;  /* or NULL */
  KsBuffer *entry, *encoded_before, *encoded_after;
  KsValue *before, *after;
} KsGrouping;

/* An entry, taken apart. */
typedef struct KsGroup {
  int64_t rows;
  KsSlice key_values, state;
} KsGroup;

int ks_grouping_open(KsGrouping *grouping, const KsAggregateSpec *spec);
int ks_group_read(KsSlice entry, KsGroup *out, KsError *err);
/* Fills `grouping->entry` up to the accumulators' state, for the slot's group with `more` rows.
 * A new group takes its key from `row`. */
int ks_group_begin(KsGrouping *grouping, const KsSlot *slot, const KsValue *row, int64_t more,
                   KsGroup *out);

#endif
