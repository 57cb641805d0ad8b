acmd_program(acmd-map acmd_arp acmd_publisher acmd_port acmd_control acmd_fabric acmd_serving acmd_origin acmd_opensm acmd_systemd)
add_dependencies(acmd-map acmd-serve)
install(TARGETS acmd-map DESTINATION ${CMAKE_INSTALL_SBINDIR} COMPONENT runtime)

set(packaging ${PROJECT_SOURCE_DIR}/packaging)
install(FILES ${packaging}/systemd/acmd-map.service DESTINATION lib/systemd/system COMPONENT runtime)
install(FILES ${packaging}/prometheus/acmd-map-alerts.yml ${packaging}/nginx/acmd-map.conf ${packaging}/nginx/acmd-map-cache.conf
  DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT runtime)
