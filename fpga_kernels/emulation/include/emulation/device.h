// A buffer in device memory. runtime/runtime.cpp implements it for emulation, and card.cpp for a card.
#pragma once

#include <stdio.h>
#include <stdlib.h>

namespace device {

class Buffer {
 public:
  explicit Buffer(size_t bytes);
  ~Buffer();
  Buffer(const Buffer &) = delete;

  // These copy `count` bytes, from byte `first` of the buffer on.
  void write(const void *source, size_t count, size_t first = 0);
  void read(void *target, size_t count, size_t first = 0) const;
  // Its bytes, for host code that takes it as an array. No kernel may be given such a buffer.
  void *on_host();
  // Says that its contents no longer matter. Emulation poisons them.
  void discard();

  // The buffer behind a pointer that the host code was given. A port's array is its start.
  static Buffer *behind(void *handle, size_t bytes) {
    const auto buffer = static_cast<Buffer *>(handle);
    if (buffer->bytes >= bytes) return buffer;
    fprintf(stderr, "a buffer has %zu bytes, and the launch's scalars call for %zu; correct either\n",
            buffer->bytes, bytes);
    exit(2);
  }

  const size_t bytes;
  void *memory = nullptr;  // An address in emulation, and a cl_mem on a card.
  void *unsent = nullptr;  // On a card, what was written before there was `memory`.
  size_t unsent_bytes = 0;
};

// Calls work(engine) for each of `count` engines: at once on a card, and in turn in emulation.
// Launches within the call go to that engine.
void for_each_engine(int count, void (*work)(int engine, void *context), void *context);

template <typename Work>
void for_each_engine(int count, Work work) {
  for_each_engine(count, [](int engine, void *given) { (*static_cast<Work *>(given))(engine); }, &work);
}

}  // namespace device
