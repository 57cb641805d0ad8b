acmd_library(config acmd_ib)
