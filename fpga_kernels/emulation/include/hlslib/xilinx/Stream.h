// Stands in for hlslib's stream, on a FIFO that the runtime can name in a deadlock.
#pragma once

#include <string>

#include "emulation/fifo.h"

namespace hlslib {

// A depth of 0 means Vitis's default.
template <typename Word, unsigned Depth = 0>
class Stream {
 public:
  Stream(const char *name = "") { set_name(name); }

  void set_name(const char *name) { fifo_.name = name_.assign(name).c_str(); }
  Word ReadBlocking() { return fifo_.pop(); }
  void WriteBlocking(const Word &word) { fifo_.push(word); }

  bool ReadNonBlocking(Word &word) {
    if (fifo_.pushed == fifo_.popped) return emulation::yield(), false;
    return word = fifo_.pop(), true;
  }

 private:
  emulation::Fifo<Word, Depth ? Depth : 2> fifo_;
  std::string name_;
};

}  // namespace hlslib
