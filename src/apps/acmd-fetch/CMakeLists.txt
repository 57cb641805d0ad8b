acmd_program(acmd-fetch acmd_map acmd_origin acmd_io)
# The daemon looks for it beside itself.
install(TARGETS acmd-fetch DESTINATION ${CMAKE_INSTALL_SBINDIR} COMPONENT runtime)
