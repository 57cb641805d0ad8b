acmd_library(sa acmd_ib)
