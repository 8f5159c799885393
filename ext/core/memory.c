/* memory.c: arenas as chains of chunks. Chunks double, so an arena that is reset again and again
 * soon keeps one that holds a whole round's work and stops calling the allocator. */
#include "core/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Tests set this to 0. Every block is then an allocation of its own, which can be made to fail and
 * whose bounds a sanitizer knows. */
#ifndef LARGEST_KEPT_CHUNK_BYTES
#define LARGEST_KEPT_CHUNK_BYTES (1 << 20)
#endif
enum { FIRST_CHUNK_BYTES = LARGEST_KEPT_CHUNK_BYTES / 512 };

typedef struct KsChunk {
  struct KsChunk *older;
  size_t size; /* of `bytes`; a multiple of 8 */
  char bytes[];
} KsChunk;

typedef struct KsCleanup {
  struct KsCleanup *older;
  void (*release)(void *);
  void *object;
} KsCleanup;

void *ks_zalloc(size_t size) {
  void *block = sqlite3_malloc64(size ? size : 1);
  return block ? memset(block, 0, size) : NULL;
}

static size_t next_chunk_size(const KsArena *arena) {
  if (!arena->chunks) return FIRST_CHUNK_BYTES;
  size_t doubled = 2 * arena->chunks->size;
  return doubled > LARGEST_KEPT_CHUNK_BYTES ? LARGEST_KEPT_CHUNK_BYTES : doubled;
}

void *ks_arena_grow(KsArena *arena, size_t size) {
  size_t needed = (size + 7) & ~(size_t)7;
  size_t chunk_size = next_chunk_size(arena);
  if (chunk_size < needed) chunk_size = needed;
  KsChunk *chunk = size < INT32_MAX ? sqlite3_malloc64(sizeof *chunk + chunk_size) : NULL;
  if (!chunk) {
    arena->failed = true;
    return NULL;
  }
  chunk->size = chunk_size;
  if (arena->chunks && needed > LARGEST_KEPT_CHUNK_BYTES / 2) {
    /* A huge block goes behind the newest chunk, whose free part is still of use. */
    chunk->older = arena->chunks->older;
    arena->chunks->older = chunk;
    return chunk->bytes;
  }
  chunk->older = arena->chunks;
  arena->chunks = chunk;
  arena->next = chunk->bytes + needed;
  arena->end = chunk->bytes + chunk_size;
  return chunk->bytes;
}

void *ks_arena_zalloc(KsArena *arena, size_t size) {
  void *block = ks_arena_alloc(arena, size);
  return block ? memset(block, 0, size) : NULL;
}

char *ks_arena_text(KsArena *arena, const char *bytes, size_t size) {
  char *text = ks_arena_alloc(arena, size + 1);
  if (!text) return NULL;
  if (size) memcpy(text, bytes, size);
  text[size] = '\0';
  return text;
}

char *ks_arena_printf(KsArena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text = ks_arena_alloc(arena, size);
  if (!text) return NULL;
  va_start(arguments, format);
  vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return text;
}

bool ks_arena_own(KsArena *arena, void (*release)(void *), void *object) {
  KsCleanup *cleanup = ks_arena_alloc(arena, sizeof *cleanup);
  if (!cleanup) {
    release(object);
    return false;
  }
  *cleanup = (KsCleanup){arena->cleanups, release, object};
  arena->cleanups = cleanup;
  return true;
}

static void run_cleanups(KsArena *arena) {
  while (arena->cleanups) {
    KsCleanup *cleanup = arena->cleanups;
    arena->cleanups = cleanup->older;
    cleanup->release(cleanup->object);
  }
}

void ks_arena_free(KsArena *arena) {
  run_cleanups(arena);
  /* The arena may be a field of something that it holds, so it is cleared first. */
  KsChunk *chunk = arena->chunks;
  *arena = (KsArena){0};
  while (chunk) {
    KsChunk *older = chunk->older;
    sqlite3_free(chunk);
    chunk = older;
  }
}

void ks_arena_reset(KsArena *arena) {
  KsChunk *kept = arena->chunks;
  if (!kept || kept->size > LARGEST_KEPT_CHUNK_BYTES) {
    ks_arena_free(arena);
    return;
  }
  if (kept->older || arena->cleanups) {
    arena->chunks = kept->older;
    ks_arena_free(arena);
    kept->older = NULL;
  }
  *arena = (KsArena){.next = kept->bytes, .end = kept->bytes + kept->size, .chunks = kept};
}

bool ks_list_reserve(KsArena *arena, void *items, int count, int *capacity, size_t item_size) {
  if (count < *capacity) return true;
  size_t larger = count < 2 ? 4 : 2 * (size_t)count;
  void *old, *moved = ks_arena_alloc(arena, larger * item_size);
  if (!moved) return false;
  memcpy(&old, items, sizeof old);
  if (count) memcpy(moved, old, (size_t)count * item_size);
  memcpy(items, &moved, sizeof moved);
  *capacity = (int)larger;
  return true;
}
