acmd_test(http acmd_http)
