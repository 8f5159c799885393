/* host.h: the SQLite that loaded us. Every call goes through its routine table, so the process
 * never holds a second copy of the library. */
#ifndef KS_CORE_HOST_H
#define KS_CORE_HOST_H

#include <sqlite3ext.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

SQLITE_EXTENSION_INIT3

enum { KS_CACHE_LINE_BYTES = 64 };

#define KS_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define KS_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Returns a failure to the caller. For functions that own nothing at that point. */
#define KS_TRY(call)                                                                               \
  do {                                                                                             \
    int try_rc = (call);                                                                           \
    if (try_rc != SQLITE_OK) return try_rc;                                                        \
  } while (0)

/* Borrowed bytes, not NUL-terminated. */
typedef struct KsSlice {
  const char *bytes;
  size_t size;
} KsSlice;

#endif
