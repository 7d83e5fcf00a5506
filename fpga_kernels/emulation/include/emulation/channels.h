// Lets a C++ compiler read the keywords and channels of an Intel OpenCL kernel.
//
// A channel's declaration becomes that of a variable which nobody uses. Whoever includes the
// kernel first defines a Fifo named channel_NAME for it, and afterwards an Entry for each __kernel.
#pragma once

#include "emulation/arguments.h"
#include "emulation/fifo.h"

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned int;
using ulong = unsigned long;

#define EMULATION_REINTERPRET(type)              \
  template <typename From>                       \
  EMULATION_INLINE type as_##type(From from) {   \
    static_assert(sizeof(From) == sizeof(type)); \
    type to;                                     \
    __builtin_memcpy(&to, &from, sizeof to);     \
    return to;                                   \
  }
EMULATION_REINTERPRET(int)
EMULATION_REINTERPRET(uint)
EMULATION_REINTERPRET(long)
EMULATION_REINTERPRET(ulong)
EMULATION_REINTERPRET(float)
EMULATION_REINTERPRET(double)

#define __kernel
#define __global
#define __local
#define __private
#define __constant const
#define restrict __restrict__
// DaCe makes off-chip arrays volatile to keep Intel from adding a cache. C++ cannot copy such words.
#define volatile

#define channel extern
// DaCe renames channels with macros, which must expand before the name is pasted.
#define EMULATION_CHANNEL(name) channel_##name
#define read_channel_intel(name) EMULATION_CHANNEL(name).pop()
#define write_channel_intel(name, word) EMULATION_CHANNEL(name).push(word)
