// Sends the beats of standard input, each a mark and a byte in hexadecimal, and runs as many frames
// as its argument says. Prints the bytes that came out, and then the count of errors.
#include <cstdlib>
#include <iostream>

#include "synced.hpp"

int main(int, char** arguments) {
  synced_s_axis_0_port::Input in("in");
  synced_m_axis_0_port::Output out("out");
  volatile std::uint16_t errors = 0;
  for (int beat; std::cin >> std::hex >> beat;) {
    synced_s_axis_0_port::Marked transfer = {};
    transfer.user = transfer.last = beat >> 8;
    transfer.data.byte[0] = beat & 0xFF;
    in.write(transfer);
  }
  for (int frames = std::atoi(arguments[1]); frames > 0; --frames) {
    synced(in, out, errors);
    for (int beat = 0; beat < synced_m_axis_0_port::beats; ++beat) {
      std::cout << int(out.read().data.byte[0]) << ' ';
    }
  }
  std::cout << errors << '\n';
}
