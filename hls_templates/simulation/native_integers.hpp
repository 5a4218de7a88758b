// The types of integers.hpp as native integers, for simulation. ap_integers.hpp says what each name
// means. Never synthesised.
#pragma once

#include "lockstep.hpp"

namespace finnlike {

// Nothing is unsigned beyond 16 bits, so mixed arithmetic and comparisons keep their signs.
template <class T>
using Scalar = std::conditional_t<
    T::bits <= 8, std::conditional_t<T::is_signed, std::int8_t, std::uint8_t>,
    std::conditional_t<
        T::bits <= 16, std::conditional_t<T::is_signed, std::int16_t, std::uint16_t>,
        std::conditional_t<T::bits + !T::is_signed <= 32, std::int32_t, std::int64_t>>>;

template <class T>
using Data = Lockstep<Scalar<T>>;

#ifdef FINNLIKE_CHECKED
// Wide enough that a final value which does not fit cannot wrap back into range.
template <class T>
using Partial = Signed<64>;
#else
// Processors have no vector multiplication of bytes.
template <class T>
using Partial = std::conditional_t<T::bits <= 8, Signed<16>, T>;
#endif

template <class Value>
const Value& either(bool is_first, const Value& first, const Value& second) {
  return is_first ? first : second;
}

// Unsigned and not subject to promotion, so that overflow is defined.
template <class T>
using Modular = std::conditional_t<sizeof(Scalar<T>) <= 4, std::uint32_t, std::uint64_t>;

template <class T>
Scalar<T> from_code(Modular<T> code) {
  constexpr int spare = 8 * sizeof(code) - T::bits;
  const Modular<T> at_top = code << spare;
  return T::is_signed ? Scalar<T>(std::make_signed_t<Modular<T>>(at_top) >> spare)
                      : Scalar<T>(at_top >> spare);
}

// Frames in lockstep would each read on their own. A choice among a few words serves them all.
template <class T, int COUNT, class Memory, class Index>
Scalar<T> one_of(const Memory& memory, int first, Index index) {
  if (FRAMES == 1 || COUNT > 8) return from_code<T>(memory[first + int(index)][0]);
  Scalar<T> chosen = from_code<T>(memory[first][0]);
#pragma GCC unroll 8
  for (int at = 1; at < COUNT; ++at) {
    const Scalar<T> word = from_code<T>(memory[first + at][0]);
    chosen ^= (chosen ^ word) & Scalar<T>(-Scalar<T>(index == Index(at)));  // `?:` stays scalar
  }
  return chosen;
}

template <class T, class A, class B>
Scalar<T> wrapping_add(A a, B b) {
  return Scalar<T>(Modular<T>(a) + Modular<T>(b));
}

template <class T, bool USE_DSP, class A, class B>
Scalar<T> wrapping_multiply(A a, B b) {
  return Scalar<T>(Modular<T>(a) * Modular<T>(b));
}

template <int BYTES>
struct Word {
  Data<Unsigned<8>> byte[BYTES];
};

// The bytes of all frames, moved up by `shift` bits or down by minus that, and then masked.
#if FINNLIKE_FRAMES > 1
FINNLIKE_INLINE Data<Unsigned<8>> moved(const Data<Unsigned<8>>& bytes, int shift, unsigned mask) {
  const int up = shift < 0 ? 0 : shift, down = up - shift;
  const std::uint16_t kept = 0x0101 * (0xff >> down << up & mask & 0xff);
  BytePairs pairs = same_bytes<BytePairs>(bytes);
#pragma GCC unroll 8
  for (auto& each : pairs.vector) each = each >> down << up & kept;
  return same_bytes<Data<Unsigned<8>>>(pairs);
}
#else
inline std::uint8_t moved(std::uint8_t byte, int shift, unsigned mask) {
  return std::uint8_t((shift < 0 ? byte >> -shift : byte << shift) & mask);
}
#endif

struct Joined {
  static std::uint8_t of(std::uint8_t some, std::uint8_t others) { return some | others; }
};

// A field of up to a byte, whose bits are in two parts.
template <class T>
struct ShortField {
  static Scalar<T> of(std::uint8_t low, std::uint8_t high) {
    constexpr std::uint8_t SIGN = T::is_signed << (T::bits - 1);
    return Scalar<T>(((low | high) ^ SIGN) - SIGN);
  }
};

struct Code {
  template <class Field>
  static std::uint8_t of(Field field) {
    return std::uint8_t(field);
  }
};

template <class T, int BYTES, std::enable_if_t<(T::bits <= 8), int> = 0>
Data<T> get_field(const Word<BYTES>& word, int index) {
  constexpr unsigned MASK = (1 << T::bits) - 1;
  const int at = unsigned(index * T::bits) / 8, shift = unsigned(index * T::bits) % 8;
  const auto low = moved(word.byte[at], -shift, MASK);
  const bool straddles = 8 % T::bits != 0 && shift + T::bits > 8;
  return compute<ShortField<T>>(low, straddles ? moved(word.byte[at + 1], 8 - shift, MASK) : low);
}

// The field must still be zero.
template <class T, int BYTES, std::enable_if_t<(T::bits <= 8), int> = 0>
void set_field(Word<BYTES>& word, int index, const Data<T>& value) {
  constexpr unsigned MASK = (1 << T::bits) - 1;
  const int at = unsigned(index * T::bits) / 8, shift = unsigned(index * T::bits) % 8;
  const auto code = compute<Code>(value);
  word.byte[at] = compute<Joined>(word.byte[at], moved(code, shift, MASK << shift));
  if (8 % T::bits != 0 && shift + T::bits > 8) {
    const auto rest = moved(code, shift - 8, MASK >> (8 - shift));
    word.byte[at + 1] = compute<Joined>(word.byte[at + 1], rest);
  }
}

// Element functions for one byte of a longer field. The byte starts `offset` bits into the field,
// which is negative if the field starts inside the byte.
template <class T>
struct FieldWithByte {
  static Scalar<T> of(Scalar<T> field, std::uint8_t byte, int offset) {
    const Modular<T> bits = Modular<T>(byte) >> (offset < 0 ? -offset : 0);
    return from_code<T>(Modular<T>(field) | bits << (offset < 0 ? 0 : offset));
  }
};

template <class T>
struct ByteWithField {
  static std::uint8_t of(std::uint8_t byte, Scalar<T> field, int offset) {
    const Modular<T> code = Modular<T>(field) & ~Modular<T>(0) >> (8 * sizeof(code) - T::bits);
    return std::uint8_t(byte | code >> (offset < 0 ? 0 : offset) << (offset < 0 ? -offset : 0));
  }
};

template <class T, int BYTES, std::enable_if_t<(T::bits > 8), int> = 0>
Data<T> get_field(const Word<BYTES>& word, int index) {
  const int first = index * T::bits;
  Data<T> field(0);
  for (int at = first / 8; 8 * at < first + T::bits; ++at) {
    field = compute<FieldWithByte<T>>(field, word.byte[at], 8 * at - first);
  }
  return field;
}

template <class T, int BYTES, std::enable_if_t<(T::bits > 8), int> = 0>
void set_field(Word<BYTES>& word, int index, const Data<T>& value) {
  const int first = index * T::bits;
  for (int at = first / 8; 8 * at < first + T::bits; ++at) {
    word.byte[at] = compute<ByteWithField<T>>(word.byte[at], value, 8 * at - first);
  }
}

template <int BYTES>
Word<BYTES> zero_word() {
  return Word<BYTES>{};
}

}  // namespace finnlike
