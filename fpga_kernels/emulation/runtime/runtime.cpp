// Runs processing elements as fibers on one thread. An element runs until a stream stops it, and
// then the next one that can go on does. When none can, that is a deadlock, with no timeout.

#undef _FORTIFY_SOURCE  // Its longjmp refuses to change stacks.
#ifdef __APPLE__
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#endif

#include "emulation/runtime.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "context.h"
#include "emulation/arguments.h"
#include "emulation/device.h"

#ifdef EMULATION_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace emulation {
namespace {

// worker.py knows these.
constexpr int kExitDeadlock = 3;
constexpr int kExitFailure = 4;

// An element's on-chip buffers are on its stack, of which only the touched pages cost memory.
constexpr Size kStackBytes = Size(256) << 20;
constexpr Size kGuardBytes = Size(64) << 10;
constexpr Size kHugePageBytes = Size(2) << 20;

struct Fiber {
  // It can go on once *counter differs from seen.
  const Count *counter;
  Count seen;
  Fiber *next;  // In the ring of those that have not ended.
  Context context;
  const Stream *stream;
  const char *name;
  void (*body)(void *);
  void *argument;
  char *stack;
  Size stack_bytes;
  Requests requests;
  Fiber *next_made;  // Fibers and their stacks are kept for later runs.
  const Entry *autorun;
  bool has_ended_once;

  bool can_go_on() const { return *counter != seen; }
};

Fiber host;
Fiber *current = &host;
Size made = 0;
Stream *streams = nullptr;
const Entry *entries = nullptr;
double run_seconds = 0;
const Count kAlways = 1;  // What a fiber that waits for nothing looks at.

double now_seconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

// DaCe calls the Xilinx function of an element module_LABEL_NODE_KERNEL.
void print_label(const char *name) {
  Size length = strlen(name);
  if (strncmp(name, "module_", 7) == 0) {
    name += 7;
    length -= 7;
    for (int number = 0; number < 2; ++number) {
      while (length > 0 && name[--length] != '_') continue;
    }
  }
  fwrite(name, 1, length, stderr);
}

[[noreturn]] __attribute__((noinline)) void report_deadlock() {
  fputs("no element can go on:\n", stderr);
  for (const Fiber *fiber = host.next_made; fiber; fiber = fiber->next_made) {
    if (fiber->body == nullptr || fiber->has_ended_once) continue;
    const Stream &stream = *fiber->stream;
    fputs("  ", stderr);
    print_label(fiber->name);
    fprintf(stderr, " waits to %s %s, which holds %llu of %llu words (%llu have passed)\n",
            fiber->counter == &stream.pushed ? "read" : "write", stream.name,
            stream.pushed - stream.popped, stream.depth, stream.popped);
  }
  _exit(kExitDeadlock);
}

// An autorun kernel that never ends may fill a stream for the next run.
bool is_filled_ahead(const Stream &stream) {
  for (const Fiber *fiber = host.next_made; fiber; fiber = fiber->next_made) {
    if (fiber->body && fiber->counter == &stream.popped) return true;
  }
  return false;
}

void check_streams_are_empty() {
  bool are_empty = true;
  for (Stream *stream = streams; stream != nullptr; stream = stream->next) {
    if (is_filled_ahead(*stream)) continue;
    if (const Count left = stream->pushed - stream->popped) {
      fprintf(stderr, "stream %s still holds %llu of the %llu words written to it\n", stream->name,
              left, stream->pushed);
      are_empty = false;
    }
    for (Fiber *fiber = host.next_made; fiber; fiber = fiber->next_made) {
      if (fiber->counter == &stream->pushed) fiber->seen = 0;
    }
    stream->pushed = stream->popped = 0;
  }
  if (!are_empty) _exit(kExitFailure);
}

#ifdef EMULATION_ASAN
// AddressSanitizer must be told of each change of stack. The first one tells us the host's.
void leave(Fiber &from, void **fake_stack, const Fiber &to) {
  const bool has_ended = &from != &host && from.body == nullptr;
  __sanitizer_start_switch_fiber(has_ended ? nullptr : fake_stack, to.stack, to.stack_bytes);
}

void arrive(void *fake_stack) {
  const void *stack;
  Size bytes;
  __sanitizer_finish_switch_fiber(fake_stack, &stack, &bytes);
  if (host.stack == nullptr) {
    host.stack = static_cast<char *>(const_cast<void *>(stack));
    host.stack_bytes = bytes;
  }
}

// An element's last few calls never return, and so leave their red zones on its stack.
void clear_red_zones(const Fiber &fiber) {
  constexpr Size kBytes = 4096;
  ASAN_UNPOISON_MEMORY_REGION(fiber.stack + fiber.stack_bytes - kBytes, kBytes);
}

void switch_to(Fiber &next) {
  Fiber &self = *current;
  void *fake_stack = nullptr;
  current = &next;
  leave(self, &fake_stack, next);
  self.context.switch_to(next.context);
  arrive(fake_stack);
}
#else
void arrive(void *) {}

void clear_red_zones(const Fiber &) {}

void switch_to(Fiber &next) {
  Fiber &self = *current;
  current = &next;
  self.context.switch_to(next.context);
}
#endif

// Switches to the first element round the ring from `first` that can go on, or else to the host.
EMULATION_INLINE void resume_from(Fiber *first) {
  Fiber *fiber = first;
  while (!fiber->can_go_on()) {
    fiber = fiber->next;
    if (fiber == first) return switch_to(host);
  }
  if (fiber != current) switch_to(*fiber);
}

void run_fiber() {
  arrive(nullptr);
  Fiber &self = *current;
  self.body(self.argument);
  if (self.requests.closed != self.requests.made) fail("an element has left a burst open");
  self.body = nullptr;
  self.has_ended_once = self.autorun != nullptr;
  if (self.next == &self) return switch_to(host);
  Fiber *previous = &self;
  while (previous->next != &self) previous = previous->next;
  previous->next = self.next;
  resume_from(self.next);
}

// Memory between two stretches that fault.
char *map_guarded(Size bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char *start = static_cast<char *>(mmap(nullptr, bytes + 2 * kGuardBytes, PROT_NONE, flags, -1, 0));
  if (start == MAP_FAILED || mprotect(start + kGuardBytes, bytes, PROT_READ | PROT_WRITE) != 0) {
    fail("out of memory: %zu MiB more were needed", bytes >> 20);
  }
  return start + kGuardBytes;
}

Size round_up(Size bytes) { return (bytes + kGuardBytes - 1) / kGuardBytes * kGuardBytes; }

void give_stack(Fiber &fiber, Size index) {
  rlimit limit;
  getrlimit(RLIMIT_AS, &limit);
  const Size share = limit.rlim_cur / 4 / made;
  const Size bytes = round_up(share < kStackBytes ? share : kStackBytes);
  fiber.stack = map_guarded(bytes);
  // Stacks that all began at one offset in a page would compete for the same cache sets.
  fiber.stack_bytes = bytes - index % 64 * 448;
}

#ifndef EMULATION_ASAN
void name_crashed_element(int signal_number) {
  if (current != &host) {
    fputs("in element ", stderr);
    print_label(current->name);
    fputs("\n", stderr);
  }
  raise(signal_number);
}

// The handler has a stack of its own, since the element's may be what overflowed.
__attribute__((constructor)) void watch_for_crashes() {
  static char memory[kGuardBytes];
  stack_t stack{};
  stack.ss_sp = memory;
  stack.ss_size = sizeof memory;
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = name_crashed_element;
  action.sa_flags = SA_ONSTACK | SA_RESETHAND;
  const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
  for (int signal_number : crashes) sigaction(signal_number, &action, nullptr);
}
#endif

// An element that has ended leaves its fiber to the next one. An autorun kernel keeps its own.
Fiber &idle_fiber() {
  Fiber *fiber = &host;
  do {
    if (fiber->next_made == nullptr) fiber->next_made = new Fiber{}, ++made;
    fiber = fiber->next_made;
  } while (fiber->body != nullptr || fiber->autorun != nullptr);
  return *fiber;
}

void begin(Fiber &fiber, const char *name, void (*body)(void *), void *argument) {
  fiber.name = name;
  fiber.body = body;
  fiber.argument = argument;
  fiber.counter = nullptr;
}

void restart_autorun() {
  const auto body = [](void *entry) { static_cast<Entry *>(entry)->body(nullptr, 0); };
  for (Fiber *fiber = host.next_made; fiber; fiber = fiber->next_made) {
    if (const Entry *entry = fiber->autorun; entry && fiber->body == nullptr) {
      begin(*fiber, entry->element, body, const_cast<Entry *>(entry));
    }
  }
}

// Runs the elements until none can go on, and tells whether all that the host waits for have ended.
bool run_to_standstill() {
  Fiber *first = nullptr, *last = nullptr;
  Size index = 0;
  for (Fiber *fiber = host.next_made; fiber; fiber = fiber->next_made, ++index) {
    if (fiber->body == nullptr) continue;
    if (fiber->stack == nullptr) give_stack(*fiber, index);
    if (fiber->counter == nullptr) {
      clear_red_zones(*fiber);
      fiber->context.prepare(fiber->stack, fiber->stack_bytes, run_fiber);
      fiber->counter = &kAlways;
      fiber->seen = 0;
    }
    last = (last ? last->next : first) = fiber;
    last->next = first;
  }
  Fiber *ready = first;
  while (ready && !ready->can_go_on()) ready = ready == last ? nullptr : ready->next;
  if (ready) switch_to(*ready);
  for (const Fiber *fiber = host.next_made; fiber; fiber = fiber->next_made) {
    if (fiber->body != nullptr && fiber->autorun == nullptr) return false;
  }
  return true;
}

Count words_moved() {
  Count words = 0;
  for (Stream *stream = streams; stream; stream = stream->next) words += stream->pushed + stream->popped;
  return words;
}

void *allocate_aligned(Size bytes) {
  void *memory;
  if (posix_memalign(&memory, 64, bytes) != 0) fail("out of memory: %zu bytes were needed", bytes);
  return memory;
}

}  // namespace

void fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  vfprintf(stderr, format, values);
  fputs("\n", stderr);
  _exit(kExitFailure);
}

Stream::Stream(const char *name, Count depth, Size storage_bytes)
    : storage(allocate_aligned(storage_bytes)), name(name), depth(depth), next(streams) {
  streams = this;
}

Stream::~Stream() {
  Stream **link = &streams;
  while (*link != this) link = &(*link)->next;
  *link = next;
  free(storage);
}

void spawn(const char *name, void (*body)(void *), void *argument) {
  begin(idle_fiber(), name, body, argument);
}

void run() {
  const double start_seconds = now_seconds();
  for (Count moved = -1; !run_to_standstill(); restart_autorun()) {
    if (moved == words_moved()) report_deadlock();
    moved = words_moved();
  }
  run_seconds += now_seconds() - start_seconds;
  for (Fiber *fiber = host.next_made; fiber; fiber = fiber->next_made) fiber->has_ended_once = false;
  check_streams_are_empty();
}

void yield() {
  current->counter = &kAlways;
  current->seen = 0;
  resume_from(current->next);
}

Requests &requests() { return current->requests; }

void wait(const Stream &stream, const Count &counter) {
  current->stream = &stream;
  current->counter = &counter;
  current->seen = counter;
  resume_from(current->next);
}

// Device memory. It ends at a page that faults, so that an access past its end is a crash.
#ifdef EMULATION_ASAN
void *allocate(Size bytes) { return allocate_aligned(bytes); }

void release(void *memory, Size) { free(memory); }
#else
void *allocate(Size bytes) {
  const Size mapped = round_up(bytes);
  char *start = map_guarded(mapped);
#ifdef MADV_HUGEPAGE
  if (mapped >= kHugePageBytes) madvise(start, mapped, MADV_HUGEPAGE);
#endif
  return start + mapped - bytes;
}

void release(void *memory, Size bytes) {
  const Size mapped = round_up(bytes);
  munmap(static_cast<char *>(memory) + bytes - mapped - kGuardBytes, mapped + 2 * kGuardBytes);
}
#endif

Entry::Entry(const char *name, const char *element, bool autorun, Body body)
    : name(name), element(element), autorun(autorun), body(body), next(entries) {
  entries = this;
  if (autorun) idle_fiber().autorun = this;
}

const Entry &Entry::find(const char *name) {
  for (const Entry *entry = entries; entry != nullptr; entry = entry->next) {
    if (strcmp(entry->name, name) == 0) return *entry;
  }
  fail("the host launches %s, which the kernel source does not define", name);
}

}  // namespace emulation

namespace device {

Buffer::Buffer(size_t bytes) : bytes(bytes), memory(emulation::allocate(bytes)) {}

Buffer::~Buffer() { emulation::release(memory, bytes); }

void Buffer::write(const void *source, size_t count, size_t first) {
  memcpy(static_cast<char *>(memory) + first, source, count);
}

void Buffer::read(void *target, size_t count, size_t first) const {
  memcpy(target, static_cast<char *>(memory) + first, count);
}

void *Buffer::on_host() { return memory; }

// The pattern is NaN as a float of any width.
void Buffer::discard() { memset(memory, 0xff, bytes); }

void for_each_engine(int count, void (*work)(int, void *), void *context) {
  for (int engine = 0; engine < count; ++engine) work(engine, context);
}

}  // namespace device

// See worker.h.
extern "C" double worker_kernel_seconds() {
  const double seconds = emulation::run_seconds;
  emulation::run_seconds = 0;
  return seconds;
}
