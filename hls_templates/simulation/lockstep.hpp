// Simulates FINNLIKE_FRAMES frames at once, one in each lane of the processor's vectors.
//
// No process branches on data, so all frames take the same way through the source. That vectorises
// whatever the folding is, where a loop over PE or SIMD is mostly too short. Never synthesised.
#pragma once

#ifndef FINNLIKE_FRAMES
#define FINNLIKE_FRAMES 1
#endif

namespace finnlike {

constexpr int FRAMES = FINNLIKE_FRAMES;

#if FINNLIKE_FRAMES == 1

template <class Native>
using Lockstep = Native;

template <class Function, class... Operands>
auto compute(const Operands&... operands) {
  return Function::of(operands...);
}

#else

#define FINNLIKE_INLINE __attribute__((always_inline)) inline

#if defined(__AVX512BW__)
constexpr int VECTOR_BYTES = 64;
#elif defined(__AVX2__)
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

// It has no arithmetic and no conversion to a number, so a branch on data does not compile.
// Only ever indexed by constants, a running sum of this type stays in registers.
template <class Native, int LANES = FRAMES>
struct Lockstep {
  typedef Native Vector __attribute__((vector_size(VECTOR_BYTES)));
  static constexpr int VECTORS = LANES * sizeof(Native) / VECTOR_BYTES;

  Vector vector[VECTORS];
  static_assert(FRAMES % VECTOR_BYTES == 0, "Lockstep: the frames must fill whole vectors");

  Lockstep() = default;
  FINNLIKE_INLINE explicit Lockstep(Native value) {
#pragma GCC unroll 8
    for (int at = 0; at < VECTORS; ++at) vector[at] = Vector{} + value;
  }

  // The compiler's own copies go by halves of vectors, and reading one back whole then stalls.
  FINNLIKE_INLINE Lockstep(const Lockstep& other) { *this = other; }
  FINNLIKE_INLINE Lockstep& operator=(const Lockstep& other) {
#pragma GCC unroll 8
    for (int at = 0; at < VECTORS; ++at) vector[at] = other.vector[at];
    return *this;
  }
};

// The bytes of two frames in each lane, since processors neither shift nor multiply single bytes.
using BytePairs = Lockstep<std::uint16_t, FRAMES / 2>;

template <class To, class From>
FINNLIKE_INLINE To same_bytes(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "same_bytes: the sizes must be equal");
  To to;
#pragma GCC unroll 8
  for (int at = 0; at < To::VECTORS; ++at) to.vector[at] = typename To::Vector(from.vector[at]);
  return to;
}

// A copy that can be indexed by frame. The compiler removes it once it has vectorised the loop.
template <class Native, int LANES>
union ByFrame {
  using Together = Lockstep<Native, LANES>;
  static constexpr int lanes = LANES;

  Native frame[LANES];
  typename Together::Vector vector[Together::VECTORS];

  ByFrame() = default;
  FINNLIKE_INLINE explicit ByFrame(const Together& data) {
#pragma GCC unroll 8
    for (int at = 0; at < Together::VECTORS; ++at) vector[at] = data.vector[at];
  }

  FINNLIKE_INLINE Together together() const {
    Together data;
#pragma GCC unroll 8
    for (int at = 0; at < Together::VECTORS; ++at) data.vector[at] = vector[at];
    return data;
  }

  Native operator[](int at) const { return frame[at]; }
};

template <class Shared>
struct InEveryFrame {
  static constexpr int lanes = FRAMES;

  const Shared& operand;
  const Shared& operator[](int) const { return operand; }
};

template <class Shared>
FINNLIKE_INLINE InEveryFrame<Shared> by_frame(const Shared& operand) {
  return {operand};
}

template <class Native, int LANES>
FINNLIKE_INLINE ByFrame<Native, LANES> by_frame(const Lockstep<Native, LANES>& operand) {
  return ByFrame<Native, LANES>(operand);
}

template <class Function, class First, class... Others>
FINNLIKE_INLINE auto compute_by_frame(const First& first, const Others&... others) {
  ByFrame<decltype(Function::of(first[0], others[0]...)), First::lanes> result;
#pragma GCC unroll 4
  for (int frame = 0; frame < First::lanes; ++frame) {
    result.frame[frame] = Function::of(first[frame], others[frame]...);
  }
  return result.together();
}

template <class Function, class... Operands>
FINNLIKE_INLINE auto compute(const Operands&... operands) {
  return compute_by_frame<Function>(by_frame(operands)...);
}

#endif

}  // namespace finnlike
