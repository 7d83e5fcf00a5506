// Runs the launches of one design and compares each output with the expected data, in any mode.
//
//   test LAUNCHES [BITSTREAM]
//
// LAUNCHES has, for each launch, a `launch NAME` line and then a line for each port and scalar:
//
//   input NAME BYTES BUFFER [FILE]
//   output NAME BYTES BUFFER [FILE TYPE TOLERANCE]
//   update NAME BYTES BUFFER OLD_FILE [FILE TYPE TOLERANCE]      an output with first contents
//   scalar NAME VALUE
//   engine NUMBER         after a first line `engines COUNT`; each has buffers of its own
//
// BUFFER is the number of a device buffer, which lasts while consecutive launches name it, or `-`
// for a temporary one. An input without a file reads what the launch before left in its buffer. An
// output without one is not fetched. Version 1 has no BUFFER, and version 2 no `update`.
//
// A float may be off by TOLERANCE times the largest expected value. Other types must be equal.
// The exit status is 0 if all pass, 1 for a wrong result, and more if the test could not be run.

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "compare.h"
#include "launcher.h"

namespace {

constexpr char kHeading[] = "fpga-kernels launches ";
constexpr size_t kMostEngines = 64;
constexpr size_t kPageBytes = 4096;  // The vendors' DMA wants aligned arrays.

using Bytes = std::unique_ptr<unsigned char[], decltype(&std::free)>;

struct Array {
  std::string name, old_file, file, type;
  size_t bytes = 0;
  long long buffer = kTemporary;
  double tolerance = 0;
  bool is_output = false;
};

// Its arrays and scalars are in the order of worker.h.
struct Launch {
  std::string name;
  std::vector<Array> arrays;
  std::vector<double> scalars;
};

using Shares = std::vector<std::vector<Launch>>;  // The launches of each engine.

// A launch as the file lists it.
struct Listing {
  std::string name;
  std::map<std::string, Array> arrays;
  std::map<std::string, double> scalars;
  size_t engine = 0;
};

[[noreturn]] void fail(const std::string &message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::exit(2);
}

bool add_argument(Listing &listing, int version, const std::string &kind, std::istream &fields) {
  Array array;
  std::string value = "-";
  char *end;
  if (kind == "scalar" && fields >> array.name >> value) {
    // Version 1 also lists flags that only its own host code took.
    const bool is_flag = version == 1 && array.name.rfind("keep_", 0) == 0 &&
                         !std::count(worker_scalars, worker_scalars + worker_scalar_count, array.name);
    const double number = std::strtod(value.c_str(), &end);
    return *end == '\0' && (is_flag || listing.scalars.emplace(array.name, number).second);
  }
  array.is_output = kind == "output" || kind == "update";
  fields >> array.name >> array.bytes;
  if (version > 1) fields >> value;
  if (kind == "update") fields >> array.old_file;
  if (!fields || !(array.is_output || kind == "input")) return false;
  if (value != "-") {
    array.buffer = std::strtoll(value.c_str(), &end, 10);
    if (*end != '\0' || array.buffer < 0) return false;
  }
  if (fields >> array.file && array.is_output && !(fields >> array.type >> array.tolerance)) return false;
  return (version > 1 || !array.file.empty()) && listing.arrays.emplace(array.name, array).second;
}

Launch in_order(const Listing &listing, const std::string &path) {
  Launch launch{listing.name, {}, {}};
  for (int i = 0; i < worker_port_count; ++i) {
    const auto found = listing.arrays.find(worker_ports[i].name);
    if (found == listing.arrays.end() || found->second.is_output != worker_ports[i].writes) break;
    launch.arrays.push_back(found->second);
  }
  for (int i = 0; i < worker_scalar_count && listing.scalars.count(worker_scalars[i]); ++i) {
    launch.scalars.push_back(listing.scalars.at(worker_scalars[i]));
  }
  const size_t count = worker_port_count + worker_scalar_count;
  if (launch.arrays.size() + launch.scalars.size() != count ||
      listing.arrays.size() + listing.scalars.size() != count) {
    fail(path + ": " + launch.name + " does not have this design's arguments");
  }
  return launch;
}

void check_buffers(const std::vector<Launch> &launches, const std::string &path) {
  std::map<long long, size_t> held;  // The bytes of each buffer.
  for (const Launch &launch : launches) {
    std::map<long long, size_t> named;
    for (const Array &array : launch.arrays) {
      const std::string port = path + ": " + array.name + " of " + launch.name;
      const bool is_held = held.count(array.buffer) && held[array.buffer] == array.bytes;
      if (!array.is_output && array.file.empty() && !is_held) {
        fail(port + " has no file, and the launch before does not leave its buffer; give either");
      }
      if (array.buffer != kTemporary && !named.emplace(array.buffer, array.bytes).second) {
        fail(port + " shares its buffer with another port; give each its own");
      }
    }
    held = named;
  }
}

Shares read_launches(const std::string &path) {
  std::ifstream file(path);
  std::string line, kind;
  if (!std::getline(file, line) || line.rfind(kHeading, 0) != 0) {
    fail(path + " is missing, or does not begin with \"" + kHeading + "3\"");
  }
  const int version = std::atoi(line.c_str() + std::strlen(kHeading));
  if (version < 1 || version > 3) fail(path + " is not of version 1 to 3; export the project again");
  std::vector<Listing> listings;
  size_t engines = 1;
  while (std::getline(file, line)) {
    std::istringstream fields(line);
    if (!(fields >> kind)) continue;
    if (kind == "launch") {
      std::getline(fields >> std::ws, listings.emplace_back().name);
      continue;
    }
    const bool is_read = listings.empty()   ? kind == "engines" && fields >> engines && engines - 1 < kMostEngines
                         : kind == "engine" ? fields >> listings.back().engine && listings.back().engine < engines
                                            : add_argument(listings.back(), version, kind, fields);
    if (!is_read) fail(path + ": cannot read \"" + line + "\"");
  }
  if (listings.empty()) fail(path + " holds no launch");
  Shares shares(engines);
  for (const Listing &listing : listings) shares[listing.engine].push_back(in_order(listing, path));
  if (shares[0].empty()) fail(path + " holds no launch for engine 0");
  for (const std::vector<Launch> &launches : shares) check_buffers(launches, path);
  return shares;
}

Bytes allocate(size_t bytes) {
  Bytes data(static_cast<unsigned char *>(
                 std::aligned_alloc(kPageBytes, (bytes / kPageBytes + 1) * kPageBytes)),
             std::free);
  if (!data) fail("out of memory");
  std::memset(data.get(), 0xff, bytes);
  return data;
}

Bytes read_data(const std::string &path, const Array &array) {
  std::ifstream file(path, std::ios::binary);
  Bytes data = allocate(array.bytes);
  if (!file.read(reinterpret_cast<char *>(data.get()), array.bytes) || file.peek() != EOF) {
    fail(path + " is missing, or does not hold " + std::to_string(array.bytes) + " bytes");
  }
  return data;
}

// Integers are compared byte by byte, whatever their width.
fk::Type compared_type(const std::string &name) {
  const fk::Type *type = fk::type_named(name);
  return type && type->kind == 'f' ? *type : fk::Type();
}

bool run(Launcher &launcher, void *handle, const Launch &launch, const std::string &folder) {
  std::vector<Bytes> data;
  std::vector<Binding> bindings;
  for (const Array &array : launch.arrays) {
    const bool is_updated = !array.old_file.empty();
    data.push_back(is_updated           ? read_data(folder + array.old_file, array)
                   : array.file.empty() ? Bytes(nullptr, std::free)
                   : array.is_output    ? allocate(array.bytes)
                                        : read_data(folder + array.file, array));
    bindings.push_back({array.buffer, array.bytes, data.back().get(), is_updated});
  }
  const double seconds = launcher.launch(handle, bindings, launch.scalars.data());
  static std::mutex printing;
  const std::lock_guard<std::mutex> turn(printing);
  std::printf("%s: %.3f ms\n", launch.name.c_str(), 1e3 * seconds);
  bool passed = true;
  for (size_t i = 0; i < data.size(); ++i) {
    const Array &array = launch.arrays[i];
    if (!array.is_output || array.file.empty()) continue;
    passed &= fk::compare(array.name, compared_type(array.type), array.bytes, data[i].get(),
                          read_data(folder + array.file, array).get(), array.tolerance);
  }
  std::fflush(stdout);
  return passed;
}

}  // namespace

int main(int argc, char **argv) {
  if (argc != 2 && argc != 3) fail(std::string("usage: ") + argv[0] + " LAUNCHES [BITSTREAM]");
  if (argc == 3) setenv("FPGA_KERNELS_LOAD", argv[2], 1);
  const std::string path = argv[1], folder = path.substr(0, path.rfind('/') + 1);
  const Shares shares = read_launches(path);
  void *handle = worker_open(shares[0][0].scalars.data());
  if (handle == nullptr) fail("the host code could not open the device");
  std::atomic<size_t> passed = 0, count = 0;
  device::for_each_engine(shares.size(), [&](int engine) {
    Launcher launcher;
    for (const Launch &launch : shares[engine]) passed += run(launcher, handle, launch, folder);
    count += shares[engine].size();
  });
  worker_close(handle);
  const bool all = passed == count;
  std::printf("%s: %zu of %zu launches match\n", all ? "PASS" : "FAIL", passed.load(), count.load());
  return all ? 0 : 1;
}
