// The values of one stream over a batch of frames, as the simulator's caller sends and receives
// them: (frames, elements), in the narrowest of 8, 16, 32 and 64 bits. Never synthesised.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "integers.hpp"
#include "scheduler.hpp"

namespace finnlike {
namespace simulation {

// A batch goes through the design in `rounds`, `abreast` frames in each; the last may have fewer.
struct Batch {
  long frames, rounds, abreast;
};

template <class T>
using Stored = std::conditional_t<
    T::bits <= 8, std::uint8_t,
    std::conditional_t<T::bits <= 16, std::uint16_t,
                       std::conditional_t<T::bits <= 32, std::uint32_t, std::uint64_t>>>;

#if FINNLIKE_FRAMES > 1
template <class Native>
Native& frame_of(Lockstep<Native>& data, long frame) {
  return reinterpret_cast<Native*>(data.vector)[frame];
}
#else
template <class AnyData>
AnyData& frame_of(AnyData& data, long) {
  return data;
}
#endif

class FrameTable {
 public:
  FrameTable(long elements, int element_bytes) : elements_(elements), bytes_(element_bytes) {}

  void start(const Batch& batch) {
    batch_ = batch;
    first_frame_ = element_ = 0;
    values_ = std::realloc(values_, size() * bytes_);
    if (!values_) fail("no memory for a batch of frames");
  }

  void load(std::FILE* file) {
    if (std::fread(values_, bytes_, size(), file) != size()) fail("the input ends early");
  }

  void save(std::FILE* file) const {
    if (std::fwrite(values_, bytes_, size(), file) != size()) fail("the output was closed");
  }

#if FINNLIKE_FRAMES > 1
  template <class T>
  __attribute__((noinline)) Data<T> take() {
    if (!tile_) tile_ = new Scalar<T>[FRAMES * TILE]();
    auto* const tile = static_cast<Scalar<T>*>(tile_);
    const long place = element_ % TILE;
    if (place == 0) fill<T>(tile);
    advance();
    Data<T> data;
    std::memcpy(data.vector, tile + place * FRAMES, sizeof data);
    return data;
  }
#else
  template <class T>
  __attribute__((noinline)) Data<T> take() {
    const bool is_beyond = frames_in_round() == 0;
    const long position = advance();
    return is_beyond ? constant<T>(0) : Scalar<T>(static_cast<Stored<T>*>(values_)[position]);
  }
#endif

  template <class T>
  __attribute__((noinline)) void put(Data<T> data) {
    const long stride = elements_, frames = frames_in_round();
    Stored<T>* const values = static_cast<Stored<T>*>(values_) + advance();
    for (long frame = 0; frame < frames; ++frame) {
      values[frame * stride] = Stored<T>(static_cast<long long>(frame_of(data, frame)));
    }
  }

 private:
#if FINNLIKE_FRAMES > 1
  static constexpr int TILE = 64;
  static_assert((FRAMES & (FRAMES - 1)) == 0 && FRAMES % 3 == 1,
                "FrameTable: FRAMES must be a power of four");

  // Takes the next TILE elements of each frame, and turns them to (elements, frames).
  template <class T>
  void fill(Scalar<T>* tile) const {
    const long frames = frames_in_round(), left = elements_ - element_;
    const long count = frames == 0 ? 0 : left < TILE ? left : TILE;
    for (long frame = 0; frame < FRAMES; ++frame) {
      // Idle frames repeat a real one: zero need not be a legal input.
      const long row = first_frame_ + (frame < frames ? frame : 0);
      const Stored<T>* const values = static_cast<Stored<T>*>(values_) + row * elements_ + element_;
      Scalar<T>* __restrict const places = tile + frame * TILE;
      if (count == TILE) {  // A known length is copied several times faster.
        for (long at = 0; at < TILE; ++at) places[at] = Scalar<T>(values[at]);
      } else {
        for (long at = 0; at < count; ++at) places[at] = Scalar<T>(values[at]);
      }
    }
    Scalar<T> other[FRAMES * TILE];
    for (int moved = 1; moved < FRAMES; moved *= 4) {
      riffle(tile, other);
      riffle(other, tile);
    }
  }

  // Moves the top bit of each index to its bottom. Unlike a transposition, this loop vectorises.
  template <class Value>
  static void riffle(const Value* __restrict from, Value* __restrict to) {
    constexpr int HALF = FRAMES * TILE / 2;
    for (int at = 0; at < HALF; ++at) {
      to[2 * at] = from[at];
      to[2 * at + 1] = from[HALF + at];
    }
  }

  void* tile_ = nullptr;
#endif

  std::size_t size() const { return batch_.frames * elements_; }

  // Never positive beyond the batch, so that a process which writes too much overruns nothing.
  long frames_in_round() const {
    const long left = batch_.frames - first_frame_;
    return left < 0 ? 0 : left < batch_.abreast ? left : batch_.abreast;
  }

  // Returns where the current element of the round's first frame is.
  long advance() {
    const long position = first_frame_ * elements_ + element_;
    if (++element_ == elements_) {
      element_ = 0;
      first_frame_ += batch_.abreast;
    }
    return position;
  }

  const long elements_;
  const int bytes_;
  Batch batch_ = {};
  long first_frame_ = 0, element_ = 0;
  void* values_ = nullptr;
};

}  // namespace simulation
}  // namespace finnlike
