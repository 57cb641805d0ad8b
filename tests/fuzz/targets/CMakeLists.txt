acmd_library(fuzz_targets acmd_config acmd_protocol acmd_map acmd_serving acmd_opensm acmd_mcast acmd_host
  acmd_arp)
target_include_directories(acmd_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR})
