// What the stand-in headers need of runtime/. No system header is included on the kernel's side:
// they cost compile time, and their names (y1, index) would clash with those of streams.
#pragma once

#define EMULATION_INLINE inline __attribute__((always_inline))

namespace emulation {

using Size = decltype(sizeof(0));
using Count = unsigned long long;

// The part of a FIFO that does not depend on the type of its words.
struct Stream {
  Stream(const char *name, Count depth, Size storage_bytes);
  ~Stream();
  Stream(const Stream &) = delete;

  Count pushed = 0;
  Count popped = 0;
  void *const storage;
  const char *name;
  const Count depth;
  Stream *next;  // In the list of all streams.
};

// An element's manual bursts. One is served once its words have moved, and closed once it is
// answered. kMost is what the kernels' interface pragmas allow.
struct Requests {
  static constexpr Count kMost = 32;

  struct {
    Size next, stop;
  } queue[kMost];
  Count made, served, closed;
};

// Those of the running element, which must close them all before it ends.
__attribute__((const)) Requests &requests();

// Adds a processing element to the next run.
void spawn(const char *name, void (*body)(void *), void *argument);

// Runs the spawned elements to their ends. A deadlock, or words left over, end the process.
// Intel's autorun kernels start whenever the others cannot go on, and may wait for a later run.
void run();

// Lets other elements run until `counter`, which is one of the stream's two, has moved.
void wait(const Stream &stream, const Count &counter);

// Lets other elements run, for one that polls a stream.
void yield();

// Prints a message and ends the process.
[[noreturn]] void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

}  // namespace emulation
