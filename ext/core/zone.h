/* zone.h: time zones from the system's zone data, without touching the process's TZ. */
#ifndef KS_CORE_ZONE_H
#define KS_CORE_ZONE_H

#include "core/error.h"
#include "core/memory.h"

/* Wherever a zone is taken, NULL is UTC. A zone remembers its last answer, so it serves one
 * thread at a time. */
typedef struct KsZone KsZone;

/* 'Asia/Shanghai', 'UTC', 'GMT+08:00', '+08:00'. The zone lives in `arena`. */
int ks_zone_load(KsArena *arena, const char *name, const KsZone **out, KsError *err);
/* The same zone for another thread, for as long as the first lasts. `arena` records a failure. */
const KsZone *ks_zone_twin(KsArena *arena, const KsZone *zone);
/* A name that ks_zone_load takes, for the host's zone; NULL when memory runs out. */
const char *ks_zone_host_name(KsArena *arena);

/* In milliseconds. As in Java, a skipped local time moves forward and a repeated one is the
 * earlier. */
int64_t ks_zone_to_local(const KsZone *zone, int64_t instant);
int64_t ks_zone_to_instant(const KsZone *zone, int64_t local);
/* The same, but a repeated time is the later, as in Java's older Calendar. */
int64_t ks_zone_to_later_instant(const KsZone *zone, int64_t local);

const char *ks_zone_name(const KsZone *zone);
/* 'CST' or 'EDT'; valid until the zone is next used. */
const char *ks_zone_abbreviation(const KsZone *zone, int64_t instant);

#endif
