acmd_test(opensm acmd_opensm acmd_io)
