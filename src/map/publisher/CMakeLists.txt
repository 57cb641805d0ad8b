acmd_library(publisher acmd_map acmd_sa)
