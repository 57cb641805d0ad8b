acmd_program(acmctl acmd_arp_kernel acmd_control acmd_client acmd_fabric)
install(TARGETS acmctl COMPONENT runtime)
install(FILES ${PROJECT_SOURCE_DIR}/packaging/prometheus/acmd-alerts.yml ${PROJECT_SOURCE_DIR}/packaging/slurm/acmd-health-check
  ${PROJECT_SOURCE_DIR}/packaging/grafana/acmd-dashboard.json
  DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT runtime)
