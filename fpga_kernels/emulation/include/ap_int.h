// As much of Vitis's ap_int.h as hlslib's DataPack needs: words of whole bytes, and ranges of those.
#pragma once

#include <cstring>
#include <sstream>

template <int Bits>
struct ap_uint {
  struct Range {
    template <int Width>
    void operator=(const ap_uint<Width> &value) { std::memcpy(first, value.bytes, sizeof value.bytes); }

    unsigned char *first;
  };

  ap_uint() = default;

  template <typename Other, typename = decltype(Other::first)>
  ap_uint(const Other &range) { std::memcpy(bytes, range.first, sizeof bytes); }

  Range range(int /* high */, int low) const { return {const_cast<unsigned char *>(bytes) + low / 8}; }

  unsigned char bytes[(Bits + 7) / 8];
};

template <int Bits>
struct ap_int;
