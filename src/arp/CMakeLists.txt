acmd_library(arp acmd_setup acmd_map)
acmd_subfolders()
