acmd_library(resolve acmd_config acmd_protocol acmd_sa acmd_mcast)
