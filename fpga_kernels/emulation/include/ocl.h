// Stands in for hlslib's OpenCL wrapper in emulation. A card has a file of the same name.
#pragma once

#include <vector>

#include "emulation/arguments.h"
#include "emulation/buffers.h"

namespace hlslib::ocl {

template <typename T>
emulation::Argument ToArgument(const T &value) {
  return emulation::pack(value);
}

template <typename Word, Access access>
emulation::Argument ToArgument(Buffer<Word, access> &view) {
  return emulation::pack(view.buffer->memory);
}

// An Intel kernel is one processing element. It runs once the host waits.
class Kernel {
 public:
  Kernel(const char *name, std::vector<emulation::Argument> arguments)
      : entry_(&emulation::Entry::find(name)), arguments_(std::move(arguments)) {}

  Event ExecuteTaskAsync() {
    const auto body = [](void *self) {
      const Kernel &kernel = *static_cast<Kernel *>(self);
      kernel.entry_->body(kernel.arguments_.data(), kernel.arguments_.size());
    };
    emulation::spawn(entry_->element, body, this);
    return {};
  }

 private:
  const emulation::Entry *entry_;
  std::vector<emulation::Argument> arguments_;
};

// A Xilinx kernel is a function that spawns and runs its own elements.
template <typename Function, size_t Count>
struct TopFunction {
  Event ExecuteTaskAsync() {
    emulation::call(function, arguments, Count);
    return {};
  }

  Function *function;
  emulation::Argument arguments[Count];
};

struct Program {
  template <typename... Values>
  Kernel MakeKernel(const char *name, Values &&...values) {
    return Kernel(name, {ToArgument(values)...});
  }

  template <typename... Parameters, typename... Values>
  auto MakeKernel(void (*function)(Parameters...), const char *, Values &&...values) {
    return TopFunction<void(Parameters...), sizeof...(Values)>{function, {ToArgument(values)...}};
  }
};

struct Context : Memory {
  explicit Context(int /* card */ = 0) {}
  Program MakeProgram(const char *) { return {}; }
  Program CurrentlyLoadedProgram() { return {}; }
};

inline void WaitForEvents(const std::vector<Event> &) {
#ifdef DACE_INTELFPGA
  emulation::run();
#endif
}

}  // namespace hlslib::ocl
