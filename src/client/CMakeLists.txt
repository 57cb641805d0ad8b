acmd_library(client acmd_protocol)

# The shared library is made of the same objects.
add_library(libacmd SHARED $<TARGET_OBJECTS:acmd_client>)
add_library(acmd::acmd ALIAS libacmd)
set(symbols ${CMAKE_CURRENT_SOURCE_DIR}/libacmd.map)
set_target_properties(libacmd PROPERTIES
  OUTPUT_NAME acmd EXPORT_NAME acmd VERSION 1.0.0 SOVERSION 1 LINKER_LANGUAGE CXX LINK_DEPENDS ${symbols})
target_link_libraries(libacmd PRIVATE acmd_protocol)
target_link_options(libacmd PRIVATE
  LINKER:--version-script=${symbols},--as-needed $<$<NOT:$<BOOL:${ACMD_SANITIZE}>>:LINKER:-z,defs>)
target_include_directories(libacmd INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# Both package files find the library from their own place, so an installed tree can be moved.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(acmd-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(acmd.pc.in acmd.pc @ONLY)

install(TARGETS libacmd EXPORT acmd LIBRARY COMPONENT library NAMELINK_COMPONENT development)
install(FILES acmd.h TYPE INCLUDE COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/acmd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
install(EXPORT acmd FILE acmd-config.cmake NAMESPACE acmd::
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/acmd COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/acmd-config-version.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/acmd COMPONENT development)
