acmd_library(protocol acmd_ib)
