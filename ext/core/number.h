/* number.h: numbers to and from text, whatever the host's locale. */
#ifndef KS_CORE_NUMBER_H
#define KS_CORE_NUMBER_H

#include "core/decimal.h"

static inline bool ks_is_digit(char character) { return character >= '0' && character <= '9'; }

static inline bool ks_take_character(KsSlice *text, char character) {
  if (!text->size || *text->bytes != character) return false;
  text->bytes++, text->size--;
  return true;
}

/* Takes up to `most` digits, no more than 18, from the start of `text`, and returns how many. */
static inline int ks_take_digits(KsSlice *text, int most, int64_t *out) {
  int count = 0;
  int64_t number = 0;
  for (; count < most && (size_t)count < text->size && ks_is_digit(text->bytes[count]); count++)
    number = number * 10 + (text->bytes[count] - '0');
  text->bytes += count, text->size -= count;
  *out = number;
  return count;
}

/* The top bit of each byte that is no digit; exact up to the lowest such byte. */
static inline uint64_t ks_non_digits(uint64_t word) {
  uint64_t values = word ^ '0' * KS_EACH_BYTE;
  return (values | (values + (0x80 - 10) * KS_EACH_BYTE)) & 0x80 * KS_EACH_BYTE;
}

/* From one to eight bytes, all at once. False unless all are digits. */
static inline bool ks_read_few_digits(const char *at, size_t count, uint64_t *out) {
  const uint64_t zeros = '0' * KS_EACH_BYTE;
  uint64_t digits = (ks_leading_word(at, count) ^ zeros) >> 8 * (8 - count);
  uint64_t pairs = (digits >> 8 & 0x00ff00ff00ff00ff) * 10 + (digits & 0x00ff00ff00ff00ff);
  uint64_t fours = (pairs >> 16 & 0x0000ffff0000ffff) * 100 + (pairs & 0x0000ffff0000ffff);
  *out = (fours >> 32) * 10000 + (fours & 0xffffffff);
  return !ks_non_digits(digits ^ zeros);
}

/* The usual whole number: a minus sign at most, and up to sixteen digits. False for any other. */
static inline bool ks_read_plain_integer(KsSlice text, int64_t *out) {
  bool negative = ks_take_character(&text, '-');
  uint64_t high = 0, low;
  size_t high_count = text.size > 8 ? text.size - 8 : 0;
  if (!text.size || high_count > 8 ||
      (high_count && !ks_read_few_digits(text.bytes, high_count, &high)) ||
      !ks_read_few_digits(text.bytes + high_count, text.size - high_count, &low))
    return false;
  int64_t magnitude = (int64_t)(high * 100000000 + low);
  *out = negative ? -magnitude : magnitude;
  return true;
}

/* A number as written: a sign, digits around an optional point, and an optional exponent. */
typedef struct KsNumeral {
  bool negative, has_exponent;
  KsSlice whole, fraction; /* digits; one may be empty */
  int exponent;
} KsNumeral;

/* False unless all of `text` is a numeral. */
bool ks_numeral_scan(KsSlice text, KsNumeral *out);

typedef enum KsRounding { KS_ROUND_HALF_UP, KS_ROUND_DOWN } KsRounding;

/* The numeral times ten to the `scale`, as a whole number. False past 38 digits. */
bool ks_numeral_scaled(const KsNumeral *numeral, int scale, KsRounding rounding, KsInt128 *out);
bool ks_numeral_is_whole(const KsNumeral *numeral);
/* The nearest double, or with `single` the nearest float; infinite when out of range. */
double ks_numeral_real(const KsNumeral *numeral, bool single);

/* The fewest digits that read back as the same finite double, or with `single` the same float. */
KsDecimal ks_real_digits(double real, bool single); /* its scale may be any integer */
/* The way back. */
double ks_digits_real(KsDecimal digits, bool single);

/* With leading zeros up to `width` digits. */
void ks_write_integer(KsBuffer *out, int64_t integer, int width);
/* Never with an exponent. */
void ks_write_decimal(KsBuffer *out, KsDecimal number);
/* As Java does: 1.0, 0.001, 1.0E7, NaN, -Infinity. */
void ks_write_real(KsBuffer *out, double real, bool single);

#endif
