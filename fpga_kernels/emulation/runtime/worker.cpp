// The process behind worker.py. Its one argument is the descriptor of a file of shared memory.
//
// A request, on standard input, is four doubles: a verb, a buffer's serial number, a count of bytes,
// and an offset in the shared memory. After kRun come each port's buffer and each scalar. Only kReply
// is answered, on standard output, with one double: the kernels' seconds since then. A failure goes to
// standard error and ends the process, as the end of the input does.

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <vector>

#include "emulation/device.h"
#include "worker.h"

namespace {

constexpr int kExitFailure = 4;

enum Verb { kMap, kAllocate, kFree, kDiscard, kWrite, kRead, kRun, kReply };

bool is_calling = false;

[[noreturn]] void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  _exit(kExitFailure);
}

// The input hangs up when the parent dies, however it dies. A long run must not outlive it.
void *end_with_parent(void *) {
  pollfd input{STDIN_FILENO, 0, 0};
  while (poll(&input, 1, -1) < 1) continue;
  while (!__atomic_load_n(&is_calling, __ATOMIC_RELAXED)) usleep(10000);
  _exit(kExitFailure);
}

class SharedMemory {
 public:
  explicit SharedMemory(int file) : file_(file) {}

  void map(size_t bytes) {
    if (bytes_ > 0) munmap(start_, bytes_);
    start_ = static_cast<char *>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0));
    if (start_ == MAP_FAILED) fail("out of memory: the arrays cannot be mapped");
    bytes_ = bytes;
  }

  char *at(size_t offset) const { return start_ + offset; }

 private:
  int file_;
  char *start_ = nullptr;
  size_t bytes_ = 0;
};

bool receive(double *values, size_t count) { return fread(values, sizeof *values, count, stdin) == count; }

class Kernel {
 public:
  void run() {
    if (!receive(arguments_.data(), arguments_.size())) fail("a request is cut short");
    const double *scalars = arguments_.data() + worker_port_count;
    std::vector<void *> ports;
    for (int i = 0; i < worker_port_count; ++i) ports.push_back(&buffers.at(size_t(arguments_[i])));
    __atomic_store_n(&is_calling, true, __ATOMIC_RELAXED);
    if (handle_ == nullptr) handle_ = worker_open(scalars);
    if (handle_ == nullptr) fail("the host code could not open the device");
    worker_call(handle_, ports.data(), scalars);
    __atomic_store_n(&is_calling, false, __ATOMIC_RELAXED);
  }

  int close() {
    buffers.clear();
    return handle_ == nullptr ? 0 : worker_close(handle_);
  }

  std::map<size_t, device::Buffer> buffers;

 private:
  std::vector<double> arguments_ = std::vector<double>(worker_port_count + worker_scalar_count);
  void *handle_ = nullptr;
};

}  // namespace

int main(int argc, char **argv) {
  if (argc != 2) fail("this program is started by fpga_kernels.emulation.worker");
  SharedMemory shared(atoi(argv[1]));
  // Whatever the kernel or a vendor's runtime prints must stay out of the replies.
  const int replies = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  pthread_t watcher;
  if (pthread_create(&watcher, nullptr, end_with_parent, nullptr) != 0) fail("no thread is left");

  Kernel kernel;
  for (double request[4]; receive(request, 4);) {
    const size_t serial = request[1], bytes = request[2], offset = request[3];
    switch (Verb(int(request[0]))) {
      case kMap: shared.map(bytes); break;
      case kAllocate: kernel.buffers.try_emplace(serial, bytes); break;
      case kFree: kernel.buffers.erase(serial); break;
      case kDiscard: kernel.buffers.at(serial).discard(); break;
      case kWrite: kernel.buffers.at(serial).write(shared.at(offset), bytes); break;
      case kRead: kernel.buffers.at(serial).read(shared.at(offset), bytes); break;
      case kRun: kernel.run(); break;
      case kReply:
        const double seconds = worker_kernel_seconds();
        if (write(replies, &seconds, sizeof seconds) != sizeof seconds) return kernel.close();
    }
  }
  return kernel.close();
}
