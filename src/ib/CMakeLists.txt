acmd_library(ib acmd_base)
