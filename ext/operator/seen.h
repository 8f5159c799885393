/* seen.h: some of the short keys that came lately, to spare a search for those that come again. */
#ifndef KS_OPERATOR_SEEN_H
#define KS_OPERATOR_SEEN_H

#include "core/memory.h"

/* Zeroed, it is empty and ready. */
typedef struct KsSeen {
  struct KsSeenKey *keys; /* none until it has been asked often */
  int64_t asked;
  uint64_t era; /* keys of an earlier one are forgotten */
} KsSeen;

/* Notes the key. True only if it was noted before; false proves nothing. `arena` records a
 * failure. */
bool ks_seen_again(KsSeen *seen, KsArena *arena, KsSlice key);
static inline void ks_seen_forget(KsSeen *seen) { seen->era++; }

#endif
