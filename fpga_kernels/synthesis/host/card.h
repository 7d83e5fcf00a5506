// Runs kernels on a card or in a vendor's emulator. The mode and the bitstream come from the
// environment, so one source serves every mode.
//
//   FPGA_KERNELS_LOAD  the .xclbin or .aocx
//   FPGA_KERNELS_CARD  the card's index; without it, the first card that takes the bitstream
//   FPGA_KERNELS_ENGINE  the one of several engines that this process drives
#pragma once

#include "emulation/device.h"

namespace card {

void open();

// A kernel of the loaded bitstream, with its own queue: Intel's kernels must run side by side.
struct Kernel;
Kernel &find_kernel(const char *name);
void set_value(Kernel &kernel, unsigned index, const void *value, size_t bytes);
void start(Kernel &kernel);
void wait_for_all();

// Gives a buffer to a kernel. Its memory is allocated the first time, since only then can XRT put
// it in the bank that the bitstream connects to that argument. An earlier write waits until then.
void set_buffer(Kernel &kernel, unsigned index, device::Buffer &buffer, int bank);

}  // namespace card
