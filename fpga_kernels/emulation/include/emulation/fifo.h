// A bounded FIFO between two processing elements, which take turns on one thread.
#pragma once

#include "emulation/runtime.h"

namespace emulation {

constexpr Count power_of_two_from(Count least) {
  return least <= 1 ? 1 : 2 * power_of_two_from((least + 1) / 2);
}

template <typename Word, Count Depth>
class Fifo : public Stream {
 public:
  explicit Fifo(const char *name = "") : Stream(name, Depth, kSlots * sizeof(Word)) {}

  EMULATION_INLINE void push(const Word word) {
    if (__builtin_expect(pushed - popped == Depth, 0)) wait(*this, popped);
    slot(pushed++) = word;
  }

  EMULATION_INLINE Word pop() {
    if (__builtin_expect(pushed == popped, 0)) wait(*this, pushed);
    return slot(popped++);
  }

 private:
  static constexpr Count kSlots = power_of_two_from(Depth);

  EMULATION_INLINE Word &slot(Count index) { return static_cast<Word *>(storage)[index % kSlots]; }
};

// An array of Intel's channels.
template <typename Word, Count Depth, Size Length>
class Fifos {
 public:
  explicit Fifos(const char *name) : name_(name) {
    for (Size at = 0; at < Length; ++at) {
      __builtin_snprintf(names_[at], sizeof names_[at], "%.100s[%zu]", name, at);
      fifos_[at].name = names_[at];
    }
  }

  Fifo<Word, Depth> &operator[](long at) {
    if (Size(at) >= Length) fail("%s has %zu channels, and none numbered %ld", name_, Length, at);
    return fifos_[at];
  }

 private:
  const char *name_;
  Fifo<Word, Depth> fifos_[Length];
  char names_[Length][128];
};

}  // namespace emulation
