// Python's meaning of // % min max and abs, in C++ and in OpenCL C. DaCe prints C's.
#ifndef FK_PYTHON_H
#define FK_PYTHON_H
#undef int_floor
#undef int_ceil
#define int_floor(a, b) ((a) / (b) - ((a) % (b) != 0 && ((a) < 0) != ((b) < 0)))
#define int_ceil(a, b) ((a) / (b) + ((a) % (b) != 0 && ((a) < 0) == ((b) < 0)))
#define FK_IS_FLOAT(type) ((type)0.5f != 0)
// As in NumPy, an integer divided by 0 gives 0.
#define FK_FLOOR_DIV(type, x, y) \
  (type)(FK_IS_FLOAT(type) ? (type)FK_FLOOR(x / y) : y == 0 ? 0 : x / y - (x / y * y != x && (x < 0) != (y < 0)))
#define FK_MOD(type, x, y) (type)(y == 0 && !FK_IS_FLOAT(type) ? 0 : x - FK_FLOOR_DIV(type, x, y) * y)
#ifdef __cplusplus
#define FK_FLOOR __builtin_floor
template <typename A, typename B>
constexpr auto fk_floor_div(A a, B b) { return FK_FLOOR_DIV(decltype(a / b), a, b); }
template <typename A, typename B>
constexpr auto fk_mod(A a, B b) { return FK_MOD(decltype(a / b), a, b); }
#define fk_auto auto
#define fk_min min
#define fk_max max
#define fk_abs abs
#else
#define fk_auto __auto_type
#define FK_FLOOR(x) floor((double)(x))
#define FK_ON_BOTH(a, b, result) ({ typedef __typeof__((a) + (b)) fk_t; const fk_t fk_x = (a), fk_y = (b); result; })
#define fk_floor_div(a, b) FK_ON_BOTH(a, b, FK_FLOOR_DIV(fk_t, fk_x, fk_y))
#define fk_mod(a, b) FK_ON_BOTH(a, b, FK_MOD(fk_t, fk_x, fk_y))
#define fk_min(a, b) FK_ON_BOTH(a, b, fk_y < fk_x ? fk_y : fk_x)
#define fk_max(a, b) FK_ON_BOTH(a, b, fk_x < fk_y ? fk_y : fk_x)
#define fk_abs(a) FK_ON_BOTH(a, 0, fk_x <= fk_y ? fk_y - fk_x : fk_x)
#endif
#ifdef DACE_INTELFPGA
#define fk_reciprocal(a) (1 / (a))
#endif
#endif
