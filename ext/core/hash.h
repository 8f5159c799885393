/* hash.h: xxHash, compiled into each file that uses it. */
#ifndef KS_CORE_HASH_H
#define KS_CORE_HASH_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#endif
