acmd_program(fuzzer acmd_fuzz_targets -fsanitize=fuzzer)
