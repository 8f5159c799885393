/* block.c: blocks, and the stored format.
 *
 * A row of the table is (id, space, low, entries). The rows of a space divide its keys: each holds
 * those from its `low` up to the next row's, and the first `low` is empty. A space without entries
 * has no rows, and no row is without entries.
 *
 * `entries` is a run of entries in strictly rising order of key, compared as bytes. An entry is
 * the key's length as a varint, the key, the value's length as a varint, and the value. There are
 * at most KS_BLOCK_ENTRIES of them, in at most KS_BLOCK_BYTES unless there is only one. */
#include "state/block.h"

#include "core/memory.h"

/* The room to spare means that a full block need not close its gaps at every change. */
enum { USUAL_CAPACITY = KS_BLOCK_BYTES + 700, ALLOCATOR_BYTES = 4 * 24 };

bool ks_block_set_bound(KsBlock *block, KsSlice *bound, KsSlice key) {
  char *copy = ks_zalloc(key.size);
  if (!copy) return false;
  if (key.size) memcpy(copy, key.bytes, key.size);
  sqlite3_free((char *)bound->bytes);
  *bound = (KsSlice){copy, key.size};
  block->shared = ks_shared_size(block->low, block->high);
  return true;
}

KsBlock *ks_block_new(KsSlice low, KsSlice high) {
  KsBlock *block = ks_zalloc(sizeof *block);
  if (block && ks_block_set_bound(block, &block->low, low) &&
      ks_block_set_bound(block, &block->high, high))
    return block;
  ks_block_free(block);
  return NULL;
}

void ks_block_free(KsBlock *block) {
  if (!block) return;
  sqlite3_free((char *)block->low.bytes);
  sqlite3_free((char *)block->high.bytes);
  sqlite3_free(block->bytes);
  sqlite3_free(block);
}

size_t ks_block_memory(const KsBlock *block) {
  return sizeof *block + block->low.size + block->high.size + block->capacity + ALLOCATOR_BYTES;
}

static inline KsSlice packed_entry(const KsBlock *block, int position) {
  KsReader reader = ks_block_reader(block, position);
  const char *start = reader.next;
  ks_entry_unpack(&reader);
  return (KsSlice){start, (size_t)(reader.next - start)};
}

static inline KsSlice after_shared(const KsBlock *block, KsSlice key) {
  return (KsSlice){key.bytes + block->shared, key.size - block->shared};
}

/* Narrows the range around `key` by one comparison, and returns whether that found it. */
static inline bool narrow(const KsBlock *block, KsSlice key, int probe, int *low, int *high) {
  int order = ks_slice_compare(after_shared(block, ks_block_key(block, probe)), key);
  if (order <= 0) *low = probe + (order < 0);
  if (order >= 0) *high = probe;
  return order == 0;
}

int ks_block_search(const KsBlock *block, KsSlice key, int guess, bool *found) {
  int low = 0, high = block->count;
  key = after_shared(block, key);
  *found = false;
  if (guess >= 0 && guess < high) {
    *found = narrow(block, key, guess, &low, &high);
    if (low < high) *found = narrow(block, key, low ? low : high - 1, &low, &high);
  }
  while (low < high) {
    int middle = (low + high) / 2;
    __builtin_prefetch(block->bytes + block->offsets[(low + middle) / 2]);
    __builtin_prefetch(block->bytes + block->offsets[(middle + high) / 2]);
    *found = narrow(block, key, middle, &low, &high);
  }
  return low;
}

/* Gives an empty block the capacity for `size` bytes. */
static bool make_room(KsBlock *block, size_t size) {
  size_t capacity = size < USUAL_CAPACITY ? USUAL_CAPACITY : size;
  block->used = 0;
  if (capacity == block->capacity) return true;
  char *bytes = sqlite3_malloc64(capacity);
  if (!bytes) return false;
  sqlite3_free(block->bytes);
  block->bytes = bytes;
  block->capacity = capacity;
  return true;
}

static void close_gaps(KsBlock *block) {
  char packed[KS_BLOCK_BYTES];
  size_t size = 0;
  for (int i = 0; i < block->count; i++) {
    KsSlice entry = packed_entry(block, i);
    ks_copy(packed + size, entry.bytes, entry.size);
    block->offsets[i] = (uint16_t)size;
    size += entry.size;
  }
  memcpy(block->bytes, packed, size);
  block->used = size;
}

bool ks_block_insert(KsBlock *block, int position, KsSlice packed) {
  if (!block->count && !make_room(block, packed.size)) return false;
  if (block->used + packed.size > block->capacity) close_gaps(block);
  uint16_t *offset = &block->offsets[position];
  memmove(offset + 1, offset, (size_t)(block->count - position) * sizeof *offset);
  *offset = (uint16_t)block->used;
  ks_copy(block->bytes + block->used, packed.bytes, packed.size);
  block->used += packed.size;
  block->live += packed.size;
  block->count++;
  return true;
}

size_t ks_block_remove(KsBlock *block, int position) {
  size_t size = packed_entry(block, position).size;
  uint16_t *offset = &block->offsets[position];
  if (*offset + size == block->used) block->used -= size;
  block->live -= size;
  block->count--;
  memmove(offset, offset + 1, (size_t)(block->count - position) * sizeof *offset);
  return size;
}

KsBlock *ks_block_split(KsBlock *block, int position, KsSlice separator) {
  KsBlock *upper = ks_block_new(separator, block->high);
  bool moved = upper != NULL;
  for (int i = position; moved && i < block->count; i++)
    moved = ks_block_insert(upper, upper->count, packed_entry(block, i));
  if (!moved || !ks_block_set_bound(block, &block->high, separator)) {
    ks_block_free(upper);
    return NULL;
  }
  block->count = position;
  block->live -= upper->live;
  return upper;
}

void ks_block_top_up(KsBlock *lower, KsBlock *upper) {
  int moved = 0;
  for (; moved < upper->count; moved++) {
    KsSlice entry = packed_entry(upper, moved);
    if (!ks_block_fits(lower, entry.size) || !ks_block_insert(lower, lower->count, entry)) break;
    upper->live -= entry.size;
  }
  upper->count -= moved;
  memmove(upper->offsets, upper->offsets + moved, (size_t)upper->count * sizeof *upper->offsets);
}

void ks_block_pack(const KsBlock *block, char *out) {
  for (int i = 0; i < block->count; i++) {
    KsSlice entry = packed_entry(block, i);
    out = ks_copy(out, entry.bytes, entry.size);
  }
}

int ks_block_unpack(KsBlock *block, KsSlice stored, KsError *err) {
  KsReader reader = ks_reader(stored);
  KsSlice previous = block->low;
  int count = 0;
  do {
    if (count == KS_BLOCK_ENTRIES || (count && stored.size > KS_BLOCK_BYTES))
      return ks_damaged(err);
    block->offsets[count] = (uint16_t)(reader.next - stored.bytes);
    KsSlice key = ks_entry_unpack(&reader).key;
    int order = ks_slice_compare(previous, key);
    if (reader.failed || order > 0 || (order == 0 && count)) return ks_damaged(err);
    previous = key;
    count++;
  } while (reader.next != reader.end);
  if (block->high.size && ks_slice_compare(previous, block->high) >= 0) return ks_damaged(err);

  if (!make_room(block, stored.size)) return ks_oom(err);
  memcpy(block->bytes, stored.bytes, stored.size);
  block->used = block->live = stored.size;
  block->count = count;
  return SQLITE_OK;
}

int ks_block_peek(KsSlice stored, KsSlice key, KsSlice *value, KsError *err) {
  *value = (KsSlice){0};
  KsReader reader = ks_reader(stored);
  do {
    KsEntry entry = ks_entry_unpack(&reader);
    if (reader.failed) return ks_damaged(err);
    int order = ks_slice_compare(entry.key, key);
    if (order == 0) *value = entry.value;
    if (order >= 0) break;
  } while (reader.next != reader.end);
  return SQLITE_OK;
}
