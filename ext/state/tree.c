/* tree.c: ordered keys, cached by block.
 *
 * The directory lists the cached blocks in order. Each knows its range, so a key outside them all
 * lies in a stored block that has not changed, and the table can be asked for it. Only a tree's
 * one and only block is ever empty. */
#include "core/memory.h"
#include "state/block.h"
#include "state/space.h"

#include <assert.h>

struct KsTree {
  KsSpace *space;
  KsBlock **blocks;
  int count, capacity;
  int finger, position; /* the block and the entry last used; either may be out of range */
  int hand;             /* where eviction goes on */
  KsBuffer dropped;     /* the ids of rows to delete at the next save */
  KsBuffer scratch;
};

KsTree *ks_tree_new(KsSpace *space) {
  KsTree *tree = ks_zalloc(sizeof *tree);
  if (tree) tree->space = space;
  return tree;
}

void ks_tree_free(KsTree *tree) {
  if (!tree) return;
  for (int i = 0; i < tree->count; i++) ks_block_free(tree->blocks[i]);
  sqlite3_free(tree->blocks);
  ks_buffer_free(&tree->dropped);
  ks_buffer_free(&tree->scratch);
  sqlite3_free(tree);
}

/* A block is refunded before it changes and charged afterwards. */
static void charge(KsTree *tree, const KsBlock *block) {
  ks_space_charge(tree->space, block->dirty ? KS_UNTIL_SAVE : KS_UNTIL_TRIM,
                  ks_block_memory(block));
}

static void refund(KsTree *tree, const KsBlock *block) {
  ks_space_refund(tree->space, block->dirty ? KS_UNTIL_SAVE : KS_UNTIL_TRIM,
                  ks_block_memory(block));
}

static void set_dirty(KsTree *tree, KsBlock *block, bool dirty) {
  if (block->dirty == dirty) return;
  refund(tree, block);
  block->dirty = dirty;
  charge(tree, block);
}

/* The directory. */

static int reserve_place(KsTree *tree, KsError *err) {
  if (tree->count < tree->capacity) return SQLITE_OK;
  int more = tree->capacity + 8;
  KsBlock **blocks =
      sqlite3_realloc64(tree->blocks, (size_t)(tree->capacity + more) * sizeof *blocks);
  if (!blocks) return ks_oom(err);
  ks_space_charge(tree->space, KS_UNTIL_CLOSE, (size_t)more * sizeof *blocks);
  tree->blocks = blocks;
  tree->capacity += more;
  return SQLITE_OK;
}

static void enlist(KsTree *tree, int place, KsBlock *block) {
  KsBlock **at = &tree->blocks[place];
  memmove(at + 1, at, (size_t)(tree->count++ - place) * sizeof *at);
  *at = block;
  charge(tree, block);
}

static void delist(KsTree *tree, int place) {
  KsBlock **at = &tree->blocks[place];
  refund(tree, *at);
  ks_block_free(*at);
  memmove(at, at + 1, (size_t)(--tree->count - place) * sizeof *at);
}

/* These three are about `key` itself or, with `below`, the keys just before it. */
static bool starts_by(const KsBlock *block, KsSlice key, bool below) {
  return ks_slice_compare(block->low, key) < !below;
}

static bool reaches(const KsBlock *block, KsSlice key, bool below) {
  return !block->high.size || ks_slice_compare(key, block->high) < below;
}

static bool covers(const KsBlock *block, KsSlice key, bool below) {
  return starts_by(block, key, below) && reaches(block, key, below);
}

static bool precedes(const KsBlock *lower, const KsBlock *upper) {
  return lower->high.size && ks_slice_compare(lower->high, upper->low) <= 0;
}

static int read_block(KsTree *tree, KsSlice key, bool below, KsBlock **out, KsError *err) {
  KsBlockTable *table = tree->space->table;
  KsSeek seek = below ? KS_SEEK_LT : KS_SEEK_LE;
  KsBlockRow row, next;
  int rc = ks_blocks_find(table, tree->space->number, seek, key, &row, err);
  if (rc == SQLITE_OK)
    rc = ks_blocks_find(table, tree->space->number, KS_SEEK_GT, row.low, &next, err);
  if (rc == SQLITE_OK && !row.id && next.id) rc = ks_damaged(err);
  if (rc == SQLITE_OK && !(*out = ks_block_new(row.low, next.low))) rc = ks_oom(err);
  if (rc == SQLITE_OK && row.id) rc = ks_block_unpack(*out, row.entries, err);
  if (rc == SQLITE_OK) (*out)->id = row.id;
  ks_blocks_release(table, seek);
  ks_blocks_release(table, KS_SEEK_GT);
  return rc;
}

static int load(KsTree *tree, int place, KsSlice key, bool below, KsError *err) {
  KS_TRY(reserve_place(tree, err));
  KsBlock *block = NULL;
  int rc = read_block(tree, key, below, &block, err);
  if (rc == SQLITE_OK &&
      (!covers(block, key, below) || (place > 0 && !precedes(tree->blocks[place - 1], block)) ||
       (place < tree->count && !precedes(block, tree->blocks[place]))))
    rc = ks_damaged(err);
  if (rc == SQLITE_OK) enlist(tree, place, block);
  else ks_block_free(block);
  return rc;
}

/* Moves the finger to the block that covers `key`. */
static int find_block(KsTree *tree, KsSlice key, bool below, KsError *err) {
  if (tree->finger < tree->count && covers(tree->blocks[tree->finger], key, below))
    return SQLITE_OK;
  int low = 0, high = tree->count;
  while (low < high) {
    int middle = (low + high) / 2;
    if (starts_by(tree->blocks[middle], key, below)) low = middle + 1;
    else high = middle;
  }
  if (low > 0 && reaches(tree->blocks[low - 1], key, below)) low--;
  else KS_TRY(load(tree, low, key, below, err));
  tree->finger = low;
  return SQLITE_OK;
}

static bool is_at_finger(const KsTree *tree, KsSlice key) {
  if (tree->finger >= tree->count) return false;
  const KsBlock *block = tree->blocks[tree->finger];
  if (tree->position < 0 || tree->position >= block->count) return false;
  KsSlice there = ks_block_key(block, tree->position);
  return there.size == key.size && (there.bytes == key.bytes || !ks_slice_compare(there, key));
}

/* Moves the finger to `key`, or to where it would go. */
static int find_entry(KsTree *tree, KsSlice key, bool *found, KsError *err) {
  *found = is_at_finger(tree, key);
  if (!*found) {
    KS_TRY(find_block(tree, key, false, err));
    tree->position = ks_block_search(tree->blocks[tree->finger], key, found);
  }
  tree->blocks[tree->finger]->recent = true;
  return SQLITE_OK;
}

/* Reading. */

int ks_tree_seek(KsTree *tree, KsSeek seek, KsSlice key, KsEntry *out, KsError *err) {
  bool found;
  int rc = find_entry(tree, key, &found, err);
  *out = (KsEntry){0};
  if (rc != SQLITE_OK || (seek == KS_SEEK_EQ && !found)) return rc;
  if (seek == KS_SEEK_GT && found) tree->position++;
  if (seek == KS_SEEK_LT || (seek == KS_SEEK_LE && !found)) tree->position--;

  KsBlock *block = tree->blocks[tree->finger];
  if (tree->position < 0 || tree->position == block->count) {
    bool below = tree->position < 0;
    KsSlice bound = below ? block->low : block->high;
    if (!bound.size) return SQLITE_OK;
    KS_TRY(find_block(tree, bound, below, err));
    block = tree->blocks[tree->finger];
    if (!block->count) return ks_damaged(err);
    tree->position = below ? block->count - 1 : 0;
  }
  *out = ks_block_entry(block, tree->position);
  return SQLITE_OK;
}

static int seek_within(KsTree *tree, KsSlice prefix, KsSeek seek, KsSlice key, KsEntry *out,
                       KsError *err) {
  KS_TRY(ks_tree_seek(tree, seek, key, out, err));
  if (!ks_slice_starts_with(out->key, prefix)) *out = (KsEntry){0};
  return SQLITE_OK;
}

int ks_tree_first(KsTree *tree, KsSlice prefix, KsEntry *out, KsError *err) {
  return seek_within(tree, prefix, KS_SEEK_GE, prefix, out, err);
}

int ks_tree_next(KsTree *tree, KsSlice prefix, KsEntry *entry, KsError *err) {
  return seek_within(tree, prefix, KS_SEEK_GT, entry->key, entry, err);
}

int ks_tree_last(KsTree *tree, KsSlice prefix, KsEntry *out, KsError *err) {
  KsBuffer *beyond = &tree->scratch;
  ks_buffer_clear(beyond);
  ks_buffer_append(beyond, prefix.bytes, prefix.size);
  KS_TRY(ks_buffer_check(beyond, err));
  while (beyond->size && beyond->bytes[beyond->size - 1] == '\xff') beyond->size--;
  assert(beyond->size);
  beyond->bytes[beyond->size - 1]++;
  return seek_within(tree, prefix, KS_SEEK_LT, ks_buffer_slice(beyond), out, err);
}

/* Writing. */

static void remove_at_finger(KsTree *tree) {
  KsBlock *block = tree->blocks[tree->finger];
  set_dirty(tree, block, true);
  tree->space->ledger->added_bytes -= (int64_t)ks_block_remove(block, tree->position);
  tree->space->ledger->added_entries--;
}

/* The shortest key that is greater than `lower` and no greater than `upper`. */
static KsSlice separate(KsSlice lower, KsSlice upper) {
  size_t shared = 0;
  while (shared < lower.size && lower.bytes[shared] == upper.bytes[shared]) shared++;
  return (KsSlice){upper.bytes, shared + 1};
}

/* Splits the finger's block to make room for `key`, and keeps the finger on the key's place. */
static int split(KsTree *tree, KsSlice key, KsError *err) {
  KS_TRY(reserve_place(tree, err));
  KsBlock *block = tree->blocks[tree->finger];
  /* Rising keys leave full blocks behind them. */
  bool at_end = tree->position == block->count && (!block->high.size || block->count == 1);
  int cut = at_end ? block->count : block->count / 2;
  KsSlice separator =
      separate(cut ? ks_block_key(block, cut - 1) : key, at_end ? key : ks_block_key(block, cut));
  refund(tree, block);
  KsBlock *upper = ks_block_split(block, cut, separator);
  block->dirty = true;
  charge(tree, block);
  if (!upper) return ks_oom(err);
  upper->dirty = upper->recent = true;
  enlist(tree, tree->finger + 1, upper);
  if (starts_by(upper, key, false)) tree->finger++, tree->position -= cut;
  return SQLITE_OK;
}

int ks_tree_put(KsTree *tree, KsSlice key, KsSlice value, KsError *err) {
  /* Packed first, because either slice may point into a block. */
  ks_buffer_clear(&tree->scratch);
  ks_entry_pack(&tree->scratch, key, value);
  KS_TRY(ks_buffer_check(&tree->scratch, err));
  KsSlice packed = ks_buffer_slice(&tree->scratch);
  KsReader reader = ks_reader(packed);
  key = ks_read_sized(&reader);

  bool found;
  KS_TRY(find_entry(tree, key, &found, err));
  if (found) remove_at_finger(tree);
  while (!ks_block_fits(tree->blocks[tree->finger], packed.size)) KS_TRY(split(tree, key, err));
  KsBlock *block = tree->blocks[tree->finger];
  refund(tree, block);
  bool inserted = ks_block_insert(block, tree->position, packed);
  block->dirty = true;
  charge(tree, block);
  tree->space->ledger->added_bytes += (int64_t)packed.size;
  tree->space->ledger->added_entries++;
  return inserted ? SQLITE_OK : ks_oom(err);
}

static int drop_row(KsTree *tree, KsBlock *block, KsError *err) {
  if (block->id) ks_buffer_append(&tree->dropped, &block->id, sizeof block->id);
  block->id = 0;
  return ks_buffer_check(&tree->dropped, err);
}

/* Gives the range of the finger's empty block to the next block, or failing that the one before. */
static int merge_away(KsTree *tree, KsError *err) {
  KsBlock *empty = tree->blocks[tree->finger];
  KS_TRY(drop_row(tree, empty, err));
  bool is_last = !empty->high.size;
  if (is_last && !empty->low.size) return SQLITE_OK;
  KS_TRY(find_block(tree, is_last ? empty->low : empty->high, is_last, err));
  KsBlock *heir = tree->blocks[tree->finger];
  if (!is_last) KS_TRY(drop_row(tree, heir, err));
  refund(tree, heir);
  bool widened = is_last ? ks_block_set_bound(&heir->high, empty->high)
                         : ks_block_set_bound(&heir->low, empty->low);
  heir->dirty = true;
  charge(tree, heir);
  if (!widened) return ks_oom(err);
  delist(tree, is_last ? tree->finger + 1 : --tree->finger);
  return SQLITE_OK;
}

int ks_tree_delete(KsTree *tree, KsSlice key, KsError *err) {
  bool found;
  KS_TRY(find_entry(tree, key, &found, err));
  if (!found) return SQLITE_OK;
  remove_at_finger(tree);
  return tree->blocks[tree->finger]->count ? SQLITE_OK : merge_away(tree, err);
}

int ks_tree_clear(KsTree *tree, KsSlice prefix, KsError *err) {
  for (;;) {
    KsEntry entry;
    KS_TRY(ks_tree_first(tree, prefix, &entry, err));
    if (!entry.key.bytes) return SQLITE_OK;
    KS_TRY(ks_tree_delete(tree, entry.key, err));
  }
}

/* Saving and evicting. */

static int write_block(KsTree *tree, KsBlock *block, KsError *err) {
  ks_buffer_clear(&tree->scratch);
  char *packed = ks_buffer_reserve(&tree->scratch, block->live);
  if (!packed) return ks_oom(err);
  ks_block_pack(block, packed);
  KsBlockRow row = {block->id, block->low, {packed, block->live}};
  KS_TRY(ks_blocks_write(tree->space->table, tree->space->number, &row, err));
  block->id = row.id;
  return SQLITE_OK;
}

int ks_tree_save(KsTree *tree, KsError *err) {
  const int64_t *dropped = (const int64_t *)tree->dropped.bytes;
  for (size_t i = 0; i < tree->dropped.size / sizeof *dropped; i++)
    KS_TRY(ks_blocks_delete(tree->space->table, dropped[i], err));
  ks_buffer_free(&tree->dropped);
  for (int i = 0; i < tree->count; i++) {
    KsBlock *block = tree->blocks[i];
    if (block->dirty && block->count) KS_TRY(write_block(tree, block, err));
    set_dirty(tree, block, false);
  }
  ks_buffer_free(&tree->scratch);
  return SQLITE_OK;
}

/* A clock: a block used since the hand last passed is spared once. */
void ks_tree_evict(KsTree *tree, size_t bytes) {
  size_t freed = 0;
  for (int steps = 2 * tree->count; steps > 0 && freed < bytes; steps--) {
    tree->hand = (tree->hand + 1) % tree->count;
    KsBlock *block = tree->blocks[tree->hand];
    if (!block || block->dirty) continue;
    if (block->recent) {
      block->recent = false;
      continue;
    }
    freed += ks_block_memory(block);
    refund(tree, block);
    ks_block_free(block);
    tree->blocks[tree->hand] = NULL;
  }
  int kept = 0, hand = tree->hand;
  for (int i = 0; i < tree->count; i++) {
    if (i == hand) tree->hand = kept;
    if (tree->blocks[i]) tree->blocks[kept++] = tree->blocks[i];
  }
  tree->count = kept;
}
