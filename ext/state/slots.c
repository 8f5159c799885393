/* slots.c: the hash table under a map. */
#include "state/slots.h"

#include "core/hash.h"
#include "core/memory.h"

#include <sys/mman.h>

enum { FEWEST_BUCKETS = 16, HUGE_PAGE_BYTES = 2 << 20 };

uint32_t ks_slots_hash(const KsSlots *slots, KsSlice key) {
  return (uint32_t)XXH3_64bits_withSeed(key.bytes, key.size, slots->seed);
}

KsSlot *ks_slots_find(const KsSlots *slots, KsSlice key, uint32_t hash) {
  if (!slots->count) return NULL;
  size_t mask = slots->capacity - 1;
  for (size_t at = hash & mask; slots->buckets[at].slot; at = (at + 1) & mask) {
    KsSlot *slot = slots->buckets[at].slot;
    if (slots->buckets[at].hash == hash && ks_slice_equals(ks_slot_key(slot), key)) return slot;
  }
  return NULL;
}

const KsSlot *ks_slots_guess(const KsSlots *slots, uint32_t hash) {
  if (!slots->count) return NULL;
  size_t mask = slots->capacity - 1, at = hash & mask;
  while (slots->buckets[at].slot && slots->buckets[at].hash != hash) at = (at + 1) & mask;
  return slots->buckets[at].slot;
}

static void place(KsBucket *buckets, size_t capacity, KsBucket bucket) {
  size_t at = bucket.hash & (capacity - 1);
  while (buckets[at].slot) at = (at + 1) & (capacity - 1);
  buckets[at] = bucket;
}

/* Buckets are visited at random, so with small pages most visits would miss the TLB. */
static KsBucket *new_buckets(size_t capacity) {
  size_t size = capacity * sizeof(KsBucket);
  char *bytes = sqlite3_malloc64(size);
  if (!bytes) return NULL;
  size_t skipped = -(uintptr_t)bytes % HUGE_PAGE_BYTES;
  if (size >= skipped + HUGE_PAGE_BYTES)
    madvise(bytes + skipped, (size - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
  return memset(bytes, 0, size);
}

static bool resize(KsSlots *slots, size_t capacity) {
  KsBucket *buckets = new_buckets(capacity);
  if (!buckets) return false;
  for (size_t at = 0; at < slots->capacity; at++)
    if (slots->buckets[at].slot) place(buckets, capacity, slots->buckets[at]);
  sqlite3_free(slots->buckets);
  ks_space_refund(slots->space, KS_UNTIL_CLOSE, slots->capacity * sizeof *buckets);
  ks_space_charge(slots->space, KS_UNTIL_CLOSE, capacity * sizeof *buckets);
  slots->buckets = buckets;
  slots->capacity = capacity;
  return true;
}

bool ks_slots_add(KsSlots *slots, KsSlot *slot, uint32_t hash) {
  if (4 * slots->count >= 3 * slots->capacity &&
      !resize(slots, slots->capacity ? 2 * slots->capacity : FEWEST_BUCKETS))
    return false;
  place(slots->buckets, slots->capacity, (KsBucket){slot, hash});
  slots->count++;
  return true;
}

void ks_slots_remove(KsSlots *slots, const KsSlot *slot) {
  KsBucket *buckets = slots->buckets;
  size_t mask = slots->capacity - 1, hole = ks_slots_hash(slots, ks_slot_key(slot)) & mask;
  while (buckets[hole].slot != slot) hole = (hole + 1) & mask;
  /* A later bucket moves into the hole if its search passes that way. */
  for (size_t at = (hole + 1) & mask; buckets[at].slot; at = (at + 1) & mask) {
    if (((at - buckets[at].hash) & mask) < ((at - hole) & mask)) continue;
    buckets[hole] = buckets[at];
    hole = at;
  }
  buckets[hole].slot = NULL;
  slots->count--;
}

void ks_slots_shrink(KsSlots *slots) {
  size_t capacity = slots->capacity;
  while (capacity > FEWEST_BUCKETS && 8 * slots->count < capacity) capacity /= 2;
  if (capacity < slots->capacity) resize(slots, capacity);
}
