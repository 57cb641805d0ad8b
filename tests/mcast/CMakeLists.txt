acmd_test(mcast acmd_mcast)
