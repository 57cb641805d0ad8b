acmd_library(mcast acmd_sa acmd_ib)
