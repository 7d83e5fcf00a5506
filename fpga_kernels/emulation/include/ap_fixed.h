// hlslib's DataPack names these types of Vitis. DaCe has none of them.
#pragma once

enum ap_q_mode {};
enum ap_o_mode {};

template <int, int, ap_q_mode, ap_o_mode, int>
struct ap_fixed;
template <int, int, ap_q_mode, ap_o_mode, int>
struct ap_ufixed;
