// Runs launches, and keeps device buffers from one to the next. It is `Executable.launch` for an
// exported project's test.
#pragma once

#include <memory>
#include <vector>

#include "emulation/device.h"
#include "worker.h"

constexpr long long kTemporary = -1;

// One port of a launch.
struct Binding {
  long long number = kTemporary;  // Of its device buffer.
  size_t bytes = 0;
  void *array = nullptr;  // To send or to fill. Without one, nothing is copied.
  bool is_updated = false;  // Whether an output's array is sent too.
};

class Launcher {
 public:
  // Bindings and scalars come in the order of worker.h. Returns the kernel's seconds.
  double launch(void *handle, const std::vector<Binding> &bindings, const double *scalars) {
    allocate(bindings);
    std::vector<void *> buffers;
    for (int i = 0; i < worker_port_count; ++i) {
      buffers.push_back(slots_[i].buffer.get());
      const auto [number, bytes, array, is_updated] = bindings[i];
      if (array && (is_updated || !worker_ports[i].writes)) slots_[i].buffer->write(array, bytes);
    }
    worker_call(handle, buffers.data(), scalars);
    for (int i = 0; i < worker_port_count; ++i) {
      const auto [number, bytes, array, is_updated] = bindings[i];
      if (array && worker_ports[i].writes) slots_[i].buffer->read(array, bytes);
    }
    return worker_kernel_seconds();
  }

 private:
  struct Slot {
    long long number = kTemporary;
    std::unique_ptr<device::Buffer> buffer;

    bool fits(const Binding &binding) const { return buffer && buffer->bytes == binding.bytes; }
  };

  void allocate(const std::vector<Binding> &bindings) {
    std::vector<Slot> next(worker_port_count);
    std::vector<bool> is_held(worker_port_count);
    for (int i = 0; i < worker_port_count; ++i) {
      next[i].number = bindings[i].number;
      for (Slot &slot : slots_) {
        if (slot.number != kTemporary && slot.number == next[i].number && slot.fits(bindings[i])) {
          next[i].buffer = std::move(slot.buffer);
          is_held[i] = true;
        }
      }
    }
    // A port reuses the memory that it had, since allocating takes longer than a small launch.
    for (int i = 0; i < worker_port_count; ++i) {
      if (!is_held[i] && slots_[i].fits(bindings[i])) next[i].buffer = std::move(slots_[i].buffer);
    }
    slots_ = std::move(next);  // Frees the rest first.
    for (int i = 0; i < worker_port_count; ++i) {
      if (!slots_[i].buffer) slots_[i].buffer = std::make_unique<device::Buffer>(bindings[i].bytes);
      if (!is_held[i] && worker_ports[i].writes) slots_[i].buffer->discard();
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(worker_port_count);  // One for each port.
};
