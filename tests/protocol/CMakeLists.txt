acmd_test(protocol acmd_protocol)
