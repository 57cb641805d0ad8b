acmd_program(acmd acmd_server)
install(TARGETS acmd DESTINATION ${CMAKE_INSTALL_SBINDIR} COMPONENT runtime)
