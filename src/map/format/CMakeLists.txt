pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET GLOBAL libsodium)
find_program(FLATC flatc REQUIRED)

add_custom_command(OUTPUT generated/format_generated.h DEPENDS format.fbs
  COMMAND ${FLATC} --cpp --scoped-enums -o generated ${CMAKE_CURRENT_SOURCE_DIR}/format.fbs)
acmd_library(map acmd_ib PkgConfig::ZSTD PkgConfig::SODIUM)
add_custom_target(acmd_map_format DEPENDS generated/format_generated.h)
add_dependencies(acmd_map acmd_map_format)
target_include_directories(acmd_map SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
