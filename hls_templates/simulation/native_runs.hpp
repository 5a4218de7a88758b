// The `Runs` of runs.hpp for frames in lockstep: short enough for narrow lanes, of which a vector
// has more. Their lengths follow from the types alone, so no sum can overflow. Never synthesised.
#pragma once

#include "integers.hpp"

// A term takes so few instructions that the loop's own matter. Most runs are unrolled whole.
#define FINNLIKE_LOOP_OF_A_RUN _Pragma("GCC unroll 32")

namespace finnlike {

template <class T>
constexpr long long magnitude_of() {
  return T::is_signed ? 1LL << (T::bits - 1) : (1LL << T::bits) - 1;
}

// The length of equal runs whose sums fit Signed<BITS>. It is 0 if they are too short to pay.
template <int BITS, class A, class B, int TERMS>
constexpr int run_length() {
  const long long most = magnitude_of<Unsigned<BITS - 1>>() / magnitude_of<A>() / magnitude_of<B>();
  if (most < 4) return 0;
  const int runs = int((TERMS + most - 1) / most);
  return (TERMS + runs - 1) / runs;
}

// The inputs are widened once, and not for every column.
template <class A, class PartType, int TERMS>
struct WidenedRuns : OneRun<PartType, PartType, TERMS> {
  static FINNLIKE_INLINE Data<PartType> factor(const Data<A>& x) { return convert<PartType>(x); }
};

// Processors have no vector multiplication of bytes. But products are linear, so a lane of 16 bits
// can hold one frame's value plus 256 times the next one's, and the sums of both are its bytes.
template <class A, int TERMS>
struct PairedRuns {
  static constexpr int length = TERMS;
  using Part = Unsigned<16>;
  using Factor = BytePairs;

  static FINNLIKE_INLINE BytePairs factor(const Data<A>& x) {
    BytePairs pairs = same_bytes<BytePairs>(x);
    if (!A::is_signed) return pairs;
#pragma GCC unroll 8
    for (auto& each : pairs.vector) each = (each ^ 0x80) - 0x80;
    return pairs;
  }

  static FINNLIKE_INLINE BytePairs empty() { return BytePairs(0); }

  static FINNLIKE_INLINE Data<Signed<8>> total(BytePairs pairs) {
#pragma GCC unroll 8
    for (auto& each : pairs.vector) each = (each + 0x80) ^ 0x80;
    return same_bytes<Data<Signed<8>>>(pairs);
  }
};

template <class Sum, class A, class B, int TERMS, bool XNOR, bool B_IS_CONSTANT>
struct ShortRuns {
  static constexpr int IN_8 = run_length<8, A, B, TERMS>(), IN_16 = run_length<16, A, B, TERMS>();

  using OfAgreements = OneRun<Signed<8>, A, run_length<8, Bit, Bit, TERMS>()>;
  using OfWideProducts = std::conditional_t<
      (Sum::bits <= 16), WidenedRuns<A, Signed<16>, TERMS>,
      std::conditional_t<(IN_16 > 0), WidenedRuns<A, Signed<16>, IN_16>, OneRun<Sum, A, TERMS>>>;
  using OfProducts =
      std::conditional_t<(B_IS_CONSTANT && IN_8 > 0), PairedRuns<A, IN_8>, OfWideProducts>;
  using Type = std::conditional_t<XNOR, OfAgreements, OfProducts>;
};

template <class Sum, class A, class B, int TERMS, bool XNOR, bool B_IS_CONSTANT>
using Runs = typename ShortRuns<Sum, A, B, TERMS, XNOR, B_IS_CONSTANT>::Type;

}  // namespace finnlike
