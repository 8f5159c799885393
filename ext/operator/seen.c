/* seen.c: a key's hash gives its one place, where it replaces any other. */
#include "operator/seen.h"

#include "core/hash.h"

enum { PLACES = 4096, LONGEST_KEY = 55 };

typedef struct KsSeenKey {
  uint64_t era;
  unsigned char size;
  char bytes[LONGEST_KEY];
} KsSeenKey;

bool ks_seen_again(KsSeen *seen, KsArena *arena, KsSlice key) {
  if (++seen->asked == PLACES) seen->keys = KS_NEW_ARRAY(arena, KsSeenKey, PLACES);
  if (!seen->keys || !key.size || key.size > LONGEST_KEY) return false;
  KsSeenKey *place = &seen->keys[XXH3_64bits(key.bytes, key.size) % PLACES];
  if (place->era == seen->era && ks_slice_equals((KsSlice){place->bytes, place->size}, key))
    return true;
  place->era = seen->era;
  place->size = (unsigned char)key.size;
  ks_copy(place->bytes, key.bytes, key.size);
  return false;
}
