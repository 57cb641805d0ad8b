acmd_program(acmd-metrics acmd_http)
# The daemon looks for it beside itself.
install(TARGETS acmd-metrics DESTINATION ${CMAKE_INSTALL_SBINDIR} COMPONENT runtime)
