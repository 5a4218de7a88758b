// Gives BASE plus the number of thresholds passed: x >= t on a rising channel, x < t on a falling.
//
// Each of the PE lanes searches a binary tree. Every level of it is a memory with a row for each
// lane, addressed by the channel word and the outcomes so far.
#pragma once

#include "process.hpp"
#include "rom.hpp"

namespace finnlike {

template <class P>
struct Search {
  using Count = Unsigned<bits_for(P::STEPS)>;

  // A channel has NODES thresholds in this level.
  template <int NODES>
  struct Step {
    template <class Level>
    static Scalar<Count> of(const Level& level, Scalar<Count> so_far, Scalar<typename P::IN> x,
                            Scalar<Bit> falling, int first, int pe) {
#pragma HLS inline
      const auto bound = one_of<typename P::BOUND, NODES>(level[pe], first, so_far);
      return narrow<Count>(2 * int(so_far) + ((x >= bound) != (falling == 1)));
    }
  };

  // The tree is filled up with copies of the last threshold, which do not count.
  struct Result {
    static Scalar<typename P::OUT> of(Scalar<Count> passed) {
#pragma HLS inline
      return narrow<typename P::OUT>(1LL * P::BASE + (passed < P::STEPS ? int(passed) : P::STEPS));
    }
  };

  template <int NODES>
  static Data<Count> descend(const Data<Count>& so_far, const Data<typename P::IN>&, Scalar<Bit>,
                             int, int) {
#pragma HLS inline
    return so_far;
  }

  // `first` is the address of the channel's first threshold in `level`.
  template <int NODES, class Level, class... Deeper>
  static Data<Count> descend(const Data<Count>& so_far, const Data<typename P::IN>& x,
                             Scalar<Bit> falling, int first, int pe, const Level& level,
                             const Deeper&... deeper) {
#pragma HLS inline
    const auto count = compute<Step<NODES>>(level, so_far, x, falling, first, pe);
    return descend<2 * NODES>(count, x, falling, 2 * first, pe, deeper...);
  }
};

template <class P, class... Levels>
void threshold(Stream<typename P::IN, P::PE>& in, Stream<typename P::OUT, P::PE>& out,
               typename P::FALLING::Array& falling, const Levels&... levels) {
#pragma HLS inline
  using S = Search<P>;
  Counter<P::FALLING::words> word;

  for (Turn turn = 0; goes_on<P>(turn < P::BEATS); ++turn) {
#pragma HLS pipeline II=1 style=flp
    const auto x = in.read();
    Beat<typename P::OUT, P::PE> y;
    for (int pe = 0; pe < P::PE; ++pe) {
#pragma HLS unroll
      const auto falls = P::FALLING::at(falling, word.value(), 0, pe);
      const auto none = constant<typename S::Count>(0);
      const auto passed =
          S::template descend<1>(none, x.lane[pe], falls, word.value(), pe, levels...);
      y.lane[pe] = compute<typename S::Result>(passed);
    }
    out.write(y);
    word.advance();
  }
}

}  // namespace finnlike
