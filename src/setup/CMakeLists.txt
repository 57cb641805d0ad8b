acmd_library(setup acmd_status)
