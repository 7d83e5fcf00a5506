// Between a main() and a kernel's host code. Neither side knows how the kernel runs, so the same
// programs serve emulation and a vendor's runtime.
#pragma once

extern "C" {

struct WorkerPort {
  const char *name;
  bool writes;
};

// Defined by the generated glue. The two lists give the order of a call's buffers and scalars.
extern const int worker_port_count;
extern const WorkerPort worker_ports[];
extern const int worker_scalar_count;
extern const char *const worker_scalars[];
void *worker_open(const double *scalars);
// Each of `buffers` is a device::Buffer.
void worker_call(void *handle, void *const *buffers, const double *scalars);
int worker_close(void *handle);

// Defined by the runtime: the kernels' own time since this was last asked.
double worker_kernel_seconds();
}
