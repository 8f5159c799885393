/* bytes.h: comparing and copying runs of bytes. Most are so short that a call to the C
 * library would cost more than the work. */
#ifndef KS_CORE_BYTES_H
#define KS_CORE_BYTES_H

#include "core/host.h"

#include <endian.h>
#include <string.h>

/* Times a byte, that byte in each place of a word. */
#define KS_EACH_BYTE UINT64_C(0x0101010101010101)

static inline KsSlice ks_slice(const char *text) { return (KsSlice){text, strlen(text)}; }

/* In the machine's byte order, from any address. */
static inline uint64_t ks_load64(const char *at) {
  uint64_t word;
  memcpy(&word, at, sizeof word);
  return word;
}

static inline uint32_t ks_load32(const char *at) {
  uint32_t word;
  memcpy(&word, at, sizeof word);
  return word;
}

/* Up to eight bytes, then zeros, as a number that sorts as they do. */
static inline uint64_t ks_leading_word(const char *at, size_t size) {
  if (size >= 8) return be64toh(ks_load64(at));
  if (size >= 4)
    return (uint64_t)be32toh(ks_load32(at)) << 32 | (uint64_t)be32toh(ks_load32(at + size - 4))
                                                        << 8 * (8 - size);
  if (!size) return 0;
  const unsigned char *bytes = (const unsigned char *)at;
  return (uint64_t)bytes[0] << 56 | (uint64_t)bytes[size / 2] << (56 - 8 * (size / 2)) |
         (uint64_t)bytes[size - 1] << (64 - 8 * size);
}

/* memcpy, but it returns the end, and takes NULL for nothing. */
static inline char *ks_copy(char *to, const char *from, size_t size) {
  __asm__("" : "+r"(from)); /* or GCC warns of the branches that a small array cannot take */
  if (size > 32) {
    memcpy(to, from, size);
  } else if (size >= 16) {
    memcpy(to, from, 16), memcpy(to + size - 16, from + size - 16, 16);
  } else if (size >= 8) {
    memcpy(to, from, 8), memcpy(to + size - 8, from + size - 8, 8);
  } else if (size >= 4) {
    memcpy(to, from, 4), memcpy(to + size - 4, from + size - 4, 4);
  } else if (size) {
    to[0] = from[0], to[size / 2] = from[size / 2], to[size - 1] = from[size - 1];
  }
  return to + size;
}

static inline int ks_bytes_compare(const char *left, const char *right, size_t size) {
  uint64_t ours = ks_leading_word(left, size), theirs = ks_leading_word(right, size);
  for (size_t at = 8; ours == theirs && at < size; at += 8) {
    if (size > 64) return memcmp(left, right, size);
    if (at + 8 > size) at = size - 8;
    ours = be64toh(ks_load64(left + at)), theirs = be64toh(ks_load64(right + at));
  }
  return (ours > theirs) - (ours < theirs);
}

static inline int ks_slice_compare(KsSlice left, KsSlice right) {
  int order =
      ks_bytes_compare(left.bytes, right.bytes, left.size < right.size ? left.size : right.size);
  return order ? order : (left.size > right.size) - (left.size < right.size);
}

static inline bool ks_slice_starts_with(KsSlice whole, KsSlice prefix) {
  const char *left = whole.bytes, *right = prefix.bytes;
  size_t size = prefix.size;
  if (size > whole.size) return false;
  if (size < 8) return ks_leading_word(left, size) == ks_leading_word(right, size);
  if (size > 16) return memcmp(left, right, size) == 0;
  return ks_load64(left) == ks_load64(right) &&
         ks_load64(left + size - 8) == ks_load64(right + size - 8);
}

/* How many bytes both begin with. */
static inline size_t ks_shared_size(KsSlice left, KsSlice right) {
  size_t size = 0;
  while (size < left.size && size < right.size && left.bytes[size] == right.bytes[size]) size++;
  return size;
}

static inline bool ks_slice_equals(KsSlice left, KsSlice right) {
  return left.size == right.size && ks_slice_starts_with(left, right);
}

#endif
