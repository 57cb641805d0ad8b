acmd_test(sa acmd_sa)
