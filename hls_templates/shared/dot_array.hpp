// One step of a matrix product: PE dot products of the same SIMD inputs.
//
// With XNOR, a product is 1 where the two bits agree.
#pragma once

#include "packed_dots.hpp"
#include "process.hpp"
#include "runs.hpp"
#include "sums.hpp"

namespace finnlike {

template <class Sum>
struct AddAgreement {
  template <class A, class B>
  static Scalar<Sum> of(Scalar<Sum> sum, A a, B b) {
#pragma HLS inline
    return wrapping_add<Sum>(sum, narrow<Bit>(a ^ (b ^ 1)));
  }
};

// A Weight is called with `pe` and `simd`, which are constant once loops are unrolled. It gives a
// Scalar of its `Type` if it `is_constant`, and else a Data.
template <class P, class Weight, bool IS_PACKED = (P::PACKED > 1)>
struct DotArray {
  using Sum = Partial<typename P::OUT>;
  using Run =
      Runs<Sum, typename P::IN, typename Weight::Type, P::SIMD, P::XNOR, Weight::is_constant>;
  using Part = typename Run::Part;
  using AddTerm = std::conditional_t<P::XNOR, AddAgreement<Part>, AddProduct<Part, P::USE_DSP>>;

  // The inputs in the form that multiplies fastest. In hardware that is the beat as it came.
  struct Factors {
    typename Run::Factor lane[P::SIMD];
  };

  static Factors factors(const Beat<typename P::IN, P::SIMD>& x) {
#pragma HLS inline
    Factors factors;
    for (int simd = 0; simd < P::SIMD; ++simd) {
#pragma HLS unroll
      factors.lane[simd] = Run::factor(x.lane[simd]);
    }
    return factors;
  }

  template <int TERMS>
  static auto run_from(int first, const Factors& x, const Weight& weight, int pe) {
#pragma HLS inline
    auto run = Run::empty();
    FINNLIKE_LOOP_OF_A_RUN
    for (int term = 0; term < TERMS; ++term) {
#pragma HLS unroll
      run = compute<AddTerm>(run, x.lane[first + term], weight(pe, first + term));
    }
    return Run::total(run);
  }

  static void multiply(const Factors& x, const Weight& weight, Data<Sum> (&dots)[P::PE]) {
#pragma HLS inline
    constexpr int LENGTH = Run::length;
    constexpr int FIRST_LENGTH = (P::SIMD - 1) % LENGTH + 1;
    for (int pe = 0; pe < P::PE; ++pe) {
#pragma HLS unroll
      Data<Sum> sum = compute<Narrow<Sum>>(run_from<FIRST_LENGTH>(0, x, weight, pe));
      for (int first = FIRST_LENGTH; first < P::SIMD; first += LENGTH) {
#pragma HLS unroll
        sum = compute<Add<Sum>>(sum, run_from<LENGTH>(first, x, weight, pe));
      }
      dots[pe] = sum;
    }
  }
};

template <class P, class Weight>
struct DotArray<P, Weight, true> {
  using Factors = Beat<typename P::IN, P::SIMD>;

  static Factors factors(const Factors& x) {
#pragma HLS inline
    return x;
  }

  static void multiply(const Factors& x, const Weight& weight,
                       Data<Partial<typename P::OUT>> (&dots)[P::PE]) {
#pragma HLS inline
    packed_dots<P>(x, weight, dots);
  }
};

template <class P, class Weight>
void dot_array(const Beat<typename P::IN, P::SIMD>& x, const Weight& weight,
               Data<Partial<typename P::OUT>> (&dots)[P::PE]) {
#pragma HLS inline
  DotArray<P, Weight>::multiply(DotArray<P, Weight>::factors(x), weight, dots);
}

}  // namespace finnlike
