acmd_program(bench_echo acmd_io)
