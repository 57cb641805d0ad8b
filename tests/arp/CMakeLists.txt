acmd_test(arp acmd_arp)
