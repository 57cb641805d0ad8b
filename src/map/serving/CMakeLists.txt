acmd_library(serving acmd_map)
