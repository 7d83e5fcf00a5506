// Stands in for hlslib's header, whose elements are threads that hang in a deadlock.
#pragma once

#include <functional>
#include <sstream>
#include <tuple>

#include "emulation/runtime.h"

namespace emulation {

// The arguments are held as the function takes them: streams by reference, and the rest by value.
template <typename... Parameters, typename... Values>
void spawn_call(const char *name, void (*function)(Parameters...), Values &&...values) {
  using Call = std::function<void()>;
  const auto body = [](void *call) {
    (*static_cast<Call *>(call))();
    delete static_cast<Call *>(call);
  };
  spawn(name, body, new Call([function, held = std::tuple<Parameters...>(values...)] { std::apply(function, held); }));
}

}  // namespace emulation

#define HLSLIB_DATAFLOW_INIT()
#define HLSLIB_DATAFLOW_FUNCTION(module, ...) emulation::spawn_call(#module, module __VA_OPT__(, ) __VA_ARGS__)
#define HLSLIB_DATAFLOW_FINALIZE() emulation::run()
