acmd_program(acmd-serve acmd_serving acmd_http)
# acmd-map looks for it beside itself.
install(TARGETS acmd-serve DESTINATION ${CMAKE_INSTALL_SBINDIR} COMPONENT runtime)
