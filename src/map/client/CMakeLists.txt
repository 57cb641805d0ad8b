acmd_library(map_client acmd_port acmd_map)
