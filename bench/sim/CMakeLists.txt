acmd_program(bench_sim acmd_sim)
