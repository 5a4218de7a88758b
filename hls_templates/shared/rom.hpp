// Constant data: WORDS words, each of ROWS x COLUMNS values.
//
// Every row is a memory of its own. Its values are packed into native integers, PER_CHUNK in each
// and the first in the lowest bits, because those compile many times faster than ap_uint literals.
#pragma once

#include "integers.hpp"

namespace finnlike {

// -1 or +1, stored as 0 or 1.
struct Bipolar {
  static constexpr int bits = 1;
};

template <class T>
struct Decoder {
  using Type = T;
  static Scalar<T> decode(unsigned long long code) {
#pragma HLS inline
    return from_code<T>(code);
  }
};

template <>
struct Decoder<Bipolar> {
  using Type = Signed<2>;
  static Scalar<Type> decode(unsigned long long code) {
#pragma HLS inline
    return narrow<Type>(2 * int(code & 1) - 1);
  }
};

template <class T, int WORDS, int ROWS, int COLUMNS, class Chunk, unsigned PER_CHUNK>
struct Rom {
  static_assert((PER_CHUNK & (PER_CHUNK - 1)) == 0, "Rom: PER_CHUNK must be a power of two");
  static_assert(PER_CHUNK * T::bits <= 8 * sizeof(Chunk), "Rom: the values overflow a chunk");

  static constexpr int words = WORDS;
  static constexpr int columns = COLUMNS;
  static constexpr int chunks = (COLUMNS + PER_CHUNK - 1) / PER_CHUNK;
  using Type = typename Decoder<T>::Type;
  using Array = const Chunk[ROWS][WORDS][chunks];

  // `row` and `column` must be constant once loops are unrolled.
  static Scalar<Type> at(Array& array, int word, int row, unsigned column) {
#pragma HLS inline
    const unsigned long long chunk = array[row][word][column / PER_CHUNK];
    return Decoder<T>::decode(chunk >> (column % PER_CHUNK * T::bits));
  }

  // A whole row. The last chunk may add a few values to its COLUMNS.
  static constexpr int places = chunks * PER_CHUNK;
  template <class Value>
  static void read(Array& array, int word, int row, Value (&values)[places]) {
#pragma HLS inline
    // A chunk is taken in pieces of 32 bits, if its values allow it, which simulate faster.
    constexpr int CHUNKS = chunks;
    constexpr int PIECES = PER_CHUNK > 1 && PER_CHUNK * T::bits > 32 ? 2 : 1;
    constexpr int PER_PIECE = PER_CHUNK / PIECES;
    using Piece = std::conditional_t<(T::bits > 32), std::uint64_t, std::uint32_t>;
    for (int index = 0; index < CHUNKS; ++index) {
#pragma HLS unroll
      for (int part = 0; part < PIECES; ++part) {
#pragma HLS unroll
        const Piece piece = Piece(array[row][word][index] >> part * PER_PIECE * T::bits);
        for (int place = 0; place < PER_PIECE; ++place) {
#pragma HLS unroll
          const auto value = Decoder<T>::decode(piece >> place * T::bits);
          values[(index * PIECES + part) * PER_PIECE + place] = value;
        }
      }
    }
  }
};

}  // namespace finnlike
