/* slot_sort.h: puts a map's slots in the order of their keys, which all differ. */
#ifndef KS_STATE_SLOT_SORT_H
#define KS_STATE_SLOT_SORT_H

#include "state/slots.h"

typedef struct KsSorted {
  KsSlot *slot;
  uint64_t word; /* the sort's own */
} KsSorted;

void ks_slots_sort(KsSorted *items, size_t count);

#endif
