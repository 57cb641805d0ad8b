acmd_library(arp_kernel acmd_arp acmd_fabric)
