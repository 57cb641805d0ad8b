acmd_test(io acmd_io)
