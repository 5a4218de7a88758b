// The types of integers.hpp as AMD's arbitrary-precision integers. This is what Vitis synthesises.
#pragma once

#define AP_INT_MAX_W 4096
#include <ap_int.h>

namespace finnlike {

// Frames that one Data holds.
constexpr int FRAMES = 1;

template <class T>
using Scalar = typename std::conditional<T::is_signed, ap_int<T::bits>, ap_uint<T::bits>>::type;
template <class T>
using Data = Scalar<T>;

// Holds the terms of a sum whose final value fits T. They may wrap around on the way.
#ifdef FINNLIKE_CHECKED
template <class T>
using Partial = Signed<64>;
#else
template <class T>
using Partial = T;
#endif

// Applies an element function: a struct with a static `of` from scalars to a scalar.
template <class Function, class... Operands>
auto compute(const Operands&... operands) {
#pragma HLS inline
  return Function::of(operands...);
}

// A multiplexer. It gives a value, since a choice between addresses need not be synthesisable.
template <class Value>
Value either(bool is_first, const Value& first, const Value& second) {
#pragma HLS inline
  if (is_first) return first;
  return second;
}

// The value whose two's-complement code is in the low bits of `code`.
template <class T>
Scalar<T> from_code(unsigned long long code) {
#pragma HLS inline
  return Scalar<T>(code);
}

// Reads one of the COUNT words from `first` on, in a memory that has a T in each.
template <class T, int COUNT, class Memory, class Index>
Scalar<T> one_of(const Memory& memory, int first, const Index& index) {
#pragma HLS inline
  return from_code<T>(memory[first + int(index)][0]);
}

template <class T, class A, class B>
Scalar<T> wrapping_add(const A& a, const B& b) {
#pragma HLS inline
  return Scalar<T>(a + b);
}

template <class T, bool USE_DSP, class A, class B>
Scalar<T> wrapping_multiply(const A& a, const B& b) {
#pragma HLS inline
  if (USE_DSP) {
    const auto in_dsp = a * b;
#pragma HLS bind_op variable=in_dsp op=mul impl=dsp
    return Scalar<T>(in_dsp);
  }
  const auto in_fabric = a * b;
#pragma HLS bind_op variable=in_fabric op=mul impl=fabric
  return Scalar<T>(in_fabric);
}

// A word beyond the widest ap_uint.
template <int BYTES>
struct WideWord {
  static constexpr int CHUNKS = (8 * BYTES - 1) / AP_INT_MAX_W + 1;
  ap_uint<AP_INT_MAX_W> chunk[CHUNKS];
};

// The TDATA of a port. Field 0 is the least significant.
template <int BYTES>
using Word = std::conditional_t<(8 * BYTES > AP_INT_MAX_W), WideWord<BYTES>, ap_uint<8 * BYTES>>;

template <class T, class AnyWord>
Data<T> get_field(const AnyWord& word, int index) {
#pragma HLS inline
  const ap_uint<T::bits> code = word.range((index + 1) * T::bits - 1, index * T::bits);
  return Data<T>(code);
}

template <class T, class AnyWord, int = AnyWord::width>
void set_field(AnyWord& word, int index, const Data<T>& value) {
#pragma HLS inline
  word.range((index + 1) * T::bits - 1, index * T::bits) = ap_uint<T::bits>(value);
}

template <class T, int BYTES>
Data<T> get_field(const WideWord<BYTES>& word, int index) {
#pragma HLS inline
  ap_uint<T::bits> code = 0;
  constexpr int BITS = T::bits, PER_CHUNK = AP_INT_MAX_W;
  for (int bit = 0, at = index * BITS; bit < BITS; ++bit, ++at) {
#pragma HLS unroll
    code[bit] = bool(word.chunk[at / PER_CHUNK][at % PER_CHUNK]);
  }
  return Data<T>(code);
}

template <class T, int BYTES>
void set_field(WideWord<BYTES>& word, int index, const Data<T>& value) {
#pragma HLS inline
  constexpr int BITS = T::bits, PER_CHUNK = AP_INT_MAX_W;
  for (int bit = 0, at = index * BITS; bit < BITS; ++bit, ++at) {
#pragma HLS unroll
    word.chunk[at / PER_CHUNK][at % PER_CHUNK] = bool(value[bit]);
  }
}

template <int BYTES, std::enable_if_t<(8 * BYTES <= AP_INT_MAX_W), int> = 0>
Word<BYTES> zero_word() {
#pragma HLS inline
  return Word<BYTES>(0);
}

template <int BYTES, std::enable_if_t<(8 * BYTES > AP_INT_MAX_W), int> = 0>
Word<BYTES> zero_word() {
#pragma HLS inline
  Word<BYTES> word;
  constexpr int CHUNKS = Word<BYTES>::CHUNKS;
  for (int at = 0; at < CHUNKS; ++at) {
#pragma HLS unroll
    word.chunk[at] = 0;
  }
  return word;
}

}  // namespace finnlike
