acmd_program(ib_acme acmd_client acmd_config acmd_fabric)
install(TARGETS ib_acme COMPONENT compat)
