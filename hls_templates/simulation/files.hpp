// Reads memory images and the contents of large ROMs, for simulation. Never synthesised.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>

#include "bits.hpp"

namespace finnlike {

class File {
 public:
  explicit File(const char* path) : path_(path), file_(std::fopen(path, "rb")) {
    if (!file_) give_up("cannot be opened");
  }
  File(const File&) = delete;
  ~File() { std::fclose(file_); }

  void read(void* bytes, std::size_t count) {
    if (std::fread(bytes, 1, count, file_) != count) give_up("ends early");
  }

  // With fscanf, reading the weights would take as long as simulating a hundred frames.
  // A file is read either by `read` or by this.
  unsigned long long literal() {
    skip_spaces();
    int digits = skip('0');
    if (digits && (skip('x') || skip('X'))) digits = 0;
    unsigned long long value = 0;
    for (int digit; (digit = hexadecimal(peek())) >= 0 && value >> 60 == 0; ++digits, ++next_) {
      value = value << 4 | unsigned(digit);
    }
    if (digits == 0 || hexadecimal(peek()) >= 0) {
      give_up("ends early, or holds something else than hexadecimal literals");
    }
    skip_spaces();
    if (skip(',')) skip_spaces();
    return value;
  }

  void require_end() {
    if (peek() != EOF) give_up("is too long");
  }

 private:
  int peek() {
    if (next_ == buffered_) {
      buffered_ = std::fread(buffer_, 1, sizeof buffer_, file_);
      next_ = 0;
    }
    return buffered_ ? buffer_[next_] : EOF;
  }

  bool skip(int character) { return peek() == character && ++next_; }

  void skip_spaces() {
    while (peek() == ' ' || (peek() >= '\t' && peek() <= '\r')) ++next_;
  }

  // The digit's value, or -1. Weights look random, so a branch on the kind of digit would be slow.
  static int hexadecimal(int character) {
    const bool is_digit = (unsigned(character - '0') < 10) | (unsigned((character | 32) - 'a') < 6);
    return ((character & 15) + 9 * (character >> 6 & 1)) | -int(!is_digit);
  }

  [[noreturn]] void give_up(const char* problem) const {
    std::fprintf(stderr, "FAIL: %s %s\n", path_, problem);
    std::exit(1);
  }

  const char* const path_;
  std::FILE* const file_;
  unsigned char buffer_[4096];
  std::size_t buffered_ = 0, next_ = 0;
};

// WORDS words of BYTES bytes, which are STRIDE bytes apart in the file. They are never freed.
template <int BYTES, long WORDS, int STRIDE>
const Bits<BYTES> (&read_image(const char* path))[WORDS] {
  auto& words = *new Bits<BYTES>[1][WORDS];
  File file(path);
  for (auto& word : words) {
#ifdef FINNLIKE_AP_INT
    unsigned char bytes[STRIDE];
    file.read(bytes, STRIDE);
    for (int at = 0; at < BYTES; ++at) word.range(8 * at + 7, 8 * at) = bytes[at];
#else
    unsigned char padding[STRIDE];
    file.read(word.byte, BYTES);
    if (STRIDE > BYTES) file.read(padding, STRIDE - BYTES);
#endif
  }
  file.require_end();
  return words;
}

template <class Port, class Image>
void feed_image(Port& port, const Image& image, long rounds) {
  for (long round = 0; round < rounds; ++round) {
    for (const auto& beat : image) port.write(beat);
  }
}

// What including the file as an initializer would give, without the wait for the compiler.
template <class Chunk, int ROWS, int WORDS, int CHUNKS>
const Chunk (&read_rom(const char* path))[ROWS][WORDS][CHUNKS] {
  auto& rows = *new Chunk[1][ROWS][WORDS][CHUNKS];
  File file(path);
  for (auto& row : rows) {
    for (auto& word : row) {
      for (Chunk& chunk : word) chunk = Chunk(file.literal());
    }
  }
  file.require_end();
  return rows;
}

template <class Chunk, int TURNS, int ROWS, int WORDS, int CHUNKS>
const Chunk (&read_roms(const char* path))[TURNS][ROWS][WORDS][CHUNKS] {
  const auto& rows = read_rom<Chunk, TURNS * ROWS, WORDS, CHUNKS>(path);
  return reinterpret_cast<const Chunk(&)[TURNS][ROWS][WORDS][CHUNKS]>(rows);
}

}  // namespace finnlike
