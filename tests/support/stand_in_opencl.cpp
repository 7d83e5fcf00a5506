// An OpenCL runtime whose "card" is a kernel in software emulation, linked into this library.
// It is strict where the vendors' runtimes are, and writes what it is asked to $STAND_IN_LOG.
// Of its two cards, only the second takes a bitstream: a text that begins with "stand-in MODE".
// The `sp=` lines in that text give the banks of each unit's first arguments, as in link.cfg.

#define CL_TARGET_OPENCL_VERSION 120
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "emulation/arguments.h"

struct _cl_platform_id { const char *name; };
struct _cl_device_id { cl_platform_id platform; bool fits; };
struct _cl_mem { std::vector<char> bytes; std::string bank; };
struct _cl_kernel { const emulation::Entry *entry; std::string unit; std::vector<emulation::Argument> arguments; };
struct _cl_command_queue { cl_kernel unflushed, started; };

namespace {

#ifdef DACE_XILINX
_cl_platform_id platforms[] = {{"Another vendor"}, {"Xilinx"}};
#else
_cl_platform_id platforms[] = {{"Intel(R) FPGA Emulation Platform for OpenCL(TM)"},
                               {"Intel(R) FPGA SDK for OpenCL(TM)"}};
#endif
_cl_device_id devices[2];
std::map<cl_mem, bool> buffers;
thread_local std::vector<cl_command_queue> busy;
std::map<std::string, std::vector<std::string>> banks;
std::mutex turn;

std::string bank_of(cl_kernel kernel, unsigned index) {
  const std::vector<std::string> &own = banks[kernel->unit];
  return index < own.size() ? own[index] : std::to_string(index);
}

void note(const std::string &line) {
  if (const char *path = getenv("STAND_IN_LOG")) std::ofstream(path, std::ios::app) << line << "\n";
}

std::string mode(cl_platform_id platform) {
  if (platform == &platforms[0]) return "emulator";
  const char *xilinx = getenv("XCL_EMULATION_MODE"), *config = getenv("EMCONFIG_PATH");
  if (xilinx) return config && std::ifstream(std::string(config) + "/emconfig.json") ? xilinx : "?";
  return getenv("CL_CONTEXT_MPSIM_DEVICE_INTELFPGA") ? "simulator" : "hw";
}

template <typename T>
T answer(cl_int *status, T handle, cl_int failure = CL_INVALID_VALUE) {
  *status = handle ? CL_SUCCESS : failure;
  return handle;
}

void run_kernel(void *handle) {
  const auto kernel = static_cast<cl_kernel>(handle);
  kernel->entry->body(kernel->arguments.data(), kernel->arguments.size());
}

}  // namespace

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *found, cl_uint *count) {
  if (count) *count = 2;
  for (cl_uint i = 0; i < room; ++i) found[i] = &platforms[i];
  return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info, size_t room, void *name, size_t *) {
  strncpy(static_cast<char *>(name), platform->name, room);
  return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type, cl_uint room, cl_device_id *found,
                      cl_uint *count) {
  if (count) *count = 2;
  for (cl_uint i = 0; i < room; ++i) found[i] = &(devices[i] = {platform, i == 1});
  return CL_SUCCESS;
}

cl_context clCreateContext(const cl_context_properties *, cl_uint, const cl_device_id *device,
                           void (*)(const char *, const void *, size_t, void *), void *, cl_int *status) {
  return answer(status, reinterpret_cast<cl_context>(*device));
}

cl_program clCreateProgramWithBinary(cl_context, cl_uint, const cl_device_id *device, const size_t *bytes,
                                     const unsigned char **data, cl_int *, cl_int *status) {
  const std::string text(*data, *data + *bytes), wanted = "stand-in " + mode((*device)->platform) + "\n";
  if (!(*device)->fits || text.rfind(wanted, 0) != 0) return answer(status, cl_program(), CL_INVALID_BINARY);
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.rfind("sp=", 0) == 0) banks[line.substr(3, line.find('.') - 3)].push_back(line.substr(line.find(':')));
  }
  note("load " + mode((*device)->platform));
  return answer(status, reinterpret_cast<cl_program>(*device));
}

cl_int clBuildProgram(cl_program, cl_uint, const cl_device_id *, const char *, void (*)(cl_program, void *),
                      void *) {
  return CL_SUCCESS;
}

cl_command_queue clCreateCommandQueue(cl_context, cl_device_id, cl_command_queue_properties, cl_int *status) {
  return answer(status, new _cl_command_queue{});
}

cl_kernel clCreateKernel(cl_program, const char *name, cl_int *status) {
  const std::lock_guard<std::mutex> mine(turn);
  const std::string text = name, function = text.substr(0, text.find(':'));
  const std::string only = banks.count(function + "_1") ? function + "_1" : "cu";
  const std::string unit = function == text ? only : text.substr(function.size() + 2, text.size() - function.size() - 3);
  if (!banks.empty() && !banks.count(unit)) return answer(status, cl_kernel());
  if (function != text) note("unit " + unit);
  return answer(status, new _cl_kernel{&emulation::Entry::find(function.c_str()), unit, {}});
}

cl_mem clCreateBuffer(cl_context, cl_mem_flags flags, size_t bytes, void *extension, cl_int *status) {
  const std::lock_guard<std::mutex> mine(turn);
  const auto memory = new _cl_mem{std::vector<char>(bytes, -1), ""};
#ifdef DACE_XILINX
  struct Place { unsigned index; void *host; cl_kernel kernel; };
  if (!(flags >> 31 & 1)) return answer(status, cl_mem());
  memory->bank = bank_of(static_cast<Place *>(extension)->kernel, static_cast<Place *>(extension)->index);
#else
  if (devices[1].platform == &platforms[0] && flags >> 16) return answer(status, cl_mem());
  note("bank " + std::to_string((flags >> 16 & 7) - 1));
#endif
  buffers[memory] = true;
  return answer(status, bytes ? memory : nullptr);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void *value) {
  const std::lock_guard<std::mutex> mine(turn);
  emulation::Argument argument{bytes, {}};
  cl_mem memory = nullptr;
  memcpy(argument.value, value, bytes);
  memcpy(&memory, value, bytes);
  if (buffers.count(memory)) {
    // XRT refuses a buffer from another bank than the argument's.
    if (!memory->bank.empty() && memory->bank != bank_of(kernel, index)) return CL_INVALID_ARG_VALUE;
    argument = emulation::pack(memory->bytes.data());
  }
  if (kernel->arguments.size() <= index) kernel->arguments.resize(index + 1);
  kernel->arguments[index] = argument;
  return CL_SUCCESS;
}

cl_int clEnqueueWriteBuffer(cl_command_queue, cl_mem memory, cl_bool, size_t offset, size_t bytes,
                            const void *source, cl_uint, const cl_event *, cl_event *) {
  if (offset + bytes > memory->bytes.size()) return CL_INVALID_VALUE;
  note("write " + std::to_string(bytes));
  memcpy(memory->bytes.data() + offset, source, bytes);
  return CL_SUCCESS;
}

cl_int clEnqueueReadBuffer(cl_command_queue, cl_mem memory, cl_bool, size_t offset, size_t bytes, void *target,
                           cl_uint, const cl_event *, cl_event *) {
  if (offset + bytes > memory->bytes.size()) return CL_INVALID_VALUE;
  memcpy(target, memory->bytes.data() + offset, bytes);
  return CL_SUCCESS;
}

// Queues are in order, so kernels that shared one would wait for each other for ever.
cl_int clEnqueueTask(cl_command_queue queue, cl_kernel kernel, cl_uint, const cl_event *, cl_event *event) {
  if (queue->unflushed || queue->started) return CL_INVALID_OPERATION;
  queue->unflushed = kernel;
  *event = reinterpret_cast<cl_event>(queue);
  return CL_SUCCESS;
}

cl_int clFlush(cl_command_queue queue) {
  std::swap(queue->started, queue->unflushed);
  busy.push_back(queue);
  return CL_SUCCESS;
}

cl_int clWaitForEvents(cl_uint count, const cl_event *) {
  const std::lock_guard<std::mutex> mine(turn);
  if (count != busy.size()) return CL_INVALID_EVENT;
#ifdef DACE_XILINX
  for (auto queue : busy) run_kernel(queue->started);
#else
  for (auto queue : busy) emulation::spawn(queue->started->entry->element, run_kernel, queue->started);
  emulation::run();
#endif
  for (auto queue : busy) queue->started = nullptr;
  busy.clear();
  return CL_SUCCESS;
}

// Every kernel takes 1 ms.
cl_int clGetEventProfilingInfo(cl_event, cl_profiling_info moment, size_t, void *time, size_t *) {
  *static_cast<cl_ulong *>(time) = moment == CL_PROFILING_COMMAND_START ? 5'000'000 : 6'000'000;
  return CL_SUCCESS;
}

cl_int clReleaseMemObject(cl_mem memory) {
  const std::lock_guard<std::mutex> mine(turn);
  buffers.erase(memory);
  delete memory;
  return CL_SUCCESS;
}

cl_int clReleaseProgram(cl_program) { return note("release"), CL_SUCCESS; }
cl_int clReleaseContext(cl_context) { return CL_SUCCESS; }
cl_int clReleaseCommandQueue(cl_command_queue) { return CL_SUCCESS; }
cl_int clReleaseKernel(cl_kernel) { return CL_SUCCESS; }
cl_int clReleaseEvent(cl_event) { return CL_SUCCESS; }
