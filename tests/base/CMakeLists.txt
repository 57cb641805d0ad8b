acmd_test(base acmd_base)
