acmd_program(bench_load acmd_protocol acmd_io libacmd)
