acmd_library(port acmd_setup acmd_trust acmd_mcast)
