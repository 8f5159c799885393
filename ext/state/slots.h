/* slots.h: a map's cached entries, and the hash table that finds them. */
#ifndef KS_STATE_SLOTS_H
#define KS_STATE_SLOTS_H

#include "state/space.h"

static inline KsSlice ks_slot_key(const KsSlot *slot) {
  return (KsSlice){slot->key, slot->key_size};
}

typedef struct __attribute__((packed, aligned(4))) KsBucket {
  KsSlot *slot;
  uint32_t hash;
} KsBucket;

/* Linear probing. It does not own the slots. */
typedef struct KsSlots {
  KsSpace *space;
  KsBucket *buckets;
  size_t count, capacity; /* zero or a power of two */
  uint64_t seed;          /* random, so that no choice of keys can make it slow */
} KsSlots;

uint32_t ks_slots_hash(const KsSlots *slots, KsSlice key);
KsSlot *ks_slots_find(const KsSlots *slots, KsSlice key, uint32_t hash);
/* The slot that a key with this hash most likely has, without touching any; or NULL. */
const KsSlot *ks_slots_guess(const KsSlots *slots, uint32_t hash);
/* False when memory runs out. */
bool ks_slots_add(KsSlots *slots, KsSlot *slot, uint32_t hash);
void ks_slots_remove(KsSlots *slots, const KsSlot *slot);
/* Gives back memory if most buckets are empty. */
void ks_slots_shrink(KsSlots *slots);

#endif
