// hlslib's device buffers, as DaCe's host code uses them, in emulation and on a card.
#pragma once

#include <memory>
#include <vector>

#include "emulation/device.h"

#define DACE_BINARY_DIR "."

namespace hlslib::ocl {

enum class Access { read, write, readWrite };
enum class StorageType { DDR, HBM };

// Its offsets and counts are in words.
template <typename Word, Access>
struct Buffer {
  void CopyFromHost(size_t offset, size_t count, const Word *source) {
    buffer->write(source, bytes_of(offset, count), offset * sizeof(Word));
  }

  void CopyToHost(size_t offset, size_t count, Word *target) const {
    buffer->read(target, bytes_of(offset, count), offset * sizeof(Word));
  }

  void CopyToDevice(size_t offset, size_t count, Buffer &target, size_t target_offset) const {
    std::vector<char> words(bytes_of(offset, count));
    CopyToHost(offset, count, reinterpret_cast<Word *>(words.data()));
    target.CopyFromHost(target_offset, count, reinterpret_cast<Word *>(words.data()));
  }

  size_t bytes_of(size_t offset, size_t count) const {
    const size_t words = buffer->bytes / sizeof(Word);
    if (offset <= words && count <= words - offset) return count * sizeof(Word);
    fprintf(stderr, "a copy takes %zd words from word %zd on, and its device array has %zu\n", count,
            offset, words);
    exit(2);
  }

  device::Buffer *buffer;
  int bank;
  std::shared_ptr<device::Buffer> owner;  // Of one that the host code made for itself.
};

struct Memory {
  // A port's view of a buffer that the launcher owns.
  template <typename Word, Access access>
  Buffer<Word, access> MakeBuffer(StorageType, int bank, size_t words, void *handle) {
    return {device::Buffer::behind(handle, words * sizeof(Word)), bank, nullptr};
  }

  // A bank of -1 means any.
  template <typename Word, Access access>
  Buffer<Word, access> MakeBuffer(StorageType, int bank, long long words) {
    const auto owner = std::make_shared<device::Buffer>((words < 0 ? 0 : words) * sizeof(Word));
    owner->discard();
    return {owner.get(), bank < 0 ? 0 : bank, owner};
  }
};

struct Event {};

}  // namespace hlslib::ocl

namespace cl {
using Event = hlslib::ocl::Event;
}
