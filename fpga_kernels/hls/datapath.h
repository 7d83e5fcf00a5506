// What a printed datapath needs, as both C++ for Xilinx and OpenCL C for Intel.
#ifndef FK_DATAPATH_H
#define FK_DATAPATH_H
#define FK_MIN(a, b) ((a) < (b) ? (a) : (b))
#define FK_MAX(a, b) ((a) < (b) ? (b) : (a))
// The same value, written so that a tool can tell how few bits it has.
#define FK_AS_INT(bits, value) ((int)((uint)(value) << (32 - bits)) >> (32 - bits))
#define FK_AS_UINT(bits, value) ((int)(value) & ((1 << bits) - 1))
#ifdef DACE_INTELFPGA
#ifndef FK_RELAXED_MATH
#pragma OPENCL FP_CONTRACT OFF
#endif
#define FK_VECTOR(type, lanes) type##lanes
#define FK_IN_PLACE(connector) (*connector)
#define FK_POP(stream) read_channel_intel(stream)
#define FK_PUSH(stream, word) write_channel_intel(stream, word)
typedef long fk_long;
typedef unsigned long fk_ulong;
#else
#define FK_VECTOR(type, lanes) dace::vec<type, lanes>
#define FK_IN_PLACE(connector) connector
#define FK_POP(stream) stream.pop()
#define FK_PUSH(stream, word) stream.push(word)
typedef unsigned int uint;
typedef uint64_t ulong;
typedef long long fk_long;
typedef unsigned long long fk_ulong;
#endif

// An HLS tool must unroll a loop over lanes, and finds a byte by shifts that cost it nothing. A host
// compiler does several times better if the loop stays whole and the bytes have addresses.
// __builtin_convertvector needs g++ 9 or clang++.
#if defined(__SYNTHESIS__) || defined(__OPENCL_VERSION__) || defined(__OPENCL_C_VERSION__)
#ifdef DACE_INTELFPGA
#define FK_LANES(lane, count) _Pragma("unroll") for (int lane = 0; lane < count; ++lane)
#else  // Vitis unrolls every loop inside a pipelined one.
#define FK_LANES(lane, count) for (int lane = 0; lane < count; ++lane)
#endif
#define FK_CLEAR(word, units) FK_LANES(unit, units) word[unit] = 0
#define FK_IN_EACH(lane, flag) flag
#define FK_TO_SPREAD(values)
#define FK_STORED(cut, whole) cut
#define FK_UNPACK_BYTES(values, word, count, type) \
  FK_LANES(lane, count) values[lane] = (type)((uint)word[lane / 4] >> lane % 4 * 8)
#define FK_SET_BYTE(word, lane, value) \
  word[lane / 4] = (lane % 4 ? (uint)word[lane / 4] : 0u) | ((uint)(value) & 0xffu) << lane % 4 * 8
#else
#define FK_LANES(lane, count) _Pragma("GCC unroll 1") for (int lane = 0; lane < count; ++lane)
#define FK_CLEAR(word, units) word = {}
// g++ makes a vector mask from a comparison in one step, and from a flag bit by bit.
#define FK_IN_EACH(lane, flag) (lane < (int)(flag << 16))
// A signed lane of an odd width is stored extended, and only a tool gains by cutting it again.
#define FK_STORED(cut, whole) whole
// A load spreads a lane over a vector for free, and a register needs two more instructions.
#define FK_TO_SPREAD(values) __asm__("" : "+m"(values))
#ifdef __AVX512F__  // Here g++ finds the one instruction that does it; elsewhere it needs help.
#define FK_WIDEN(values, bytes, count, type) \
  _Pragma("GCC unroll 64") for (int lane = 0; lane < count; ++lane) values[lane] = bytes[lane]
#elif defined(__AVX2__) && !defined(__clang__)
#define FK_WIDEN(values, bytes, count, type) \
  _Pragma("GCC unroll 8") for (int lane = 0; lane < count; lane += 8) { \
    long long eight __attribute__((vector_size(16))) = {}; \
    __builtin_memcpy(&eight, (char *)&bytes + lane, 8); \
    const auto low = (char __attribute__((vector_size(16))))eight; \
    const auto ints = (type)-1 < 0 ? __builtin_ia32_pmovsxbd256(low) \
                                                    : __builtin_ia32_pmovzxbd256(low); \
    __builtin_memcpy(values + lane, &ints, 32); \
  }
#else
#define FK_WIDEN(values, bytes, count, type) \
  typedef short Shorts __attribute__((vector_size(2 * count))); \
  typedef int Ints __attribute__((vector_size(4 * count))); \
  const Ints ints = __builtin_convertvector(__builtin_convertvector(bytes, Shorts), Ints); \
  __builtin_memcpy(values, &ints, 4 * count)
#endif
#define FK_UNPACK_BYTES(values, word, count, type) \
  { \
    type bytes __attribute__((vector_size(count))); \
    __builtin_memcpy(&bytes, &word, count); \
    FK_WIDEN(values, bytes, count, type); \
  }
#define FK_SET_BYTE(word, lane, value) ((unsigned char *)&word)[lane] = (unsigned char)(value)
#endif

#define FK_BITCAST(name, from, to) \
  static inline to name(from value) { \
    union { from in; to out; } bits; \
    bits.in = value; \
    return bits.out; \
  }
FK_BITCAST(fk_float32_from_bits, uint, float)
FK_BITCAST(fk_float32_to_bits, float, uint)
FK_BITCAST(fk_float64_from_bits, fk_ulong, double)
FK_BITCAST(fk_float64_to_bits, double, fk_ulong)

#if defined(__OPENCL_VERSION__) || defined(__OPENCL_C_VERSION__)
#define FK_LEADING_ZEROS(bits) clz(bits)
#define FK_SQRT32 sqrt
#define FK_SQRT64 sqrt
#else
#define FK_LEADING_ZEROS(bits) __builtin_clz(bits)
#define FK_SQRT32 __builtin_sqrtf
#define FK_SQRT64 __builtin_sqrt
#endif
static inline uint fk_bit_length32(int value) {
  return 31 - FK_LEADING_ZEROS((uint)(value ^ value >> 31) << 1 | 1u);
}
static inline uint fk_bit_length64(fk_long value) {
  const int top = (int)(value >> 32);
  const uint low = (uint)value ^ (uint)(top >> 31), high = fk_bit_length32(top);
  return high ? 32 + high : low ? 32 - FK_LEADING_ZEROS(low | 1u) : 0;
}

// Adding and taking away `big`, whose last place is 1, rounds to the nearest even integer, in a form
// that vectorizes.
#define FK_TO_INTEGER(name, from, to, big, highest) \
  static inline to name(from value) { \
    const from shift = value < 0.0f ? -big : big; \
    const from whole = value > -big && value < big ? (value + shift) - shift : value; \
    if (whole >= (from)highest) return highest; \
    if (whole <= (from)(-highest - 1)) return -highest - 1; \
    return whole == whole ? (to)whole : 0; \
  }
FK_TO_INTEGER(fk_float32_to_int32, float, int, 8388608.0f, 2147483647)
FK_TO_INTEGER(fk_float32_to_int64, float, fk_long, 8388608.0f, 9223372036854775807l)
FK_TO_INTEGER(fk_float64_to_int32, double, int, 4503599627370496.0, 2147483647)
FK_TO_INTEGER(fk_float64_to_int64, double, fk_long, 4503599627370496.0, 9223372036854775807l)

// A float16 travels as its bits, since DaCe's half vectors do not work.
static inline float fk_float16_to_float32(uint half_bits) {
  const uint sign = (half_bits & 0x8000u) << 16, rest = half_bits & 0x7fffu;
  if (rest >= 0x7c00u) return fk_float32_from_bits(sign | 0x7f800000u | rest << 13);
  if (rest >= 0x0400u) return fk_float32_from_bits(sign | (rest + (112u << 10)) << 13);
  return fk_float32_from_bits(sign | fk_float32_to_bits((float)(int)rest * 5.9604644775390625e-8f));
}

static inline uint fk_float32_to_float16(float value) {
  const uint bits = fk_float32_to_bits(value);
  const uint sign = bits >> 16 & 0x8000u, rest = bits & 0x7fffffffu;
  if (rest > 0x7f800000u) return sign | 0x7e00u;
  if (rest >= 0x477ff000u) return sign | 0x7c00u;
  if (rest >= 0x38800000u) return sign | (rest - (112u << 23) + 0xfffu + (rest >> 13 & 1u)) >> 13;
  // The last place of 0.5f is a float16's smallest step, so the adder does the rounding.
  return sign | (fk_float32_to_bits(fk_float32_from_bits(rest) + 0.5f) - 0x3f000000u);
}
#endif
