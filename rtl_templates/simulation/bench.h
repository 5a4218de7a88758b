// What the harness needs of a design. It is the same for all of them, so that the harness is
// compiled once; bench.cpp.j2 fills it in.
#pragma once

#include <cstdint>

struct Stream {
  uint64_t bytes;  // a beat
  uint64_t beats;  // a frame
  // Before the last clock edge, if `watch` was set.
  const void* data;
  const uint8_t* valid;
};

struct Port {
  int stream;
  void* data;
  uint8_t* valid;
  uint8_t* ready;
  const uint8_t* last;
};

// The next three form lists, through `next`.
struct WeightPort {
  const WeightPort* next;
  const char* image;
  uint64_t bytes;  // a beat
  void* data;
  uint8_t* valid;
  const uint8_t* ready;
};

struct Block {
  const Block* next;
  const char* image;
  uint64_t address;
};

struct TablePort {
  const TablePort* next;
  const char* image;
  uint64_t bytes;  // a beat
  uint64_t base_register;
  const uint64_t* araddr;
  const uint8_t *arlen, *arvalid;
  uint8_t* arready;
  void* rdata;
  uint8_t *rresp, *rlast, *rvalid;
  const uint8_t* rready;
};

// The ports of the memories that the host fills.
struct Hosted {
  const WeightPort* weights;
  const Block* blocks;
  const TablePort* tables;
  // Drives a write on the AXI-Lite port, if there is one.
  void (*offer)(bool valid, uint64_t address, uint32_t data);
  const uint8_t* control_ready;
  const uint8_t* running;
};

struct Bench {
  void (*eval)();
  uint8_t *clock, *reset_n, *watch;
  uint8_t* offered;  // The design sees new data on its inputs once this has toggled.
  int stream_count, input_count, output_count;
  const Stream* streams;
  const Port *inputs, *outputs;
  // Bit s % 64 of word s / 64: stream s had a handshake at the last clock edge.
  const uint64_t* const* moved;
  Hosted hosted;
};

Bench make_bench();
