// One SIMD register of float or double, and the few operations that the kernels need.
// VECTOR_BYTES (16, 32 or 64) is set per build. Each intrinsic has a portable twin, so any
// width compiles for any processor.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#if VECTOR_BYTES == 64 && defined(__AVX512VNNI__)
#define X86(name) _mm512_##name
#elif VECTOR_BYTES == 32 && defined(__AVX2__)
#define X86(name) _mm256_##name
#elif VECTOR_BYTES == 16 && defined(__SSE2__)
#define X86(name) _mm_##name
#elif VECTOR_BYTES == 16 && defined(__aarch64__)
#define NEON
#include <arm_neon.h>
#endif
#ifdef X86
#include <immintrin.h>
#define BY_TYPE(name, ...) \
  if constexpr (sizeof(T) == 4) return {X86(name##_ps)(__VA_ARGS__)}; else return {X86(name##_pd)(__VA_ARGS__)}
#endif

#define SIMD inline __attribute__((always_inline))

template <class T, int N>
struct Lanes {
  typedef T Raw __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T))));
};

// IEEE half precision. Converting exactly needs only a shift and a change of exponent bias.
struct Half {
  uint16_t bits;
  SIMD operator float() const {
    uint32_t magnitude = bits & 0x7fffu;
    uint32_t wide = magnitude << 13 | (magnitude >= 0x7c00u ? 0x7f800000u : 0u) | (bits & 0x8000u) << 16;
    return __builtin_bit_cast(float, wide) * 0x1p112f;
  }
};

// Where each byte's set bits are.
static constexpr struct SetBits {
  uint8_t places[256][8] = {};
  constexpr SetBits() {
    for (int byte = 0; byte < 256; byte++)
      for (int bit = 0, count = 0; bit < 8; bit++)
        if (byte >> bit & 1) places[byte][count++] = bit;
  }
} SET_BITS;

constexpr int COMPARED_BYTES = 16;

// Bit i is set when a[i] equals b[i].
static SIMD unsigned equal_bytes(const uint8_t* a, const uint8_t* b) {
#ifdef X86
  return _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128((const __m128i*)a), _mm_loadu_si128((const __m128i*)b)));
#elif defined(NEON)
  uint8x16_t bits = vceqq_u8(vld1q_u8(a), vld1q_u8(b)) & (uint8x16_t)vdupq_n_u64(0x8040201008040201);
  return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
#else
  unsigned out = 0;
  for (int i = 0; i < COMPARED_BYTES; i++) out |= unsigned(a[i] == b[i]) << i;
  return out;
#endif
}

template <class T>
struct Vec {
  static constexpr int N = VECTOR_BYTES / sizeof(T);
  using Int = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  typedef T Raw __attribute__((vector_size(VECTOR_BYTES)));
  typedef Int Ints __attribute__((vector_size(VECTOR_BYTES)));
  using Each = std::make_integer_sequence<int, N>;
  Raw raw;

  // Memory
  static constexpr int lanes() { return N; }
  static SIMD Vec splat(T value) { return {(Raw)(__builtin_bit_cast(Int, value) - Ints{})}; }
  static SIMD Vec splat_int(Int value) { return {(Raw)(value - Ints{})}; }
  static SIMD Vec load(const T* from) { return {*reinterpret_cast<const typename Lanes<T, N>::Raw*>(from)}; }
  // Loads N values of another type and converts them.
  template <class S>
  static SIMD Vec convert(const S* from) {
    if constexpr (std::is_same_v<S, T>) return load(from);
#if defined(X86) && VECTOR_BYTES > 16
    constexpr bool narrow = std::is_same_v<S, Half> || std::is_same_v<S, uint8_t>;
    if constexpr (sizeof(T) == 8 && (narrow || std::is_same_v<S, float>)) return widen(from);
    if constexpr (sizeof(T) == 4 && narrow) return to_floats(from);
#endif
    Vec out;
    for (int i = 0; i < N; i++) out.raw[i] = static_cast<T>(from[i]);
    return out;
  }
  // Loads 16 bytes into the first lanes. Unlike a whole vector, they seldom span two cache lines.
  static SIMD Vec load_short(const T* from) {
#if defined(X86) && VECTOR_BYTES == 64
    return {(Raw)_mm512_broadcast_f32x4(_mm_loadu_ps((const float*)from))};
#elif defined(X86) && VECTOR_BYTES == 32
    return {(Raw)_mm256_broadcast_ps((const __m128*)from)};
#else
    Vec out = splat(0);
    __builtin_memcpy(&out, from, 16);
    return out;
#endif
  }
  template <class Index>
  static SIMD Vec gather(const T* table, const Index* places) { return gather(table, places, Each{}); }
  // The same from a table that is readable from -1 to `size` rounded up to two vectors.
  static SIMD Vec lookup(const T* table, [[maybe_unused]] std::ptrdiff_t size, const int32_t* places) {
#if defined(X86) && VECTOR_BYTES == 64
    if (size <= 16 * N) {  // permuting a short table in registers beats fetching lane by lane
      __m512i at = _mm512_loadu_si512(places);
      Raw out = _mm512_permutex2var_ps(load(table).raw, at, load(table + N).raw);
      for (int from = 2 * N; from < size; from += 2 * N) {
        Raw part = _mm512_permutex2var_ps(load(table + from).raw, at, load(table + from + N).raw);
        out = (Ints)at >= from ? part : out;
      }
      return {out};
    }
#elif defined(X86) && VECTOR_BYTES == 32
    if (size <= 2 * N) {
      __m256i at = _mm256_loadu_si256((const __m256i*)places);
      Raw low = _mm256_permutevar8x32_ps(load(table).raw, at);
      return {size <= N ? low : (Ints)at < N ? low : _mm256_permutevar8x32_ps(load(table + N).raw, at)};
    }
    // Broadcasts and blends spare the shuffle units, which inserting would wait for.
    auto pair = [&](int i) { return _mm256_blend_ps(splat(table[places[i]]).raw, splat(table[places[i + 1]]).raw, 0xaa); };
    return {_mm256_blend_ps(_mm256_blend_ps(pair(0), pair(2), 0xcc), _mm256_blend_ps(pair(4), pair(6), 0xcc), 0xf0)};
#endif
    return gather(table, places);
  }
  SIMD void store(T* to) const { *reinterpret_cast<typename Lanes<T, N>::Raw*>(to) = raw; }
  template <class S>
  SIMD void store_as(S* to) const {
    using Narrow = typename Lanes<S, N>::Raw;
    *reinterpret_cast<Narrow*>(to) = __builtin_convertvector(raw, Narrow);
  }
  // Stores whole numbers that fit int16.
  SIMD void store_int16(void* to) const {
#if defined(X86) && VECTOR_BYTES == 64
    __m256i whole;
    if constexpr (sizeof(T) == 4) whole = _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(raw));
    else whole = _mm256_castsi128_si256(_mm256_cvtepi32_epi16(_mm512_cvtpd_epi32(raw)));
#elif defined(X86)
    auto ints = __builtin_convertvector(raw, typename Lanes<int32_t, N>::Raw);
    __m128i halves[2] = {};
    __builtin_memcpy(halves, &ints, sizeof ints);
    __m128i whole = _mm_packs_epi32(halves[0], halves[1]);
#else
    int16_t whole[N];
    for (int i = 0; i < N; i++) whole[i] = static_cast<int16_t>(raw[i]);
#endif
    __builtin_memcpy(to, &whole, N * sizeof(int16_t));
  }
  // The floats of this and then of `next`, rounded to the nearest int16.
  SIMD Vec rounded_pairs(Vec next) const {
#ifdef X86
    auto packed = X86(packs_epi32)(X86(cvtps_epi32)(raw), X86(cvtps_epi32)(next.raw));  // mixed every 16 bytes
#if VECTOR_BYTES == 64
    packed = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed);
#elif VECTOR_BYTES == 32
    packed = _mm256_permute4x64_epi64(packed, 0xd8);
#endif
    return {(Raw)packed};
#else
    Vec rounder = splat(0x1.8p23f), out[2];
    (*this + rounder - rounder).store_int16(out);
    (next + rounder - rounder).store_int16((int16_t*)out + N);
    return out[0];
#endif
  }

  // Arithmetic. min and max return `other` when either side is NaN.
  SIMD Vec operator+(Vec other) const { return {raw + other.raw}; }
  SIMD Vec operator-(Vec other) const { return {raw - other.raw}; }
  SIMD Vec operator*(Vec other) const { return {raw * other.raw}; }
  SIMD Vec operator/(Vec other) const { return {raw / other.raw}; }
  SIMD Vec abs() const { return {(Raw)((Ints)raw & ~(Ints)splat(-0.0).raw)}; }
#ifdef X86
  SIMD Vec min(Vec other) const { BY_TYPE(min, raw, other.raw); }
  SIMD Vec max(Vec other) const { BY_TYPE(max, raw, other.raw); }
  SIMD Vec sqrt() const { BY_TYPE(sqrt, raw); }
#else
  SIMD Vec min(Vec other) const { return {raw < other.raw ? raw : other.raw}; }
  SIMD Vec max(Vec other) const { return {raw > other.raw ? raw : other.raw}; }
  SIMD Vec sqrt() const {
    Vec out;
    for (int i = 0; i < N; i++) out.raw[i] = std::sqrt(raw[i]);
    return out;
  }
#endif
  // *this + a * b
  SIMD Vec add_product(Vec a, Vec b) const {
#if defined(X86) && defined(__FMA__)
    BY_TYPE(fmadd, a.raw, b.raw, raw);
#elif defined(NEON)
    if constexpr (sizeof(T) == 4) return {vfmaq_f32(raw, a.raw, b.raw)}; else return {vfmaq_f64(raw, a.raw, b.raw)};
#else
    return *this + a * b;
#endif
  }

  // For numbers whose order matters only where one is not negative. Such floats order as integers do,
  // which AVX2 compares in more of its units and with less delay.
#if defined(X86) && VECTOR_BYTES == 32
  SIMD Vec lower(Vec other) const { return {(Raw)_mm256_min_epi32((__m256i)raw, (__m256i)other.raw)}; }
  SIMD Vec higher(Vec other) const { return {(Raw)_mm256_max_epi32((__m256i)raw, (__m256i)other.raw)}; }
  SIMD Vec is_lower(Vec other) const { return {(Raw)((Ints)raw < (Ints)other.raw)}; }
#else
  SIMD Vec lower(Vec other) const { return min(other); }
  SIMD Vec higher(Vec other) const { return max(other); }
  SIMD Vec is_lower(Vec other) const { return less(other); }
#endif

  // Comparisons give masks: all bits set in the lanes where they hold.
  SIMD Vec less(Vec other) const { return {(Raw)(raw < other.raw)}; }
  SIMD Vec at_most(Vec other) const { return {(Raw)(raw <= other.raw)}; }
  SIMD Vec equals(Vec other) const { return {(Raw)(raw == other.raw)}; }
  SIMD Vec bits_differ(Vec other) const { return {(Raw)((Ints)raw != (Ints)other.raw)}; }
  static SIMD Vec first(std::ptrdiff_t count) { return {(Raw)(iota(Each{}) < Int(count < N ? count : N))}; }
  SIMD Vec select(Vec yes, Vec no) const { return {(Ints)raw != 0 ? yes.raw : no.raw}; }
  SIMD Vec keep(Vec mask) const { return mask.select(*this, splat(0)); }
  // Bit i is set when lane i of this mask is.
  SIMD unsigned bits() const {
#if defined(X86) && VECTOR_BYTES == 64
    return sizeof(T) == 4 ? _mm512_movepi32_mask((__m512i)raw) : _mm512_movepi64_mask((__m512i)raw);
#elif defined(X86)
    if constexpr (sizeof(T) == 4) return X86(movemask_ps)(raw); else return X86(movemask_pd)(raw);
#else
    unsigned out = 0;
    for (int i = 0; i < N; i++) out |= unsigned(((Ints)raw)[i] & 1) << i;
    return out;
#endif
  }

  // Lanes read as integers
  SIMD Vec operator|(Vec other) const { return {(Raw)((Ints)raw | (Ints)other.raw)}; }
  SIMD Vec flip(Vec other) const { return {(Raw)((Ints)raw ^ (Ints)other.raw)}; }
  // The set bits in each 32-bit lane.
  SIMD Vec count_bits() const {
    Unsigned x = (Unsigned)raw;
#if defined(X86) && VECTOR_BYTES > 16
    using Register = decltype(X86(set1_epi32)(0));
    constexpr uint32_t nibbles[4] = {0x02010100, 0x03020201, 0x03020201, 0x04030302};  // the bits in 0 to 15
    Register table = (Register)load_short((const T*)nibbles).raw;
    x = (Unsigned)X86(shuffle_epi8)(table, (Register)(x & 0x0f0f0f0f)) +
        (Unsigned)X86(shuffle_epi8)(table, (Register)(x >> 4 & 0x0f0f0f0f));
#else
    x -= x >> 1 & 0x55555555;
    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
    x = (x + (x >> 4)) & 0x0f0f0f0f;
#endif
    return {(Raw)(x * 0x01010101 >> 24)};
  }
  SIMD Vec add_ints(Vec other) const { return {(Raw)((Unsigned)raw + (Unsigned)other.raw)}; }
  SIMD Vec shift_left(int by) const { return {(Raw)((Unsigned)raw << by)}; }
  SIMD Vec shift_right(int by) const { return {(Raw)((Unsigned)raw >> by)}; }
  SIMD Vec from_int() const { return {__builtin_convertvector((Ints)raw, Raw)}; }
  // Each 32-bit lane of a and b holds two int16; their two products are added to this int32 lane.
  SIMD Vec add_pair_products(Vec a, Vec b) const {
#if defined(X86) && VECTOR_BYTES == 64
    Raw total = raw;  // in assembly because GCC copies the accumulator around the intrinsic
    asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw));
    return {total};
#elif defined(X86)
    using Register = decltype(X86(set1_epi32)(0));
    Raw total = (Raw)((Unsigned)raw + (Unsigned)X86(madd_epi16)((Register)a.raw, (Register)b.raw));
    asm("" : "+x"(total));  // stops GCC from reassociating the sums, which spills them
    return {total};
#elif defined(NEON)
    int16x8_t x = (int16x8_t)a.raw, y = (int16x8_t)b.raw;
    return {(Raw)((int32x4_t)raw + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)))};
#else
    Ints low = ((Ints)a.shift_left(16).raw >> 16) * ((Ints)b.shift_left(16).raw >> 16);
    return {(Raw)((Ints)raw + low + ((Ints)a.raw >> 16) * ((Ints)b.raw >> 16))};
#endif
  }
  // The same for four bytes a lane, of a with b and of c with d. Those of a and c are unsigned, and any four
  // products must fit int16.
  SIMD Vec add_byte_products(Vec a, Vec b, Vec c, Vec d) const {
#if defined(X86) && VECTOR_BYTES == 64
    Raw total = raw;
    asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw));
    asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(c.raw), "v"(d.raw));
    return {total};
#elif defined(X86) && VECTOR_BYTES == 32
    __m256i pairs = _mm256_add_epi16(_mm256_maddubs_epi16((__m256i)a.raw, (__m256i)b.raw),
                                     _mm256_maddubs_epi16((__m256i)c.raw, (__m256i)d.raw));
    return add_pair_products({(Raw)pairs}, splat_int(0x10001));
#else
    Ints total = (Ints)raw;
    for (int by = 0; by < 32; by += 8) {
      total += (Ints)a.shift_left(by).shift_right(24).raw * ((Ints)b.shift_left(by).raw >> 24);
      total += (Ints)c.shift_left(by).shift_right(24).raw * ((Ints)d.shift_left(by).raw >> 24);
    }
    return {(Raw)total};
#endif
  }
  // Writes start + i for each set bit i, in order, and returns how many. May write N values.
  static SIMD int list_bits(unsigned bits, int32_t start, int32_t* to) {
#if defined(X86) && VECTOR_BYTES == 64
    __m512i positions = (__m512i)(Vec<float>::iota(Vec<float>::Each{}) + start);
    _mm512_storeu_si512(to, _mm512_mask_compress_epi32(positions, bits, positions));
    return __builtin_popcount(bits);
#elif defined(X86) && VECTOR_BYTES == 32
    __m256i positions = _mm256_cvtepu8_epi32(_mm_loadu_si64(SET_BITS.places[bits]));
    _mm256_storeu_si256((__m256i*)to, _mm256_add_epi32(positions, _mm256_set1_epi32(start)));
    return __builtin_popcount(bits);
#else
    int count = 0;
    for (int i = 0; i < N; i++) to[count] = start + i, count += bits >> i & 1;
    return count;
#endif
  }

  // Across lanes
  SIMD T sum() const { return reduce<N / 2>([](Vec a, Vec b) { return a + b; }); }
  SIMD Int int_sum() const { return __builtin_bit_cast(Int, reduce<N / 2>([](Vec a, Vec b) { return a.add_ints(b); })); }
  SIMD T largest() const { return reduce<N / 2>([](Vec a, Vec b) { return a.max(b); }); }
  SIMD T smallest() const { return reduce<N / 2>([](Vec a, Vec b) { return a.min(b); }); }
  // Lane i of the result reduces register i of N, which are overwritten.
  static SIMD Vec sums(Vec* square) { return reduce_each<N / 2>(square, [](Vec a, Vec b) { return a + b; }); }
  static SIMD Vec int_sums(Vec* square) { return reduce_each<N / 2>(square, [](Vec a, Vec b) { return a.add_ints(b); }); }
  static SIMD Vec maxima(Vec* square) { return reduce_each<N / 2>(square, [](Vec a, Vec b) { return a.max(b); }); }
  // Transposes N registers in place. The compiler drops the work for results that go unused.
  template <int Step = N / 2>
  static SIMD void transpose(Vec* square) {
#pragma GCC unroll 16
    for (int i = 0; i < N; i++) {
      if (i & Step) continue;
      Vec a = square[i], b = square[i + Step];
      square[i] = interleave<Step, 0>(a, b, Each{});
      square[i + Step] = interleave<Step, Step>(a, b, Each{});
    }
    if constexpr (Step > 1) transpose<Step / 2>(square);
  }

  // Implementation
  typedef std::make_unsigned_t<Int> Unsigned __attribute__((vector_size(VECTOR_BYTES)));
  template <int... I>
  static SIMD Ints iota(std::integer_sequence<int, I...>) { return Ints{I...}; }
  template <class Index, int... I>
  static SIMD Vec gather(const T* table, const Index* places, std::integer_sequence<int, I...>) { return {Raw{table[places[I]]...}}; }
  template <int Step, int From, int... I>
  static SIMD Vec interleave(Vec a, Vec b, std::integer_sequence<int, I...>) {
#ifdef __clang__
    return {__builtin_shufflevector(a.raw, b.raw, (I & Step ? N + I - Step + From : I + From)...)};
#else
    return {__builtin_shuffle(a.raw, b.raw, Ints{(I & Step ? N + I - Step + From : I + From)...})};
#endif
  }
  template <int Step, class Combine>
  SIMD T reduce(Combine combine) const {
    Vec folded = combine(*this, interleave<Step, Step>(*this, *this, Each{}));
    if constexpr (Step > 1) return folded.template reduce<Step / 2>(combine); else return folded.raw[0];
  }
  template <int Step, class Combine>
  static SIMD Vec reduce_each(Vec* square, Combine combine) {
#pragma GCC unroll 8
    for (int i = 0; i < Step; i++) {
      Vec a = square[i], b = square[i + Step];
      square[i] = combine(interleave<Step, 0>(a, b, Each{}), interleave<Step, Step>(a, b, Each{}));
    }
    if constexpr (Step > 1) return reduce_each<Step / 2>(square, combine); else return square[0];
  }
#if defined(X86) && VECTOR_BYTES == 64
  static SIMD Vec widen(const float* from) { return {_mm512_cvtps_pd(_mm256_loadu_ps(from))}; }
  static SIMD Vec widen(const Half* from) { return {_mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from)))}; }
  static SIMD Vec widen(const uint8_t* from) { return {_mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadu_si64(from)))}; }
  static SIMD Vec to_floats(const Half* from) { return {_mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)from))}; }
  static SIMD Vec to_floats(const uint8_t* from) { return {_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i*)from)))}; }
#elif defined(X86) && VECTOR_BYTES == 32
  static SIMD Vec to_floats(const Half* from) { return {_mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from))}; }
  static SIMD Vec to_floats(const uint8_t* from) { return {_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)))}; }
  static SIMD Vec widen(const float* from) { return {_mm256_cvtps_pd(_mm_loadu_ps(from))}; }
  static SIMD Vec widen(const Half* from) { return {_mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadu_si64(from)))}; }
  static SIMD Vec widen(const uint8_t* from) {
    int32_t four;
    __builtin_memcpy(&four, from, sizeof four);
    return {_mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(four)))};
  }
#endif
};
