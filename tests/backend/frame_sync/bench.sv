// Each round gives fl_frame_sync random beats, resets it, and sends it beats.mem under stalls.
// It prints a line: the bytes that came out, and then the count of errors.
module bench #(parameter int BEATS = 1, MARKS_FIRST = 0, SENT = 1, ROUNDS = 1, EARLIER_ERRORS = 0);
  logic clk = 0, rst = 0, in_mark, in_valid, out_ready, taken, shows = 0;
  logic [7:0] in_data;
  logic [8:0] beats[SENT];
  wire in_ready, out_valid;
  wire [7:0] out_data;
  wire [15:0] errors;

  fl_frame_sync #(.BEATS(BEATS), .DATA_BITS(8), .MARKS_FIRST(MARKS_FIRST)) u_sync (.*);

  task cycle;
    out_ready = $urandom % 3 != 0;
    #1 taken = in_valid && in_ready;
    if (shows && out_valid && out_ready) $write("%0d ", out_data);
    clk = 1;
    #1 clk = 0;
  endtask

  initial begin
    $readmemh("beats.mem", beats, 0, SENT - 1);
    for (int round = 0; round < ROUNDS; round++) begin
      repeat (3 * round) begin
        {in_valid, in_mark, in_data} = {1'b1, $urandom % (2 * BEATS) == 0, 8'hff};
        cycle;
      end
      rst = 1;
      cycle;
      {rst, in_valid, shows} = 3'b001;
      // Counting that far would take seconds.
      if (EARLIER_ERRORS != 0) u_sync.errors = EARLIER_ERRORS;
      for (int next = 0; next < SENT; next++) begin
        {in_valid, in_mark, in_data} = {1'b0, 9'($urandom)};
        while ($urandom % 3 == 0) cycle;
        {in_valid, in_mark, in_data, taken} = {1'b1, beats[next], 1'b0};
        for (int waited = 0; !taken && waited < 100; waited++) cycle;
      end
      in_valid = 0;
      repeat (4) cycle;
      $display("%0d", errors);
      shows = 0;
    end
  end
endmodule
