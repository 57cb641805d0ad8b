acmd_library(trust acmd_sa)
