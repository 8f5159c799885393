/* block.h: the entries of one range of keys, in memory and as they are stored. */
#ifndef KS_STATE_BLOCK_H
#define KS_STATE_BLOCK_H

#include "state/store.h"

/* A block of several entries stays within both, so that its row fits a 4 KB page. */
enum { KS_BLOCK_BYTES = 3900, KS_BLOCK_ENTRIES = 320 };

typedef struct KsBlock {
  KsSlice low, high; /* owned; its keys are in [low, high), and an empty `high` is no limit */
  size_t shared;     /* how many bytes the bounds, and so all its keys, begin with alike */
  struct KsBlock *previous, *next; /* among those that are cached */
  char *bytes; /* packed entries in any order, with gaps where some were removed */
  size_t capacity, used, live;
  int64_t id; /* its row, or 0 */
  bool dirty, recent;
  int count;
  uint16_t offsets[KS_BLOCK_ENTRIES]; /* in key order */
} KsBlock;

/* Each returns NULL or false when memory runs out. */
KsBlock *ks_block_new(KsSlice low, KsSlice high);
bool ks_block_set_bound(KsBlock *block, KsSlice *bound, KsSlice key);
void ks_block_free(KsBlock *block);
size_t ks_block_memory(const KsBlock *block);

static inline void ks_entry_pack(KsBuffer *out, KsSlice key, KsSlice value) {
  ks_buffer_sized(out, key);
  ks_buffer_sized(out, value);
}

static inline KsEntry ks_entry_unpack(KsReader *reader) {
  KsSlice key = ks_read_sized(reader);
  return (KsEntry){key, ks_read_sized(reader)};
}

static inline KsReader ks_block_reader(const KsBlock *block, int position) {
  return (KsReader){block->bytes + block->offsets[position], block->bytes + block->used, false};
}

static inline KsSlice ks_block_key(const KsBlock *block, int position) {
  const char *entry = block->bytes + block->offsets[position];
  if (!(*entry & 0x80)) return (KsSlice){entry + 1, (size_t)*entry};
  KsReader reader = ks_block_reader(block, position);
  return ks_read_sized(&reader);
}

static inline KsEntry ks_block_entry(const KsBlock *block, int position) {
  KsReader reader = ks_block_reader(block, position);
  return ks_entry_unpack(&reader);
}

/* The position of the first key that is not less than `key`, which lies within the bounds. It
 * is quickest at or beside `guess`, which may be out of range. */
int ks_block_search(const KsBlock *block, KsSlice key, int guess, bool *found);

static inline bool ks_block_fits(const KsBlock *block, size_t packed_size) {
  return !block->count ||
         (block->count < KS_BLOCK_ENTRIES && block->live + packed_size <= KS_BLOCK_BYTES);
}
/* The packed entry must fit. */
bool ks_block_insert(KsBlock *block, int position, KsSlice packed);
/* Returns the size that the entry had when packed. */
size_t ks_block_remove(KsBlock *block, int position);
/* Moves the keys from `separator` up, which start at `position`, to a new block. */
KsBlock *ks_block_split(KsBlock *block, int position, KsSlice separator);

/* Moves as many entries as fit from the start of `upper` to the end of `lower`. The caller mends
 * their bounds. */
void ks_block_top_up(KsBlock *lower, KsBlock *upper);

/* Writes the stored form, of `live` bytes. */
void ks_block_pack(const KsBlock *block, char *out);
/* Fills an empty block from the stored form, which it checks. */
int ks_block_unpack(KsBlock *block, KsSlice stored, KsError *err);
/* Searches the stored form. `value->bytes` is NULL if the key is not there. */
int ks_block_peek(KsSlice stored, KsSlice key, KsSlice *value, KsError *err);

#endif
