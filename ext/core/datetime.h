/* datetime.h: the proleptic Gregorian calendar, and dates and times as SQL spells them. */
#ifndef KS_CORE_DATETIME_H
#define KS_CORE_DATETIME_H

#include "core/buffer.h"
#include "core/value.h"

#define KS_MS_PER_SECOND INT64_C(1000)
#define KS_MS_PER_MINUTE INT64_C(60000)
#define KS_MS_PER_HOUR INT64_C(3600000)
#define KS_MS_PER_DAY INT64_C(86400000)
#define KS_NANOS_PER_MS 1000000

/* The years 0000 to 9999, which SQL's types hold. */
#define KS_MIN_TIMESTAMP_MS INT64_C(-62167219200000)
#define KS_MAX_TIMESTAMP_MS INT64_C(253402300799999)

static inline bool ks_timestamp_in_range(int64_t millis) {
  return millis >= KS_MIN_TIMESTAMP_MS && millis <= KS_MAX_TIMESTAMP_MS;
}

/* Division that rounds toward minus infinity, and its remainder. `divisor` is positive. */
static inline int64_t ks_floor_div(int64_t number, int64_t divisor) {
  return number / divisor - (number % divisor < 0);
}
static inline int64_t ks_floor_mod(int64_t number, int64_t divisor) {
  int64_t remainder = number % divisor;
  return remainder < 0 ? remainder + divisor : remainder;
}

typedef struct KsDate {
  int year, month, day; /* month and day count from 1 */
} KsDate;

/* Days count from 1970-01-01. A day past the end of its month runs on into the next. */
int64_t ks_date_to_days(KsDate date);
KsDate ks_date_from_days(int64_t days);
int ks_days_in_month(int year, int month);
/* From 1. */
int ks_day_of_year(int64_t days);
bool ks_date_valid(KsDate date);
/* 0 for Sunday to 6 for Saturday. */
static inline int ks_weekday(int64_t days) { return (int)ks_floor_mod(days + 4, 7); }
/* Keeps the time of day, and stops at the last day of a shorter month. */
int64_t ks_add_months(int64_t millis, int32_t months);

static inline int32_t ks_nano_of_second(KsTimestamp time) {
  return (int32_t)ks_floor_mod(time.millis, KS_MS_PER_SECOND) * KS_NANOS_PER_MS + time.nanos;
}
/* Drops all but `precision` digits of the second's fraction. */
KsTimestamp ks_timestamp_cut(KsTimestamp time, int precision);

/* A reading of a wall clock, and the offset from UTC if one was written after it. */
typedef struct KsWrittenTime {
  KsTimestamp local;
  bool has_offset;
  int64_t offset; /* milliseconds */
} KsWrittenTime;

/* Each is false unless all of `text` is a time that exists. Fields need no padding, a T may part
 * date and time, and the seconds or the whole time may be left out. */
bool ks_parse_timestamp(KsSlice text, KsWrittenTime *out);
/* Only the commonest of those, 2030-01-31 23:59:59 with three more digits or none, but quickly. */
bool ks_parse_usual_timestamp(KsSlice text, int64_t *millis);
bool ks_parse_time(KsSlice text, KsWrittenTime *out);
/* Takes Z, +8, +08, +0800, +08:00 or +08:00:00 from the start of `text`. */
bool ks_take_offset(KsSlice *text, int64_t *millis);

/* 2023-06-21, 08:00:00.000 and both; the fraction has exactly `precision` digits. */
void ks_write_date(KsBuffer *out, int64_t days);
void ks_write_time(KsBuffer *out, KsTimestamp time, int precision);
void ks_write_timestamp(KsBuffer *out, KsTimestamp time, int precision);

#endif
