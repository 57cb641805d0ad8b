acmd_program(acmd-setup acmd_config acmd_keeper PkgConfig::SYSTEMD)
install(TARGETS acmd-setup DESTINATION ${CMAKE_INSTALL_SBINDIR} COMPONENT runtime)
