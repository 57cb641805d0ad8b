acmd_library(opensm acmd_ib)
