acmd_test(fabric acmd_fabric)
target_link_options(fabric_test PRIVATE
  LINKER:--wrap=rtnl_link_get_arptype,--wrap=rtnl_link_get_addr,--wrap=rtnl_link_get_broadcast,--wrap=rtnl_neigh_get_lladdr)
