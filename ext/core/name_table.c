/* name_table.c: open addressing, never more than half full. */
#include "core/name_table.h"

#include "core/buffer.h"
#include "core/hash.h"

typedef struct KsNameSlot {
  KsSlice name; /* NULL bytes while free */
  int number;
} KsNameSlot;

bool ks_name_table_init(KsNameTable *table, KsArena *arena, size_t count) {
  size_t size = 2;
  while (size < 2 * count) size *= 2;
  *table = (KsNameTable){KS_NEW_ARRAY(arena, KsNameSlot, size), size - 1};
  return table->slots != NULL;
}

static KsNameSlot *probe(const KsNameTable *table, KsSlice name) {
  /* Seeded by address, so that a sender cannot choose names that collide. */
  for (size_t i = XXH3_64bits_withSeed(name.bytes, name.size, (uintptr_t)table->slots);; i++) {
    KsNameSlot *slot = &table->slots[i & table->mask];
    if (!slot->name.bytes || ks_slice_equals(slot->name, name)) return slot;
  }
}

int *ks_name_table_add(KsNameTable *table, KsSlice name) {
  KsNameSlot *slot = probe(table, name);
  if (!slot->name.bytes) *slot = (KsNameSlot){name, -1};
  return &slot->number;
}

int ks_name_table_find(const KsNameTable *table, KsSlice name) {
  const KsNameSlot *slot = probe(table, name);
  return slot->name.bytes ? slot->number : -1;
}
