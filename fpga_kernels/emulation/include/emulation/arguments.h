// Kernel arguments on their way from the host to the device, as OpenCL passes them: by their bytes.
#pragma once

#include "emulation/runtime.h"

namespace emulation {

struct Argument {
  Size bytes;
  unsigned char value[128];
};

// An Intel kernel. Those of a program register themselves before main() starts.
struct Entry {
  using Body = void (*)(const Argument *, Size count);

  Entry(const char *name, const char *element, bool autorun, Body body);
  static const Entry &find(const char *name);

  const char *name;
  const char *element;
  bool autorun;
  Body body;
  const Entry *next;
};

template <typename T>
Argument pack(T value) {
  static_assert(sizeof(T) <= sizeof(Argument::value));
  Argument argument{sizeof(T), {}};
  __builtin_memcpy(argument.value, &value, sizeof(T));
  return argument;
}

template <typename T>
T unpack(const Argument *&next) {
  T value;
  if (next->bytes != sizeof(T)) fail("the host and the kernel disagree on an argument's type");
  __builtin_memcpy(&value, next++->value, sizeof(T));
  return value;
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...), const Argument *next, Size count) {
  if (count != sizeof...(Parameters)) fail("the host and the kernel disagree on the arguments");
  // Only braces evaluate a list from left to right.
  struct InOrder {
    InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  };
  InOrder{kernel, unpack<Parameters>(next)...};
}

}  // namespace emulation
