// OpenCL C's vectors and built-in functions, for a C++ compiler that reads a user's Intel kernel.
#pragma once

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>

#include <type_traits>

#include "emulation/channels.h"

namespace opencl {

template <typename Lane, int Lanes>
struct Vector {
  Vector() = default;
  Vector(Lane value) {
    for (Lane &lane : lanes) lane = value;
  }

  Lane &operator[](long at) { return lanes[checked(at)]; }
  const Lane &operator[](long at) const { return lanes[checked(at)]; }

  static long checked(long at) {
    if (at < 0 || at >= Lanes) emulation::fail("a vector has %d lanes, and none numbered %ld", Lanes, at);
    return at;
  }

  template <typename Function, typename... Others>
  Vector mapped(Function function, const Others &...others) const {
    Vector result;
    for (int at = 0; at < Lanes; ++at) result.lanes[at] = function(lanes[at], Vector(others).lanes[at]...);
    return result;
  }

  Vector operator-() const { return mapped([](auto a) { return -a; }); }

#define EMULATION_OPERATOR(sign)                                      \
  friend Vector operator sign(const Vector &a, const Vector &b) {     \
    return a.mapped([](auto x, auto y) { return x sign y; }, b);      \
  }                                                                   \
  Vector &operator sign##=(const Vector &b) { return *this = *this sign b; }
  EMULATION_OPERATOR(+) EMULATION_OPERATOR(-) EMULATION_OPERATOR(*) EMULATION_OPERATOR(/)
  EMULATION_OPERATOR(%) EMULATION_OPERATOR(&) EMULATION_OPERATOR(|) EMULATION_OPERATOR(^)
  EMULATION_OPERATOR(<<) EMULATION_OPERATOR(>>)

  Lane lanes[Lanes];
};

template <typename... Types>
using Common = std::enable_if_t<(std::is_arithmetic_v<Types> && ...), std::common_type_t<Types...>>;

}  // namespace opencl

#define EMULATION_VECTORS(lane)            \
  using lane##2 = opencl::Vector<lane, 2>; \
  using lane##4 = opencl::Vector<lane, 4>; \
  using lane##8 = opencl::Vector<lane, 8>; \
  using lane##16 = opencl::Vector<lane, 16>;
EMULATION_VECTORS(char) EMULATION_VECTORS(uchar) EMULATION_VECTORS(short) EMULATION_VECTORS(ushort)
EMULATION_VECTORS(int) EMULATION_VECTORS(uint) EMULATION_VECTORS(long) EMULATION_VECTORS(ulong)
EMULATION_VECTORS(float) EMULATION_VECTORS(double)

// Those that <math.h> lacks.
template <typename A, typename B>
opencl::Common<A, B> min(A a, B b) { return b < a ? b : a; }
template <typename A, typename B>
opencl::Common<A, B> max(A a, B b) { return a < b ? b : a; }
template <typename T, typename Bound>
T clamp(T x, Bound low, Bound high) { return x < low ? low : high < x ? high : x; }
template <typename T>
opencl::Common<T> pown(T x, int power) { return pow(x, T(power)); }
template <typename T>
opencl::Common<T> rsqrt(T x) { return 1 / sqrt(x); }
template <typename T>
opencl::Common<T> sign(T x) { return (0 < x) - (x < 0); }
template <typename T>
T mad(T a, T b, T c) { return a * b + c; }

#define EMULATION_ON_LANES(name)                                                                   \
  template <typename Lane, int Lanes, typename... Others>                                          \
  opencl::Vector<Lane, Lanes> name(const opencl::Vector<Lane, Lanes> &a, const Others &...others) { \
    return a.mapped([](auto... lanes) { return name(lanes...); }, others...);                      \
  }
EMULATION_ON_LANES(min) EMULATION_ON_LANES(max) EMULATION_ON_LANES(fmin) EMULATION_ON_LANES(fmax)
EMULATION_ON_LANES(abs) EMULATION_ON_LANES(fabs) EMULATION_ON_LANES(floor) EMULATION_ON_LANES(ceil)
EMULATION_ON_LANES(sqrt) EMULATION_ON_LANES(rsqrt) EMULATION_ON_LANES(pow) EMULATION_ON_LANES(pown)
EMULATION_ON_LANES(exp) EMULATION_ON_LANES(log) EMULATION_ON_LANES(sin) EMULATION_ON_LANES(cos)
EMULATION_ON_LANES(tan) EMULATION_ON_LANES(tanh) EMULATION_ON_LANES(fma)
