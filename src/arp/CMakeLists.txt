acmd_library(arp acmd_setup)
acmd_subfolders()
