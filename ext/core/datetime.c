/* datetime.c: calendar arithmetic counts years from March, which puts the leap day last. */
#include "core/datetime.h"

#include "core/number.h"

enum {
  DAYS_PER_400_YEARS = 146097,
  DAYS_PER_4_YEARS = 1461,
  DAYS_PER_5_MONTHS = 153,   /* from March on, their lengths repeat */
  DAYS_BEFORE_1970 = 719468, /* from 0000-03-01 */
  FRACTION_DIGITS = 9,
};

int64_t ks_date_to_days(KsDate date) {
  enum { ERAS = 1 << 23 }; /* of 400 years, added so that no year is negative */
  uint64_t year = (uint64_t)(date.year + INT64_C(400) * ERAS - (date.month < 3));
  unsigned month = (unsigned)(date.month < 3 ? date.month + 9 : date.month - 3);
  uint64_t days =
      year * 365 + year / 4 - year / 100 + year / 400 + (DAYS_PER_5_MONTHS * month + 2) / 5;
  return (int64_t)days + date.day - 1 - DAYS_BEFORE_1970 - (int64_t)DAYS_PER_400_YEARS * ERAS;
}

KsDate ks_date_from_days(int64_t days) {
  int64_t quarter_days = 4 * (days + DAYS_BEFORE_1970) + 3;
  int64_t century = ks_floor_div(quarter_days, DAYS_PER_400_YEARS);
  int within_century = (int)(quarter_days - century * DAYS_PER_400_YEARS) | 3;
  int year = (int)(century * 100) + within_century / DAYS_PER_4_YEARS;
  int day_of_year = within_century % DAYS_PER_4_YEARS / 4;
  int month = (5 * day_of_year + 2) / DAYS_PER_5_MONTHS;
  int day = day_of_year - (DAYS_PER_5_MONTHS * month + 2) / 5 + 1;
  return month < 10 ? (KsDate){year, month + 3, day} : (KsDate){year + 1, month - 9, day};
}

int ks_days_in_month(int year, int month) {
  static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  return lengths[month - 1] + (month == 2 && year % 4 == 0 && (year % 100 || year % 400 == 0));
}

int ks_day_of_year(int64_t days) {
  return (int)(days - ks_date_to_days((KsDate){ks_date_from_days(days).year, 1, 1})) + 1;
}

bool ks_date_valid(KsDate date) {
  return date.month >= 1 && date.month <= 12 && date.day >= 1 &&
         date.day <= ks_days_in_month(date.year, date.month);
}

int64_t ks_add_months(int64_t millis, int32_t months) {
  KsDate date = ks_date_from_days(ks_floor_div(millis, KS_MS_PER_DAY));
  int64_t total = (int64_t)date.year * 12 + date.month - 1 + months;
  date.year = (int)ks_floor_div(total, 12);
  date.month = (int)ks_floor_mod(total, 12) + 1;
  int last = ks_days_in_month(date.year, date.month);
  if (date.day > last) date.day = last;
  return ks_date_to_days(date) * KS_MS_PER_DAY + ks_floor_mod(millis, KS_MS_PER_DAY);
}

KsTimestamp ks_timestamp_cut(KsTimestamp time, int precision) {
  if (precision == 3) return (KsTimestamp){time.millis, 0};
  if (precision > 3) {
    time.nanos -= time.nanos % (int32_t)ks_powers_of_ten[FRACTION_DIGITS - precision];
    return time;
  }
  int64_t step = (int64_t)ks_powers_of_ten[3 - precision];
  return (KsTimestamp){time.millis - ks_floor_mod(time.millis, step), 0};
}

/* One or two digits, up to `most`. */
static inline bool take_field(KsSlice *text, int most, int64_t *out) {
  return ks_take_digits(text, 2, out) && *out <= most;
}

static bool take_date(KsSlice *text, int64_t *days) {
  int64_t year, month, day = 1;
  if (ks_take_digits(text, 4, &year) != 4) return false;
  char separator = text->size && *text->bytes == '/' ? '/' : '-';
  if (!ks_take_character(text, separator) || !take_field(text, 12, &month)) return false;
  if (text->size && !(ks_take_character(text, separator) && take_field(text, 31, &day)))
    return false;
  KsDate date = {(int)year, (int)month, (int)day};
  *days = ks_date_to_days(date);
  return ks_date_valid(date);
}

/* Digits past the nanoseconds are dropped. */
static int64_t take_fraction(KsSlice *text) {
  int64_t nanos, dropped;
  int count = ks_take_digits(text, FRACTION_DIGITS, &nanos);
  while (ks_take_digits(text, 1, &dropped)) continue;
  return nanos * (int64_t)ks_powers_of_ten[FRACTION_DIGITS - count];
}

bool ks_take_offset(KsSlice *text, int64_t *millis) {
  *millis = 0;
  if (ks_take_character(text, 'Z') || ks_take_character(text, 'z')) return true;
  bool negative = ks_take_character(text, '-');
  if (!negative && !ks_take_character(text, '+')) return false;
  int64_t field;
  if (!take_field(text, 18, &field)) return false;
  *millis = field * KS_MS_PER_HOUR;
  for (int64_t unit = KS_MS_PER_MINUTE; unit >= KS_MS_PER_SECOND; unit /= 60) {
    KsSlice rest = *text;
    ks_take_character(&rest, ':');
    if (ks_take_digits(&rest, 2, &field) != 2 || field > 59) break;
    *millis += field * unit;
    *text = rest;
  }
  if (negative) *millis = -*millis;
  return true;
}

/* 24:00:00 is the end of the day. */
bool ks_parse_time(KsSlice text, KsWrittenTime *out) {
  int64_t hour, minute, second = 0, nanos = 0;
  if (!take_field(&text, 24, &hour) || !ks_take_character(&text, ':') ||
      !take_field(&text, 59, &minute))
    return false;
  if (ks_take_character(&text, ':')) {
    if (!take_field(&text, 59, &second)) return false;
    if (ks_take_character(&text, '.')) nanos = take_fraction(&text);
  }
  if (hour == 24 && (minute || second || nanos)) return false;
  int64_t millis = hour * KS_MS_PER_HOUR + minute * KS_MS_PER_MINUTE + second * KS_MS_PER_SECOND;
  *out = (KsWrittenTime){.local = {millis + nanos / KS_NANOS_PER_MS, nanos % KS_NANOS_PER_MS},
                         .has_offset = text.size > 0};
  if (!out->has_offset) return true;
  ks_take_character(&text, ' ');
  if (ks_slice_equals(text, ks_slice("UTC"))) return true;
  return ks_take_offset(&text, &out->offset) && !text.size;
}

bool ks_parse_timestamp(KsSlice text, KsWrittenTime *out) {
  int64_t days;
  if (!take_date(&text, &days)) return false;
  *out = (KsWrittenTime){0};
  if (text.size) {
    if (!ks_take_character(&text, ' ') && !ks_take_character(&text, 'T') &&
        !ks_take_character(&text, 't'))
      return false;
    while (ks_take_character(&text, ' ')) continue;
    if (!ks_parse_time(text, out)) return false;
  }
  out->local.millis += days * KS_MS_PER_DAY;
  return true;
}

/* Checks eight bytes against a pattern whose digits are zeros. Each byte of `pairs` becomes the
 * two-digit number that starts there. */
static inline bool read_pairs(const char *at, const char pattern[8], unsigned char pairs[8]) {
  uint64_t model = le64toh(ks_load64(pattern)), values = le64toh(ks_load64(at)) ^ model, marks = 0;
#pragma GCC unroll 8
  for (int i = 0; i < 8; i++) marks |= pattern[i] == '0' ? 0 : UINT64_C(0xff) << 8 * i;
  uint64_t numbers = htole64(values * 10 + (values >> 8));
  memcpy(pairs, &numbers, sizeof numbers);
  return !(values & marks) && !ks_non_digits(values ^ '0' * KS_EACH_BYTE);
}

bool ks_parse_usual_timestamp(KsSlice text, int64_t *millis) {
  enum { WHOLE_SECONDS = 19, WITH_MILLIS = 23 };
  unsigned char front[8], back[8], time[8], fraction[8] = {0};
  if ((text.size != WHOLE_SECONDS && text.size != WITH_MILLIS) ||
      !read_pairs(text.bytes, "0000-00-", front) || !read_pairs(text.bytes + 2, "00-00-00", back) ||
      (text.bytes[10] != ' ' && text.bytes[10] != 'T') ||
      !read_pairs(text.bytes + 11, "00:00:00", time) ||
      (text.size == WITH_MILLIS && !read_pairs(text.bytes + 15, "0:00.000", fraction)))
    return false;
  KsDate date = {front[0] * 100 + front[2], front[5], back[6]};
  if (!ks_date_valid(date) || time[0] > 23 || time[3] > 59 || time[6] > 59) return false;
  *millis = ks_date_to_days(date) * KS_MS_PER_DAY + time[0] * KS_MS_PER_HOUR +
            time[3] * KS_MS_PER_MINUTE + time[6] * KS_MS_PER_SECOND + fraction[5] * 10 +
            fraction[7] / 10;
  return true;
}

static char *put_pair(char *next, int64_t number) {
  next[0] = (char)('0' + number / 10), next[1] = (char)('0' + number % 10);
  return next + 2;
}

void ks_write_date(KsBuffer *out, int64_t days) {
  KsDate date = ks_date_from_days(days);
  char rest[] = "-MM-DD";
  put_pair(rest + 1, date.month), put_pair(rest + 4, date.day);
  ks_write_integer(out, date.year, 4);
  ks_buffer_append(out, rest, sizeof rest - 1);
}

void ks_write_time(KsBuffer *out, KsTimestamp time, int precision) {
  int64_t seconds = ks_floor_mod(time.millis, KS_MS_PER_DAY) / KS_MS_PER_SECOND;
  int32_t nanos = ks_nano_of_second(time);
  char text[] = "HH:MM:SS.123456789";
  put_pair(text, seconds / 3600), put_pair(text + 3, seconds / 60 % 60);
  char *point = put_pair(text + 6, seconds % 60);
  for (int i = FRACTION_DIGITS; i > 0; i--, nanos /= 10) point[i] = (char)('0' + nanos % 10);
  ks_buffer_append(out, text, (size_t)(point - text) + (precision ? 1 + precision : 0));
}

void ks_write_timestamp(KsBuffer *out, KsTimestamp time, int precision) {
  ks_write_date(out, ks_floor_div(time.millis, KS_MS_PER_DAY));
  ks_buffer_byte(out, ' ');
  ks_write_time(out, time, precision);
}
