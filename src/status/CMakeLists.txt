acmd_library(status acmd_config acmd_protocol acmd_sa)
