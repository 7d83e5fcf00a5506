// card.h on OpenCL 1.2, as XRT and Intel's runtime offer it. A failure ends the process.

#define CL_TARGET_OPENCL_VERSION 120
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#ifdef DACE_XILINX
#include <CL/cl_ext_xilinx.h>
#endif

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "card.h"
#include "worker.h"

namespace card {

struct Kernel {
  std::string name;
  cl_kernel handle;
  cl_command_queue queue;
};

namespace {

constexpr int kExitFailure = 4;
constexpr size_t kLeastBytes = 64;  // OpenCL has no empty buffers.
constexpr size_t kPageBytes = 4096;  // The vendors' DMA wants aligned arrays.

#ifdef DACE_XILINX
constexpr char kRemedy[] = "source XRT's setup.sh, and look for the card with xrt-smi or xbutil";
#else
constexpr char kRemedy[] = "source init_opencl.sh, and look for the card with `aocl diagnose`";
#endif

std::string bitstream_path;
cl_device_id device;
cl_context context;
cl_program program;
cl_command_queue transfers;
std::map<std::string, Kernel> kernels;
std::mutex kernels_turn;

// Each engine has a thread. Without a number, any compute unit will do.
thread_local std::string engine = std::getenv("FPGA_KERNELS_ENGINE") ? std::getenv("FPGA_KERNELS_ENGINE") : "";
thread_local std::vector<cl_event> running;
thread_local double kernel_seconds;

[[noreturn]] void fail(const std::string &message) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s\n", message.c_str());
  std::_Exit(kExitFailure);
}

void check(cl_int status, const std::string &doing) {
  if (status != CL_SUCCESS) fail("OpenCL error " + std::to_string(status) + " while " + doing);
}

bool is_intel_emulator() { return std::getenv("CL_CONFIG_CPU_EMULATE_DEVICES") != nullptr; }

// In the order of preference. Intel's emulator is a platform of its own, but was not always.
std::vector<std::string> platform_names() {
#ifdef DACE_XILINX
  return {"Xilinx"};
#else
  if (is_intel_emulator()) return {"FPGA Emulation", "FPGA SDK"};
  return {"FPGA SDK"};
#endif
}

cl_platform_id find_platform() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS) count = 0;
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) check(clGetPlatformIDs(count, platforms.data(), nullptr), "listing platforms");
  for (const std::string &wanted : platform_names()) {
    for (cl_platform_id platform : platforms) {
      char name[256] = "";
      clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name - 1, name, nullptr);
      if (std::string(name).find(wanted) != std::string::npos) return platform;
    }
  }
  fail("no OpenCL platform has \"" + platform_names()[0] + "\" in its name; " + kRemedy);
}

std::vector<cl_device_id> find_devices() {
  const cl_platform_id platform = find_platform();
  cl_uint count = 0;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 0, nullptr, &count);
  if (count == 0) fail(std::string("no card was found; ") + kRemedy);
  std::vector<cl_device_id> devices(count);
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, count, devices.data(), nullptr),
        "listing cards");
  const char *chosen = std::getenv("FPGA_KERNELS_CARD");
  if (chosen == nullptr || *chosen == '\0') return devices;
  char *end;
  const unsigned long index = std::strtoul(chosen, &end, 10);
  if (*end != '\0' || index >= count) {
    fail(std::string("FPGA_KERNELS_CARD is ") + chosen + "; give 0 to " + std::to_string(count - 1));
  }
  return {devices[index]};
}

std::string read_bitstream() {
  std::ostringstream bytes;
  if (!(bytes << std::ifstream(bitstream_path, std::ios::binary).rdbuf())) {
    fail("the bitstream \"" + bitstream_path + "\" is missing or empty; build it first");
  }
  return bytes.str();
}

cl_int load(const std::string &bitstream) {
  cl_int status;
  context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
  if (status != CL_SUCCESS) return status;
  const size_t bytes = bitstream.size();
  auto *data = reinterpret_cast<const unsigned char *>(bitstream.data());
  program = clCreateProgramWithBinary(context, 1, &device, &bytes, &data, nullptr, &status);
  if (status == CL_SUCCESS) {
    status = clBuildProgram(program, 1, &device, "", nullptr, nullptr);
    if (status != CL_SUCCESS) clReleaseProgram(program);
  }
  if (status != CL_SUCCESS) clReleaseContext(context);
  return status;
}

cl_command_queue make_queue() {
  cl_int status;
  const auto queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status);
  check(status, "making a queue");
  return queue;
}

// DaCe's host code never frees its context, and a vendor's simulator runs on until somebody does.
void close() {
  for (auto &[name, kernel] : kernels) {
    clReleaseKernel(kernel.handle);
    clReleaseCommandQueue(kernel.queue);
  }
  clReleaseCommandQueue(transfers);
  clReleaseProgram(program);
  clReleaseContext(context);
}

cl_mem allocate(size_t bytes, [[maybe_unused]] int bank, const Kernel &kernel,
                [[maybe_unused]] unsigned index) {
  cl_int status;
#ifdef DACE_XILINX
  cl_mem_ext_ptr_t place{};
  place.flags = index;
  place.param = kernel.handle;
  const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_EXT_PTR_XILINX;
  const cl_mem memory = clCreateBuffer(context, flags, bytes, &place, &status);
#else
  // CL_CHANNEL_1_INTELFPGA and on. The emulator has no banks.
  const cl_mem_flags channel = is_intel_emulator() ? 0 : cl_mem_flags(bank + 1) << 16;
  const cl_mem_flags flags = CL_MEM_READ_WRITE | channel;
  const cl_mem memory = clCreateBuffer(context, flags, bytes, nullptr, &status);
#endif
  check(status, "allocating " + std::to_string(bytes) + " bytes for " + kernel.name);
  return memory;
}

cl_ulong nanoseconds(cl_event event, cl_profiling_info moment) {
  cl_ulong time = 0;
  check(clGetEventProfilingInfo(event, moment, sizeof time, &time, nullptr), "timing a kernel");
  return time;
}

}  // namespace

void open() {
  if (transfers) return;  // A program may make its model more than once.
  const char *path = std::getenv("FPGA_KERNELS_LOAD");
  bitstream_path = path ? path : "";
  const std::string bitstream = read_bitstream();
  cl_int status = CL_SUCCESS;
  for (cl_device_id candidate : find_devices()) {
    device = candidate;
    if ((status = load(bitstream)) == CL_SUCCESS) break;
  }
  check(status, "loading " + bitstream_path + "; is the card free, and of the platform built for?");
  transfers = make_queue();
  std::atexit(close);
}

Kernel &find_kernel(const char *function) {
  const std::string name = function + (engine.empty() ? "" : ":{cu" + engine + "}");
  const std::lock_guard<std::mutex> turn(kernels_turn);
  if (const auto known = kernels.find(name); known != kernels.end()) return known->second;
  cl_int status;
  const cl_kernel handle = clCreateKernel(program, name.c_str(), &status);
  if (status != CL_SUCCESS) {
    fail(bitstream_path + " has no kernel " + name + "; it was built from another design, or with other engines");
  }
  return kernels[name] = {name, handle, make_queue()};
}

void set_value(Kernel &kernel, unsigned index, const void *value, size_t bytes) {
  check(clSetKernelArg(kernel.handle, index, bytes, value),
        "setting argument " + std::to_string(index) + " of " + kernel.name);
}

void start(Kernel &kernel) {
  cl_event event;
  check(clEnqueueTask(kernel.queue, kernel.handle, 0, nullptr, &event), "starting " + kernel.name);
  check(clFlush(kernel.queue), "starting " + kernel.name);
  running.push_back(event);
}

void wait_for_all() {
  if (running.empty()) return;
  check(clWaitForEvents(running.size(), running.data()), "running the kernel");
  cl_ulong first = std::numeric_limits<cl_ulong>::max(), last = 0;
  for (cl_event event : running) {
    first = std::min(first, nanoseconds(event, CL_PROFILING_COMMAND_START));
    last = std::max(last, nanoseconds(event, CL_PROFILING_COMMAND_END));
    clReleaseEvent(event);
  }
  running.clear();
  kernel_seconds += (last - first) * 1e-9;
}

void set_buffer(Kernel &kernel, unsigned index, ::device::Buffer &buffer, int bank) {
  if (!buffer.memory) buffer.memory = allocate(std::max(buffer.bytes, kLeastBytes), bank, kernel, index);
  check(clSetKernelArg(kernel.handle, index, sizeof buffer.memory, &buffer.memory),
        "giving a buffer to argument " + std::to_string(index) + " of " + kernel.name +
            "; ports that share a buffer must be linked to one bank, as a new export does");
  if (buffer.unsent) buffer.write(buffer.unsent, std::exchange(buffer.unsent_bytes, 0));
  std::free(std::exchange(buffer.unsent, nullptr));
}

}  // namespace card

namespace device {

Buffer::Buffer(size_t bytes) : bytes(bytes) {}

Buffer::~Buffer() {
  if (memory) clReleaseMemObject(cl_mem(memory));
  std::free(unsent);
}

void *Buffer::on_host() {
  if (!unsent && posix_memalign(&unsent, card::kPageBytes, bytes) != 0) card::fail("out of memory");
  return unsent;
}

void Buffer::write(const void *source, size_t count, size_t first) {
  if (count == 0) return;
  if (memory == nullptr) {
    std::memcpy(static_cast<char *>(on_host()) + first, source, count);
    unsent_bytes = std::max(unsent_bytes, first + count);
    return;
  }
  card::check(clEnqueueWriteBuffer(card::transfers, cl_mem(memory), CL_TRUE, first, count, source,
                                   0, nullptr, nullptr),
              "copying to the card");
}

void Buffer::read(void *target, size_t count, size_t first) const {
  if (count == 0) return;
  if (memory == nullptr) {
    if (unsent) std::memcpy(target, static_cast<char *>(unsent) + first, count);
    return;
  }
  card::check(clEnqueueReadBuffer(card::transfers, cl_mem(memory), CL_TRUE, first, count, target,
                                  0, nullptr, nullptr),
              "copying from the card");
}

void Buffer::discard() {}

void for_each_engine(int count, void (*work)(int, void *), void *context) {
  if (count == 1) return work(0, context);
  std::vector<std::thread> threads;
  for (int engine = 0; engine < count; ++engine) {
    threads.emplace_back([=] {
      card::engine = std::to_string(engine);
      work(engine, context);
    });
  }
  for (std::thread &thread : threads) thread.join();
}

}  // namespace device

extern "C" double worker_kernel_seconds() { return std::exchange(card::kernel_seconds, 0); }
