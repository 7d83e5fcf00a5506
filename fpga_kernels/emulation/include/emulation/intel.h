// What our own kernels need of OpenCL C. It compiles faster than opencl_c.h.
#pragma once

#include "emulation/channels.h"
#include "emulation/formulas.h"
#include "emulation/types.h"

#define EMULATION_VECTORS(lane)               \
  using lane##2 = emulation::Vector<lane, 2>; \
  using lane##4 = emulation::Vector<lane, 4>; \
  using lane##8 = emulation::Vector<lane, 8>; \
  using lane##16 = emulation::Vector<lane, 16>;
EMULATION_VECTORS(int)
EMULATION_VECTORS(uint)
EMULATION_VECTORS(long)
EMULATION_VECTORS(ulong)
EMULATION_VECTORS(float)
EMULATION_VECTORS(double)
