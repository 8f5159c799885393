/* slot_sort.c: a radix sort in place, highest byte first. Slots lie far apart in memory, so eight
 * bytes of each key are fetched at a time, and the sort works on those. */
#include "state/slot_sort.h"

#include <stdlib.h>

enum {
  AHEAD = 8,       /* how many slots ahead a walk over them prefetches */
  FEW = 48,        /* items that are quicker to compare */
  MOST_DEPTH = 24, /* of recursion; each level takes 2 KB of stack */
};

static int compare_items(const void *left_item, const void *right_item) {
  const KsSorted *left = left_item, *right = right_item;
  if (left->word != right->word) return left->word < right->word ? -1 : 1;
  return ks_slice_compare(ks_slot_key(left->slot), ks_slot_key(right->slot));
}

static void sort_few(KsSorted *items, size_t count) {
  for (size_t i = 1; i < count; i++) {
    KsSorted item = items[i];
    size_t at = i;
    for (; at && compare_items(&items[at - 1], &item) > 0; at--) items[at] = items[at - 1];
    items[at] = item;
  }
}

static void fetch_words(KsSorted *items, size_t count, size_t from) {
  for (size_t i = 0; i < count; i++) {
    if (i + AHEAD < count) __builtin_prefetch(items[i + AHEAD].slot->key + from);
    const KsSlot *slot = items[i].slot;
    items[i].word =
        from < slot->key_size ? ks_leading_word(slot->key + from, slot->key_size - from) : 0;
  }
}

static size_t shared_size(const KsSorted *items, size_t count) {
  KsSlice shared = ks_slot_key(items[0].slot);
  for (size_t i = 1; i < count; i++) {
    if (i + AHEAD < count) __builtin_prefetch(items[i + AHEAD].slot->key);
    KsSlice key = ks_slot_key(items[i].slot);
    if (!ks_slice_starts_with(key, shared)) shared.size = ks_shared_size(key, shared);
  }
  return shared.size;
}

static uint64_t differing_bits(const KsSorted *items, size_t count) {
  uint64_t bits = 0;
  for (size_t i = 1; i < count; i++) bits |= items[i].word ^ items[0].word;
  return bits;
}

/* Orders the items by the eight bits at `shift`, and gives where each value's run ends. */
static void distribute(KsSorted *items, size_t count, int shift, uint32_t ends[256]) {
  uint32_t next[256];
  memset(ends, 0, 256 * sizeof *ends);
  for (size_t i = 0; i < count; i++) ends[items[i].word >> shift & 0xff]++;
  for (uint32_t digit = 0, at = 0; digit < 256; digit++)
    next[digit] = at, ends[digit] = at += ends[digit];
  for (unsigned digit = 0; digit < 256; digit++) {
    while (next[digit] < ends[digit]) {
      KsSorted item = items[next[digit]];
      for (unsigned own; (own = item.word >> shift & 0xff) != digit;) {
        KsSorted displaced = items[next[own]];
        items[next[own]++] = item;
        item = displaced;
      }
      items[next[digit]++] = item;
    }
  }
}

static void sort_run(KsSorted *items, size_t count, int depth) {
  if (count < 2) return;
  uint64_t bits = differing_bits(items, count);
  if (!bits) {
    fetch_words(items, count, shared_size(items, count));
    bits = differing_bits(items, count);
  }
  if (count <= FEW) {
    sort_few(items, count);
  } else if (!bits || depth == MOST_DEPTH) {
    qsort(items, count, sizeof *items, compare_items);
  } else {
    int highest = 63 - __builtin_clzll(bits);
    uint32_t ends[256];
    distribute(items, count, highest > 7 ? highest - 7 : 0, ends);
    for (uint32_t digit = 0, start = 0; digit < 256; start = ends[digit++])
      sort_run(items + start, ends[digit] - start, depth + 1);
  }
}

void ks_slots_sort(KsSorted *items, size_t count) {
  for (size_t i = 0; i < count; i++) items[i].word = 0;
  sort_run(items, count, 0);
}
