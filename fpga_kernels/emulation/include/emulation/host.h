// Stands in for DaCe's headers in the host code of our own kernels, which then compiles faster.
#pragma once

#include <ocl.h>

#include "emulation/formulas.h"
#include "emulation/types.h"

struct dace_fpga_context : hlslib::ocl::Context {
  hlslib::ocl::Context &Get() { return *this; }
};

// Whoever starts the program chooses the mode, so DaCe's choice is not applied.
namespace dace {
inline void set_environment_variable(const char *, const char *) {}
inline void unset_environment_variable(const char *) {}
}  // namespace dace
