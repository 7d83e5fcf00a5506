// The part of hlslib's OpenCL wrapper that DaCe's host code calls. It needs no Vitis headers.
#pragma once

#include <vector>

#include "card.h"
#include "emulation/buffers.h"

namespace hlslib::ocl {

class Kernel {
 public:
  template <typename... Values>
  explicit Kernel(const char *name, Values &...values) : kernel_(&card::find_kernel(name)) {
    [[maybe_unused]] unsigned index = 0;
    (Set(index++, values), ...);
  }

  Event ExecuteTaskAsync() {
    card::start(*kernel_);
    return {};
  }

 private:
  template <typename T>
  void Set(unsigned index, const T &value) {
    card::set_value(*kernel_, index, &value, sizeof value);
  }

  template <typename Word, Access access>
  void Set(unsigned index, Buffer<Word, access> &view) {
    card::set_buffer(*kernel_, index, *view.buffer, view.bank);
  }

  card::Kernel *kernel_;
};

struct Program {
  template <typename... Values>
  Kernel MakeKernel(const char *name, Values &&...values) {
    return Kernel(name, values...);
  }
};

struct Context : Memory {
  explicit Context(int /* card */ = 0) {}
  void MakeProgram(const char * /* the name that DaCe chose */) { card::open(); }
  Program CurrentlyLoadedProgram() { return {}; }
};

inline void WaitForEvents(const std::vector<Event> &) { card::wait_for_all(); }

}  // namespace hlslib::ocl

#ifdef DACE_XILINX
// DaCe also passes the kernel's C++ function, which a host for a card is not linked with.
#define MakeKernel(function, ...) MakeKernel(__VA_ARGS__)
#endif
