/* zone.c: TZif files (RFC 8536). A file lists past changes of offset, and ends with a POSIX rule
 * for the years after them. Leap seconds are ignored, as in Java. */
#include "core/zone.h"

#include "core/datetime.h"
#include "core/number.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MAX_NAME_BYTES = 64, MAX_FILE_BYTES = 16384, ABBREVIATION_BYTES = 16 };

typedef struct Offset {
  int64_t millis; /* ahead of UTC */
  char abbreviation[ABBREVIATION_BYTES];
} Offset;

typedef struct Change {
  int64_t instant;
  const Offset *offset;
} Change;

/* The nth weekday of a month, where the fifth is the last, at a time by the clock until then. */
typedef struct Yearly {
  int64_t month, week, weekday, millis;
} Yearly;

typedef struct Span {
  int64_t start, end;
  const Offset *offset;
} Span;

struct KsZone {
  const char *name;
  KS_LIST(Change) changes; /* the first is at the beginning of time */
  bool has_summer;         /* after the last change */
  Offset standard, summer;
  Yearly summer_start, summer_end;
  Span *last_asked;
};

static int64_t yearly_instant(const Yearly *rule, int year, const Offset *before) {
  int64_t first = ks_date_to_days((KsDate){year, (int)rule->month, 1});
  int64_t day = ks_floor_mod(rule->weekday - ks_weekday(first), 7) + 7 * (rule->week - 1);
  if (day >= ks_days_in_month(year, (int)rule->month)) day -= 7;
  return (first + day) * KS_MS_PER_DAY + rule->millis - before->millis;
}

static void narrow(Span *span, int64_t instant, Change change) {
  if (change.instant > instant) {
    if (change.instant < span->end) span->end = change.instant;
  } else if (change.instant >= span->start) {
    span->start = change.instant, span->offset = change.offset;
  }
}

static Span find_span(const KsZone *zone, int64_t instant) {
  const Change *changes = zone->changes.items;
  int low = 0, high = zone->changes.count;
  while (high - low > 1) {
    int middle = (low + high) / 2;
    *(changes[middle].instant <= instant ? &low : &high) = middle;
  }
  Span span = {changes[low].instant, INT64_MAX, changes[low].offset};
  if (high < zone->changes.count) span.end = changes[high].instant;
  if (high < zone->changes.count || !zone->has_summer || instant > INT64_MAX / 2) return span;
  int this_year = ks_date_from_days(ks_floor_div(instant, KS_MS_PER_DAY)).year;
  for (int year = this_year - 1; year <= this_year + 1; year++) {
    const Offset *standard = &zone->standard, *summer = &zone->summer;
    narrow(&span, instant, (Change){yearly_instant(&zone->summer_start, year, standard), summer});
    narrow(&span, instant, (Change){yearly_instant(&zone->summer_end, year, summer), standard});
  }
  return span;
}

static const Offset *offset_at(const KsZone *zone, int64_t instant) {
  static const Offset utc = {0, "UTC"};
  if (!zone) return &utc;
  Span *span = zone->last_asked;
  if (instant < span->start || instant >= span->end) *span = find_span(zone, instant);
  return span->offset;
}

/* Wraps rather than overflows at the ends of time. */
static int64_t shifted(int64_t millis, int64_t by) { return (int64_t)((uint64_t)millis + by); }

int64_t ks_zone_to_local(const KsZone *zone, int64_t instant) {
  return shifted(instant, offset_at(zone, instant)->millis);
}

static int64_t to_instant(const KsZone *zone, int64_t local, bool later) {
  int64_t before = offset_at(zone, shifted(local, -KS_MS_PER_DAY))->millis;
  int64_t after = offset_at(zone, shifted(local, KS_MS_PER_DAY))->millis;
  if (before == after) return shifted(local, -before);
  bool before_holds = offset_at(zone, local - before)->millis == before;
  bool after_holds = offset_at(zone, local - after)->millis == after;
  return local - (after_holds && (later || !before_holds) ? after : before);
}

int64_t ks_zone_to_instant(const KsZone *zone, int64_t local) {
  return to_instant(zone, local, false);
}

int64_t ks_zone_to_later_instant(const KsZone *zone, int64_t local) {
  return to_instant(zone, local, true);
}

const KsZone *ks_zone_twin(KsArena *arena, const KsZone *zone) {
  KsZone *twin = zone ? ks_arena_copy(arena, zone, sizeof *zone) : NULL;
  if (twin) twin->last_asked = KS_NEW(arena, Span);
  return twin;
}

const char *ks_zone_name(const KsZone *zone) { return zone ? zone->name : "UTC"; }

const char *ks_zone_abbreviation(const KsZone *zone, int64_t instant) {
  return offset_at(zone, instant)->abbreviation;
}

/* The POSIX rule: EST5EDT,M3.2.0,M11.1.0/2 */

static void take_abbreviation(KsSlice *text, Offset *offset) {
  const char *stops = ks_take_character(text, '<') ? ">" : "+-0123456789,\n";
  for (int size = 0; text->size && !strchr(stops, *text->bytes); text->bytes++, text->size--)
    if (size < ABBREVIATION_BYTES - 1) offset->abbreviation[size++] = *text->bytes;
  ks_take_character(text, '>');
}

/* Leaves `millis` alone if there is no time. */
static void take_clock_time(KsSlice *text, int sign, int64_t *millis) {
  if (!ks_take_character(text, '+') && ks_take_character(text, '-')) sign = -sign;
  int64_t field;
  if (!ks_take_digits(text, 3, &field)) return;
  *millis = sign * field * KS_MS_PER_HOUR;
  for (int64_t unit = KS_MS_PER_MINUTE; ks_take_character(text, ':'); unit /= 60) {
    ks_take_digits(text, 2, &field);
    *millis += sign * field * unit;
  }
}

static bool take_yearly(KsSlice *text, Yearly *out) {
  bool complete = ks_take_character(text, ',') && ks_take_character(text, 'M') &&
                  ks_take_digits(text, 2, &out->month) && ks_take_character(text, '.') &&
                  ks_take_digits(text, 1, &out->week) && ks_take_character(text, '.') &&
                  ks_take_digits(text, 1, &out->weekday);
  out->millis = 2 * KS_MS_PER_HOUR;
  if (ks_take_character(text, '/')) take_clock_time(text, 1, &out->millis);
  return complete && out->month >= 1 && out->month <= 12;
}

/* Without a yearly rule, the last change holds for ever. POSIX counts offsets westward. */
static void read_rule(KsZone *zone, KsSlice text) {
  ks_take_character(&text, '\n');
  take_abbreviation(&text, &zone->standard);
  take_clock_time(&text, -1, &zone->standard.millis);
  take_abbreviation(&text, &zone->summer);
  zone->summer.millis = zone->standard.millis + KS_MS_PER_HOUR;
  take_clock_time(&text, -1, &zone->summer.millis);
  zone->has_summer =
      take_yearly(&text, &zone->summer_start) && take_yearly(&text, &zone->summer_end);
}

/* The file */

typedef struct Counts {
  size_t utc_flags, standard_flags, leaps, changes, offsets, abbreviation_bytes;
} Counts;

static uint64_t read_big_endian(KsReader *reader, int size) {
  uint64_t number = 0;
  while (size--) number = number << 8 | (uint64_t)ks_read_byte(reader);
  return number;
}

static Counts read_header(KsReader *reader) {
  if (!ks_slice_starts_with(ks_read_bytes(reader, 20), ks_slice("TZif"))) reader->failed = true;
  size_t counts[6];
  for (int i = 0; i < KS_COUNT(counts); i++) counts[i] = read_big_endian(reader, 4);
  return (Counts){counts[0], counts[1], counts[2], counts[3], counts[4], counts[5]};
}

typedef struct Block {
  KsReader instants, choices, offsets;
  KsSlice abbreviations;
  size_t change_count, offset_count;
} Block;

static Block read_block(KsReader *reader, size_t time_size) {
  Counts counts = read_header(reader);
  Block block = {.change_count = counts.changes, .offset_count = counts.offsets};
  block.instants = ks_reader(ks_read_bytes(reader, counts.changes * time_size));
  block.choices = ks_reader(ks_read_bytes(reader, counts.changes));
  block.offsets = ks_reader(ks_read_bytes(reader, counts.offsets * 6));
  block.abbreviations = ks_read_bytes(reader, counts.abbreviation_bytes);
  ks_read_bytes(reader, counts.leaps * (time_size + 4) + counts.standard_flags + counts.utc_flags);
  return block;
}

static void read_offset(Block *block, Offset *out) {
  out->millis = (int32_t)read_big_endian(&block->offsets, 4) * KS_MS_PER_SECOND;
  size_t start = read_big_endian(&block->offsets, 2) & 0xff; /* after the summer flag */
  if (start < block->abbreviations.size)
    snprintf(out->abbreviation, sizeof out->abbreviation, "%.*s",
             (int)(block->abbreviations.size - start), block->abbreviations.bytes + start);
}

/* False for a file of another kind, and when memory runs out. */
static bool read_zone(KsArena *arena, KsZone *zone, KsSlice file) {
  KsReader reader = ks_reader(file);
  read_block(&reader, 4); /* the same, for 32-bit readers */
  Block block = read_block(&reader, 8);
  if (reader.failed || !block.offset_count) return false;
  Offset *offsets = KS_NEW_ARRAY(arena, Offset, block.offset_count);
  if (!offsets || !KS_PUSH(arena, &zone->changes, (Change){INT64_MIN, offsets})) return false;
  for (size_t i = 0; i < block.offset_count; i++) read_offset(&block, &offsets[i]);
  for (size_t i = 0; i < block.change_count; i++) {
    int64_t seconds = (int64_t)read_big_endian(&block.instants, 8), instant;
    size_t choice = (size_t)ks_read_byte(&block.choices);
    if (choice >= block.offset_count) return false;
    if (__builtin_mul_overflow(seconds, KS_MS_PER_SECOND, &instant)) continue;
    if (!KS_PUSH(arena, &zone->changes, (Change){instant, &offsets[choice]})) return false;
  }
  read_rule(zone, (KsSlice){reader.next, (size_t)(reader.end - reader.next)});
  return true;
}

/* Java's three-letter names that the zone data lacks. */
static const char *full_name(const char *name) {
  static const char *const aliases[][2] = {
      {"AET", "Australia/Sydney"}, {"BET", "America/Sao_Paulo"}, {"CST", "America/Chicago"},
      {"CTT", "Asia/Shanghai"},    {"ECT", "Europe/Paris"},      {"IST", "Asia/Kolkata"},
      {"JST", "Asia/Tokyo"},       {"NST", "Pacific/Auckland"},  {"PST", "America/Los_Angeles"},
  };
  for (int i = 0; i < KS_COUNT(aliases); i++)
    if (strcmp(name, aliases[i][0]) == 0) return aliases[i][1];
  return name;
}

static bool load_file(KsArena *arena, KsZone *zone) {
  /* With no dot in it, a name cannot leave the folder. */
  if (strchr(zone->name, '.') || zone->name[0] == '/') return false;
  const char *folder = getenv("TZDIR");
  char path[PATH_MAX], bytes[MAX_FILE_BYTES];
  snprintf(path, sizeof path, "%s/%s", folder && *folder ? folder : "/usr/share/zoneinfo",
           full_name(zone->name));
  FILE *file = fopen(path, "rbe");
  if (!file) return false;
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  return read_zone(arena, zone, (KsSlice){bytes, size});
}

/* UTC, GMT+8, +08:00 or Z. */
static bool load_fixed(KsArena *arena, KsZone *zone) {
  const char *name = zone->name;
  bool prefixed = sqlite3_strnicmp(name, "UTC", 3) == 0 || sqlite3_strnicmp(name, "GMT", 3) == 0;
  KsSlice text = ks_slice(prefixed ? name + 3 : name);
  if ((text.size || !prefixed) && (!ks_take_offset(&text, &zone->standard.millis) || text.size))
    return false;
  snprintf(zone->standard.abbreviation, ABBREVIATION_BYTES, "%s", name);
  return KS_PUSH(arena, &zone->changes, (Change){INT64_MIN, &zone->standard});
}

int ks_zone_load(KsArena *arena, const char *name, const KsZone **out, KsError *err) {
  KsZone *zone = KS_NEW(arena, KsZone);
  if (!zone) return ks_oom(err);
  zone->last_asked = KS_NEW(arena, Span);
  zone->name = ks_arena_text(arena, name, strnlen(name, MAX_NAME_BYTES));
  if (!zone->last_asked || !zone->name) return ks_oom(err);
  if (load_fixed(arena, zone) || load_file(arena, zone)) {
    *out = zone;
    return SQLITE_OK;
  }
  if (arena->failed) return ks_oom(err);
  return ks_fail(err,
                 "unknown time zone '%s': write a name from the system's zone data (tzdata), such "
                 "as 'Asia/Shanghai', or an offset such as '+08:00'",
                 ks_excerpt(ks_slice(name)).text);
}

/* For a host that has no name for its zone. */
static const char *present_offset(KsArena *arena) {
  time_t now = time(NULL);
  struct tm local;
  if (!localtime_r(&now, &local) || !local.tm_gmtoff) return "UTC";
  long minutes = labs(local.tm_gmtoff) / 60;
  return ks_arena_printf(arena, "%c%02ld:%02ld", local.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
                         minutes % 60);
}

const char *ks_zone_host_name(KsArena *arena) {
  static const char folder[] = "zoneinfo/";
  char link[PATH_MAX] = "";
  const char *name = getenv("TZ");
  if (!name) name = readlink("/etc/localtime", link, sizeof link - 1) > 0 ? link : "";
  if (*name == ':') name++;
  const char *in_folder = strstr(name, folder);
  KsZone zone = {.name = in_folder ? in_folder + strlen(folder) : name};
  if (load_file(arena, &zone)) return ks_arena_text(arena, zone.name, strlen(zone.name));
  return arena->failed ? NULL : present_offset(arena);
}
